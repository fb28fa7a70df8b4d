//! Makes one push of all that a student has to hear, and notes what they then know.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::Serialize;
use uuid::Uuid;

use super::burst::{Burst, IMMINENT};
use super::{Dossier, Item, Kind, News, Stance, vars};
use crate::Instant;
use crate::push::Catalogue;
use crate::push::batch::UNDER_WAY;
use crate::push::decide::{Candidate, Facts};

/// What to note once a student's news has been sent, or dropped for good.
#[derive(Clone, Debug, Serialize)]
pub struct Telling {
    user_id: Uuid,
    dedup_key: String,
    notification_type: String,
    urgent: bool,
    is_sent: bool,
    since: i64,
    through: i64,
    burst: Option<Burst>,
    /// Those that the push tells of.
    item_ids: Vec<Uuid>,
    doubts: Vec<String>,
    /// What the student will believe where the timetable's history would suggest otherwise.
    pub beliefs: BTreeMap<Uuid, Option<Stance>>,
    #[serde(skip)]
    unsent: (Option<Burst>, BTreeMap<Uuid, Option<Stance>>),
}

impl Telling {
    /// The student never gets the push, and so believes what they did before.
    pub fn unsent(mut self) -> Self {
        (self.burst, self.beliefs) = std::mem::take(&mut self.unsent);
        self.dropped()
    }

    /// The student never gets the push, and has had its news some other way.
    pub fn dropped(self) -> Self {
        Self { is_sent: false, item_ids: Vec::new(), ..self }
    }
}

