//! The page: one student's calendar and phone, and everyone's mail.

mod week;

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, Days, NaiveDate, Utc, Weekday};
use chrono_tz::Tz;
use serde_json::{Value, json};

use self::week::Week;
use crate::{
    Account, Mail, Push, Reply,
    http::{Answer, Params},
    world::World,
};

const MAX_PUSHES: usize = 50;
const MAX_MAILS: usize = 20;

pub(crate) type Names = dyn Fn() -> Vec<(String, String)> + Send + Sync;

/// The account `ok-ID` pairs with the external id `ID`; any other account goes by its own name.
pub(crate) fn account_of<'a>(world: &'a World, student: &str) -> Account<'a> {
    let own = world.google.account(student);
    if own.calendars().is_empty() { world.google.account(format!("ok-{student}")) } else { own }
}

/// What the address asks to see.
struct View<'a> {
    student: Option<&'a str>,
    week: Option<NaiveDate>,
    zone: Tz,
}

impl<'a> View<'a> {
    fn parse(query: &'a Params) -> Answer<Self> {
        let given = |name| query.get(name).map(str::trim).filter(|value| !value.is_empty());
        let zone = given("tz").unwrap_or("Asia/Kolkata");
        let zone = Tz::from_str_insensitive(zone)
            .map_err(|_| refuse(400, format!("{zone:?} is not an IANA time zone")))?;
        let week = given("week").map(|day| {
            let date =
                day.parse().ok().filter(|date: &NaiveDate| (1..=9999).contains(&date.year()));
            date.ok_or_else(|| refuse(400, format!("{day:?} is not a date such as 2027-01-04")))
        });
        Ok(Self { student: given("student"), week: week.transpose()?, zone })
    }

    fn address(&self) -> String {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.student.map(|student| ("student", student)));
        query.extend_pairs(self.week.map(|day| ("week", day.to_string())));
        format!("/?{}", query.append_pair("tz", self.zone.name()).finish())
    }
}

fn refuse(status: u16, why: String) -> Reply {
    Reply::new(status, why).header("content-type", "text/plain; charset=utf-8")
}

pub(crate) async fn show(world: &World, query: &Params) -> Answer {
    let view = View::parse(query)?;
    let zone = view.zone;
    let (students, usual) = students(world).await;
    let student = view.student.or(usual.as_deref()).unwrap_or_default();
    let events = account_of(world, student).events();

    let now = Utc::now();
    let today = now.with_timezone(&zone).date_naive();
    let upcoming = events.iter().find(|event| event.end > now).or(events.last());
    let day = view.week.or(upcoming.map(|event| event.start.with_timezone(&zone).date_naive()));
    let monday = day.unwrap_or(today).week(Weekday::Mon).first_day();
    let (previous, next) = (monday - Days::new(7), monday + Days::new(7));
    let address = |week| View { student: Some(student), week: Some(week), zone }.address();

    let week = Week::new(&events, monday, zone);
    let context = json!({
        "previous": address(previous), "next": address(next),
        "students": students, "student": student, "zone": zone.name(), "counts": world.counts(),
        "is_listed": students.iter().any(|(_, id)| id == student),
        "calendar": account_of(world, student).calendars().last(), "event_count": events.len(),
        "monday": monday,
        "title": format!("{} – {}", monday.format("%-d %b"), (monday + Days::new(6)).format("%-d %b %Y")),
        "hours": (week.first_hour..week.last_hour).map(|hour| format!("{hour:02}:00")).collect::<Vec<_>>(),
        "days": week.days.iter().map(|day| week.column(day, today)).collect::<Vec<_>>(),
        "phone": phone(world, student, zone),
        "mails": mails(world),
    });
    let html = fill(&context).map_err(|error| Reply::new(500, error.to_string()))?;
    Ok(Reply::new(200, html).header("content-type", "text/html; charset=utf-8").header(
        "content-security-policy",
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'",
    ))
}

/// Each student's name and id, and whom to show unasked: if possible, one with something to see.
async fn students(world: &World) -> (BTreeSet<(String, String)>, Option<String>) {
    let ask = world.names.lock().clone();
    let named = tokio::task::spawn_blocking(|| ask.map(|ask| ask())).await;
    let named = named.ok().flatten().unwrap_or_default();
    let mut names = BTreeMap::from_iter(named);
    let accounts = world.google.accounts();
    let connected = accounts.iter().map(|name| name.strip_prefix("ok-").unwrap_or(name).to_owned());
    let (connected, told) = (BTreeSet::from_iter(connected), world.onesignal.users());
    for id in connected.iter().chain(&told) {
        names.entry(id.clone()).or_insert_with(|| id.clone());
    }
    let students: BTreeSet<_> = names.into_iter().map(|(id, name)| (name, id)).collect();
    let ids = || students.iter().map(|(_, id)| id);
    let has_events =
        |id: &&String| connected.contains(*id) && !account_of(world, id).events().is_empty();
    let usual = ids().find(has_events).or(told.iter().min()).or(ids().next());
    let usual = usual.cloned();
    (students, usual)
}

/// Newest first, each with the first link of its text.
fn mails(world: &World) -> Vec<Value> {
    let shown = |mail: &Mail| {
        let link = mail.text.split_whitespace().find(|word| word.starts_with("http://127.0.0.1:"));
        json!({"to": mail.to, "subject": mail.subject, "text": mail.text, "attachments": mail.attachments, "link": link})
    };
    world.mails.lock().iter().rev().take(MAX_MAILS).map(shown).collect()
}

fn phone(world: &World, student: &str, zone: Tz) -> Value {
    let of_onesignal = world.onesignal.deliveries(student).into_iter().map(|it| ("onesignal", it));
    let others = world.received(student).into_iter().map(|it| (it.channel, Push::of(&it).into()));
    let mut pushes: Vec<_> = of_onesignal.chain(others).collect();
    pushes.sort_by_key(|(_, push)| push.arrived);
    let shown = pushes.iter().rev().take(MAX_PUSHES).map(|(channel, push)| {
        let at = DateTime::<Utc>::from(push.arrived).with_timezone(&zone).format("%-d %b, %H:%M");
        let kind = push.data["type"].as_str().unwrap_or("push").replace('_', " ");
        json!({"title": push.title, "body": push.body, "url": push.url, "kind": kind, "channel": channel, "at": at.to_string()})
    });
    json!({"pushes": shown.collect::<Vec<_>>(), "count": pushes.len()})
}

fn fill(context: &Value) -> Result<String, minijinja::Error> {
    // The name's `.html` is what switches escaping on.
    minijinja::Environment::new().render_named_str("page.html", include_str!("page.html"), context)
}
