//! Turns due log rows into calls to make and rows to set aside.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::rc::Rc;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::cap::{Cap, Priority};
use super::decide::{Candidate, Content, Draft, Outcome, Withheld, admit, decide};
use super::route::{Addresses, ChannelKind, Router};
use super::{Catalogue, Text, group};
use crate::Instant;
use crate::zone::Zone;

pub(crate) const UNDER_WAY: &str = "an earlier push about this is on its way";
const CAPPED: &str = "capped: the student has had too many pushes in 15 minutes";

/// One push on its way by one channel. It is stored before the first attempt, and can then only
/// lose recipients.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Call {
    pub idempotency_key: Uuid,
    pub content: Content,
    pub frozen_at: Instant,
    pub expires_at: Instant,
    pub user_ids: Vec<Uuid>,
    /// Each recipient's log row, in the order of `user_ids`.
    pub dedup_keys: Vec<String>,
    /// For the recipients whom OneSignal does not know by their user id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_ids: Option<HashMap<Uuid, String>>,
    /// None if no channel can reach the recipients. Such a call is logged, and never made.
    pub channel: Option<ChannelKind>,
    /// The channels that were tried before, and had no live address.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_channels: Vec<ChannelKind>,
    /// The devices that an earlier attempt has reached.
    #[serde(skip_serializing)]
    pub reached_devices: Vec<i64>,
    /// Of a lone recipient. They are looked up for each attempt, since a device may change hands.
    #[serde(skip)]
    pub addresses: Addresses,
}

impl Call {
    /// What OneSignal knows a recipient by.
    pub fn external_id(&self, student: Uuid) -> String {
        let own = self.external_ids.as_ref().and_then(|ids| ids.get(&student));
        own.cloned().unwrap_or_else(|| student.to_string())
    }
}

#[derive(Debug, Serialize)]
pub struct SetAside {
    pub user_id: Uuid,
    pub dedup_key: String,
    #[serde(flatten)]
    pub why: Withheld,
}

#[derive(Debug, Default)]
pub struct Batch {
    pub calls: Vec<Call>,
    pub set_aside: Vec<SetAside>,
}

pub struct Context<'a> {
    pub router: &'a Router<'a>,
    /// Students of whom OneSignal has skipped a device. Only in a call of their own does it say
    /// whether another was reached, so they get one where a later channel depends on the answer.
    pub partly_subscribed: &'a HashSet<Uuid>,
    pub cap: &'a Cap,
    /// Students and subjects with a call under way. A second push about the same thing waits for
    /// it, or the older could arrive last and replace the newer on the phone.
    pub under_way: &'a HashSet<(Uuid, String)>,
    pub default_zone: Zone,
    pub now: Instant,
}

