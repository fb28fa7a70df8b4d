//! Which channel reaches each student, and what their devices hold at the end.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use attendrix_sandbox::CHANNELS;
use attendrix_standins::{Push, Received};
use serde_json::json;
use uuid::Uuid;

use super::run::Run;
use super::site::Site;
use super::verdict::Tally;

/// A worker that is told to stop still makes requests for this long.
const LAST_REQUESTS: Duration = Duration::from_millis(1500);

/// How a student is to be reached.
pub struct Reach {
    pub channel: &'static str,
    pub devices: usize,
}

/// Gives each channel a fifth of the students. Some have two devices, and some dead ones on the
/// channels before theirs.
pub fn equip(site: &Site, students: &[Uuid]) -> Result<BTreeMap<Uuid, Reach>> {
    let (sandbox, mut db) = (&site.sandbox, site.ours()?);
    let mut reaches = BTreeMap::new();
    for (number, &student) in students.iter().enumerate() {
        let (place, mut devices) = (number % CHANNELS.len(), 1);
        sandbox.reach_first_by(&mut db, student, CHANNELS[place])?;
        let with_devices = CHANNELS[..2].iter().enumerate();
        for (at, channel) in with_devices.filter(|(at, _)| *at <= place && number % 3 == 0) {
            let address = sandbox.add_new_device(&mut db, student, channel)?;
            if at == place {
                devices += 1;
            } else if !sandbox.standins.fcm().refuse(&address, "UNREGISTERED") {
                sandbox.standins.push_service().unsubscribe(&address);
            }
        }
        reaches.insert(student, Reach { channel: CHANNELS[place], devices });
    }
    Ok(reaches)
}

#[derive(Default)]
pub struct Phones {
    /// For each of a student's devices, what it shows. A repeat has replaced its first.
    pub screens: BTreeMap<Uuid, Vec<Vec<Arc<Push>>>>,
    pub by_channel: Tally,
    pub repeats: Tally,
    /// Those whose first met no fault, and was followed by no end of the worker.
    pub needless_repeats: Vec<String>,
    pub misdirected: Vec<String>,
}

pub fn read(run: &mut Run) -> Result<Phones> {
    let standins = &run.site.sandbox.standins;
    let mut mails = mails(run)?;
    let faulted: HashSet<SystemTime> = standins.faulted_arrivals().into_iter().collect();
    let mut phones = Phones::default();
    for (&student, reach) in &run.campus.reaches {
        let mut devices = BTreeMap::<_, Vec<Arc<Push>>>::new();
        let pushes = standins.onesignal().deliveries(student);
        devices.extend((!pushes.is_empty()).then_some((("onesignal", String::new()), pushes)));
        let mut last_copies = HashMap::new();
        for one in
            standins.received(student).into_iter().chain(mails.remove(&student).unwrap_or_default())
        {
            let Some(before) =
                last_copies.insert((one.device.clone(), one.tag.clone()), one.arrived)
            else {
                devices
                    .entry((one.channel, one.device.clone()))
                    .or_default()
                    .push(Push::of(&one).into());
                continue;
            };
            *phones.repeats.entry(one.channel.into()).or_default() += 1;
            let was_cut_off = |at: &SystemTime| (before - LAST_REQUESTS..one.arrived).contains(at);
            if !faulted.contains(&before) && !run.saboteur.notify_ends.iter().any(was_cut_off) {
                phones.needless_repeats.push(format!("{student} got again {one:?}"));
            }
        }
        let mut screens = Vec::new();
        for ((channel, _), pushes) in devices {
            *phones.by_channel.entry(channel.into()).or_default() += pushes.len();
            match channel == reach.channel {
                true => screens.push(pushes),
                false => {
                    phones.misdirected.push(format!("{student} got by {channel} {:?}", pushes[0]))
                }
            }
        }
        screens.resize(screens.len().max(reach.devices), Vec::new());
        phones.screens.insert(student, screens);
    }
    let others = [standins.onesignal().users(), standins.receiver().students()].concat();
    let others = others.into_iter().chain(mails.keys().map(Uuid::to_string));
    let strangers =
        others.filter(|id| !id.parse().is_ok_and(|id| run.campus.reaches.contains_key(&id)));
    phones.misdirected.extend(strangers.map(|id| format!("{id} is no student")));
    Ok(phones)
}

/// By the owner of each address. A mail does not name its type, so the log is asked for that.
fn mails(run: &mut Run) -> Result<HashMap<Uuid, Vec<Received>>> {
    let rows = run.db.query("SELECT email, id FROM users", &[])?;
    let owners: HashMap<String, Uuid> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    let logged = "SELECT idempotency_key::text, notification_type FROM attendrix.notification_log
                  WHERE channel = 'email'";
    let rows = run.ours.query(logged, &[])?;
    let kinds: HashMap<String, String> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    let mut mails = HashMap::<_, Vec<_>>::new();
    for mail in run.site.sandbox.standins.mails() {
        let tag = mail.message_id.split('@').next().unwrap_or_default().to_owned();
        mails.entry(owners.get(&mail.to).copied().unwrap_or_default()).or_default().push(
            Received {
                arrived: mail.arrived,
                channel: "email",
                device: mail.to,
                kind: kinds.get(&tag).cloned().unwrap_or_default(),
                title: mail.subject,
                body: mail.text.split("\r\n\r\n").next().unwrap_or_default().to_owned(),
                tag,
                data: json!({}),
            },
        );
    }
    Ok(mails)
}