/// Turns a candidate whose facts are a dossier into an ordinary one: with its type and variables,
/// or with the reason why it has none. Any other is left as it is.
pub fn word(
    candidate: &mut Candidate,
    catalogue: &Catalogue,
    window: TimeDelta,
    now: Instant,
) -> Option<Telling> {
    let Some(Facts::News(dossier)) =
        candidate.facts.take_if(|facts| matches!(facts, Facts::News(_)))
    else {
        return None;
    };
    let mut all: Vec<_> =
        dossier.items.iter().filter_map(|item| Some((item, item.news(now)?))).collect();
    all.sort_by_key(|(item, news)| {
        let stance = vars::subject(item, *news);
        (stance.starts_at.is_none(), stance.starts_at, &stance.course_name, &item.title)
    });
    let stop = |(item, news): &(&Item, News<'_>)| stop(item, *news, &dossier, catalogue);
    let (wanted, unwanted): (Vec<_>, Vec<_>) = all.iter().partition(|one| stop(one).is_none());

    if let Some(name) = type_of_all(if wanted.is_empty() { &all } else { &wanted }) {
        candidate.notification_type = name.to_owned();
        candidate.urgent = catalogue.types.get(name).is_some_and(|kind| kind.urgent);
    }
    let imminent = wanted.iter().any(|(item, news)| {
        let starts = [vars::subject(item, *news), &item.now, old(*news).unwrap_or(&item.now)];
        item.kind != Kind::Task
            && (starts.iter().filter_map(|stance| stance.starts_at))
                .any(|start| start > now && start - now <= IMMINENT)
    });
    candidate.can_wait = !imminent;
    candidate.item_ids = wanted.iter().map(|(item, _)| item.item_id).collect();
    if let Some(last) = last_start(&wanted, now) {
        candidate.expires_at = candidate.expires_at.min(last);
    }
    candidate.subject = match wanted[..] {
        [(item, _)] if item.kind == Kind::Class => Some(format!("class:{}", item.item_id)),
        [(item, _)] => Some(format!("task:{}", item.item_id)),
        _ => None,
    };

    let burst = Burst::of(dossier.burst, dossier.first_changed_at, dossier.changed_at, window);
    let mut stops = unwanted.iter().filter_map(stop);
    let later = |until, cause: &str| Facts::Later { until, cause: cause.to_owned() };
    candidate.facts = Some(if dossier.is_under_way {
        later(now + TimeDelta::milliseconds(250), UNDER_WAY)
    } else if let Some(unknown) = stops.clone().find(|why| matches!(why, Facts::Unknown(_))) {
        unknown
    } else if wanted.is_empty() {
        stops.next().unwrap_or_else(|| nothing_to_say(&dossier, now))
    } else if let Some(until) = burst.wait(imminent, window, now) {
        later(until, "the timetable is still being edited")
    } else if let [(item, news)] = wanted[..] {
        Facts::Vars(vars::of_one(item, news, now))
    } else {
        Facts::Vars(vars::of_many(&wanted, now))
    });

    Some(Telling {
        user_id: candidate.user_id,
        dedup_key: candidate.dedup_key.clone(),
        notification_type: candidate.notification_type.clone(),
        urgent: candidate.urgent,
        is_sent: true,
        since: dossier.since,
        through: dossier.through,
        burst: burst.pushed(imminent, window, now),
        item_ids: candidate.item_ids.clone(),
        beliefs: wanted.iter().map(heard).chain(unwanted.iter().map(unheard)).collect(),
        unsent: (Some(burst), all.iter().map(unheard).collect()),
        doubts: dossier.doubts.clone(),
    })
}

fn type_of(item: &Item, news: News<'_>) -> &'static str {
    match (item.kind, news) {
        (Kind::Class, News::Off(_)) => "class_cancelled",
        (Kind::Class, News::Added) => "extra_class_added",
        (Kind::Class, News::Back | News::Moved(_)) => "class_rescheduled",
        (_, News::Added) => "task_published",
        _ => "task_changed",
    }
}

/// A digest of tasks alone keeps their type, and with it their regard for quiet hours.
fn type_of_all(all: &[(&Item, News<'_>)]) -> Option<&'static str> {
    Some(match all {
        [] => return None,
        [(item, news)] => type_of(item, *news),
        _ if all.iter().any(|(item, _)| item.kind == Kind::Class) => "timetable_changed",
        _ if all.iter().all(|(_, news)| *news == News::Added) => "task_published",
        _ => "task_changed",
    })
}

/// Why the student is not to hear this.
fn stop(item: &Item, news: News<'_>, dossier: &Dossier, catalogue: &Catalogue) -> Option<Facts> {
    let name = type_of(item, news);
    if catalogue.types.get(name).is_some_and(|kind| !kind.enabled) {
        return Some(Facts::SwitchedOff("this type is switched off for everyone".into()));
    }
    let switch = match (item.kind, news) {
        (_, News::Back) => return None,
        (Kind::Exam, News::Off(_) | News::Moved(_)) => "exam_reminder",
        _ => name,
    };
    dossier.switches.get(switch).cloned()
}

fn old<'a>(news: News<'a>) -> Option<&'a Stance> {
    if let News::Off(told) | News::Moved(told) = news { Some(told) } else { None }
}

/// After this none of the news matters, if all of it has a date that is still to come.
fn last_start(all: &[(&Item, News<'_>)], now: Instant) -> Option<Instant> {
    let starts = all.iter().map(|(item, news)| {
        let start = vars::subject(item, *news).starts_at?;
        Some(old(*news).and_then(|told| told.starts_at).map_or(start, |told| told.max(start)))
    });
    starts.collect::<Option<Vec<_>>>()?.into_iter().max().filter(|last| *last > now)
}

fn nothing_to_say(dossier: &Dossier, now: Instant) -> Facts {
    let has_passed = |item: &Item| !item.now.is_ahead(now);
    if !dossier.items.is_empty() && dossier.items.iter().all(has_passed) {
        Facts::Expired("the class had already begun".into())
    } else {
        Facts::Superseded("all is as the student knows it".into())
    }
}

fn heard((item, news): &(&Item, News<'_>)) -> (Uuid, Option<Stance>) {
    let off = |told: &Stance| Stance { is_on: false, is_heard: true, ..told.clone() };
    (item.item_id, if let News::Off(told) = news { Some(off(told)) } else { None })
}

fn unheard((item, news): &(&Item, News<'_>)) -> (Uuid, Option<Stance>) {
    let never_known = || Stance { is_on: false, is_heard: false, ..item.now.clone() };
    let told = old(*news).or(item.told.last().and_then(Option::as_ref));
    (item.item_id, Some(told.cloned().unwrap_or_else(never_known)))
}