/// A batch's contents, each once and by number.
#[derive(Default)]
struct Contents<'a> {
    all: Vec<Rc<Content>>,
    numbers: HashMap<Rc<Content>, usize>,
    /// The last few drafts, with whether their variables were kept. A crowd's rows come together.
    recent: [Option<(Draft<'a>, bool, usize)>; 8],
    worded: usize,
}

impl<'a> Contents<'a> {
    fn of(
        &mut self,
        draft: Draft<'a>,
        keeps_vars: bool,
        catalogue: &Catalogue,
    ) -> Result<usize, Withheld> {
        let mut recent = self.recent.iter().flatten();
        if let Some((.., number)) =
            recent.find(|(one, kept, _)| (one, *kept) == (&draft, keeps_vars))
        {
            return Ok(*number);
        }
        let mut content = draft.word(catalogue)?;
        content.vars.take_if(|_| !keeps_vars);
        let number = *self.numbers.entry(content.into()).or_insert_with_key(|content| {
            self.all.push(Rc::clone(content));
            self.all.len() - 1
        });
        self.recent[self.worded % self.recent.len()] = Some((draft, keeps_vars, number));
        self.worded += 1;
        Ok(number)
    }
}

pub fn plan(candidates: &[Candidate], context: &Context<'_>) -> Batch {
    let (now, router, catalogue) = (context.now, context.router, context.router.catalogue);
    let (mut contents, mut set_aside) = (Contents::default(), Vec::new());
    // The contents that each student is about to be sent.
    let mut planned: HashMap<Uuid, Vec<usize>> = HashMap::with_capacity(candidates.len());
    let mut sendable = Vec::with_capacity(candidates.len());
    for candidate in candidates {
        let student = candidate.user_id;
        let earlier = planned.entry(student).or_default();
        let route = router.route(student, &candidate.notification_type);
        let decision =
            admit(candidate, catalogue, context.default_zone, now).and_then(|admitted| {
                let keeps_vars = route.clone().any(|channel| channel == ChannelKind::Webhook);
                let content = contents.of(
                    Draft::of(candidate, admitted, catalogue),
                    keeps_vars,
                    catalogue,
                )?;
                why_not_yet(candidate, earlier.len(), context).map_or(Ok(content), Err)
            });
        match decision {
            Ok(content) => {
                let channel = route.clone().next();
                let is_alone = channel.is_some_and(|channel| channel.most_recipients() == 1)
                    || context.partly_subscribed.contains(&student) && route.count() > 1;
                // A call reaches a student once, so their second push with the same words needs
                // another.
                let repeat = earlier.iter().filter(|other| **other == content).count();
                earlier.extend(channel.map(|_| content));
                // A call expires with its first recipient, so only rows with a like time left may
                // share one. It is withdrawn for all or for none, so they must also be overtaken by
                // the same changes.
                let time_left = (candidate.expires_at - now).num_seconds().max(1).ilog2();
                let owner = is_alone.then_some(student);
                let key = (content, channel, owner, repeat, time_left, &candidate.change_lists);
                sendable.push((key, candidate));
            }
            Err(why) => set_aside.push(SetAside {
                user_id: student,
                dedup_key: candidate.dedup_key.clone(),
                why: Withheld { text: text_for_inbox(candidate, why.outcome, context), ..why },
            }),
        }
    }
    let calls = group::by_content(sendable, group::MAX_RECIPIENTS).into_iter().map(
        |((content, channel, ..), members)| Call {
            idempotency_key: Uuid::new_v4(),
            content: Content::clone(&contents.all[content]),
            frozen_at: now,
            expires_at: members.iter().map(|member| member.expires_at).min().unwrap_or(now),
            user_ids: members.iter().map(|member| member.user_id).collect(),
            dedup_keys: members.iter().map(|member| member.dedup_key.clone()).collect(),
            external_ids: external_ids(&members),
            channel,
            passed_channels: Vec::new(),
            reached_devices: Vec::new(),
            addresses: router.addresses_of(members[0].user_id, channel),
        },
    );
    Batch { calls: calls.collect(), set_aside }
}

/// `planned` pushes to the student are about to leave.
fn why_not_yet(candidate: &Candidate, planned: usize, context: &Context<'_>) -> Option<Withheld> {
    let (student, now) = (candidate.user_id, context.now);
    let hold =
        |until, cause, otherwise| Withheld::until(until, candidate.expires_at, cause, otherwise);
    let priority = Priority::of(&candidate.notification_type, candidate.urgent, candidate.can_wait);
    if let Some(until) = context.cap.full_until(student, priority, planned, now) {
        return Some(hold(until, CAPPED, Outcome::Capped));
    }
    let about = (student, candidate.subject.clone()?);
    let soon = now + TimeDelta::milliseconds(250);
    context.under_way.contains(&about).then(|| hold(soon, UNDER_WAY, Outcome::Expired))
}

/// The cap and quiet hours keep a phone still, which an inbox leaves still too.
fn text_for_inbox(
    candidate: &Candidate,
    outcome: Outcome,
    context: &Context<'_>,
) -> Option<Box<Text>> {
    let catalogue = context.router.catalogue;
    let is_kept = matches!(outcome, Outcome::Capped | Outcome::QuietHours)
        && catalogue.types.get(&candidate.notification_type)?.in_inbox;
    let awake = is_kept.then(|| Candidate { quiet_start: None, ..candidate.clone() })?;
    Some(decide(&awake, catalogue, context.default_zone, context.now).ok()?.text.into())
}

/// The same words by their next channel, for those of a call's recipients whom it could not reach
/// and who have one. The push is not decided again.
pub fn pass_on(call: &Call, unreached: &[Uuid], router: &Router<'_>) -> Vec<Call> {
    let unreached: HashSet<&Uuid> = unreached.iter().collect();
    let passed: Vec<_> = call.passed_channels.iter().copied().chain(call.channel).collect();
    let recipients = call.user_ids.iter().zip(&call.dedup_keys);
    let onward = recipients.filter(|(student, _)| unreached.contains(student));
    let onward = onward.filter_map(|(student, dedup_key)| {
        let mut route = router.route(*student, &call.content.notification_type);
        let channel = route.find(|channel| !passed.contains(channel))?;
        let own_id = call.external_ids.as_ref().and_then(|ids| ids.get_key_value(student));
        Some(Call {
            idempotency_key: Uuid::new_v4(),
            content: call.content.clone(),
            user_ids: vec![*student],
            dedup_keys: vec![dedup_key.clone()],
            external_ids: own_id.map(|(student, id)| [(*student, id.clone())].into()),
            channel: Some(channel),
            passed_channels: passed.clone(),
            reached_devices: Vec::new(),
            addresses: Addresses::default(),
            ..*call
        })
    });
    onward.collect()
}

fn external_ids(members: &[&Candidate]) -> Option<HashMap<Uuid, String>> {
    let own = |member: &&Candidate| Some((member.user_id, member.external_id.clone()?));
    Some(members.iter().filter_map(own).collect::<HashMap<_, _>>()).filter(|ids| !ids.is_empty())
}

/// Why a frozen call should not be tried again now, if no recipient should still get it.
pub fn reconsider(
    call: &Call,
    recipients: &[Candidate],
    catalogue: &Catalogue,
    default_zone: Zone,
    now: Instant,
) -> Option<Withheld> {
    let reasons =
        recipients.iter().map(|recipient| admit(recipient, catalogue, default_zone, now).err());
    let reasons: Option<Vec<Withheld>> = reasons.collect();
    let expired = || Withheld::finally(Outcome::Expired, "it expired before it could be sent");
    match reasons {
        None if call.expires_at > now => None,
        None => Some(expired()),
        Some(reasons) => Some(
            reasons
                .into_iter()
                .min_by_key(|why| (why.due_at.is_none(), why.due_at))
                .unwrap_or_else(expired),
        ),
    }
}

/// Takes those who have switched a call off out of it. Its key stays: if an earlier attempt got
/// through, OneSignal sends nothing more, and otherwise it sends to those who are left.
pub fn leave_out(
    call: &mut Call,
    recipients: &[Candidate],
    catalogue: &Catalogue,
    default_zone: Zone,
    now: Instant,
) -> Vec<SetAside> {
    let unwilling = recipients.iter().filter_map(|recipient| {
        let why = admit(recipient, catalogue, default_zone, now).err()?;
        let (user_id, dedup_key) = (recipient.user_id, recipient.dedup_key.clone());
        (why.outcome == Outcome::SwitchedOff).then_some(SetAside { user_id, dedup_key, why })
    });
    let unwilling: Vec<_> = unwilling.collect();
    let gone: HashSet<Uuid> = unwilling.iter().map(|one| one.user_id).collect();
    let all = take(&mut call.user_ids).into_iter().zip(take(&mut call.dedup_keys));
    (call.user_ids, call.dedup_keys) = all.filter(|(student, _)| !gone.contains(student)).unzip();
    unwilling
}

/// Counts another attempt at a call against its recipients' caps, or says why it must wait. One
/// that was last counted over 15 minutes ago needs room anew: otherwise all that was frozen during
/// a long outage would arrive together at its end.
pub fn count_again(
    call: &Call,
    counted_at: Instant,
    cap: &mut Cap,
    now: Instant,
) -> Option<Withheld> {
    let uncounted = call.user_ids.iter().filter(|student| !cap.counts(**student, counted_at, now));
    let priority = Priority::of(&call.content.notification_type, call.content.urgent, false);
    let full = uncounted.filter_map(|student| cap.full_until(*student, priority, 0, now));
    if let Some(until) = full.max() {
        return Some(Withheld::until(until, call.expires_at, CAPPED, Outcome::Capped));
    }
    call.user_ids.iter().for_each(|student| cap.postpone(*student, counted_at, now));
    None
}
