//! Reads each phone from its first push to its last, beside the run's own record of the truth.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::time::SystemTime;

use attendrix_standins::Push;
use uuid::Uuid;

use super::run::Run;
use super::timetable::{Class, Plan, key_of};

/// For each student, the lifetimes of pushes that were withdrawn with no answer from OneSignal.
pub type Doubts = HashMap<Uuid, Vec<RangeInclusive<SystemTime>>>;

#[derive(Default)]
pub struct Findings {
    pub delivered: usize,
    pub notes: usize,
    /// Pairs of a student and a class that changed for them.
    pub changes: usize,
    /// Those of them whose last news was only counted in a digest.
    pub unnamed: usize,
    pub repeated_in_doubt: usize,
    pub lost: Vec<String>,
    pub doubled: Vec<String>,
    pub misdirected: Vec<String>,
    pub stale: Vec<String>,
}

pub fn compare(run: &Run, doubts: &Doubts) -> Findings {
    let (campus, onesignal) = (run.campus, run.site.sandbox.standins.onesignal());
    let names: HashSet<&str> = campus.first_names.values().map(String::as_str).collect();
    let mut changed = run.timetable.classes.iter().collect::<Vec<_>>();
    changed.retain(|(_, class)| class.history.len() > 1);
    let mut found = Findings::default();
    for user in onesignal.users() {
        if !user.parse().is_ok_and(|user| campus.students.contains(&user)) {
            found.misdirected.push(format!("{user} is no student"));
        }
    }
    for &student in &campus.students {
        let is_muted = campus.muted.contains(&student);
        let notes = run.notes.iter().enumerate();
        let mut phone = Phone {
            student,
            doubts: doubts.get(&student).map_or(&[], Vec::as_slice),
            notes: (notes.filter(|(_, students)| !is_muted && students.contains(&student)))
                .map(|(number, _)| (number, false))
                .collect(),
            beliefs: (changed.iter())
                .filter_map(|(key, class)| Some((key.as_str(), Belief::of(student, class)?)))
                .collect(),
            digests: Vec::new(),
            found: &mut found,
        };
        let own_name = campus.first_names.get(&student).map(String::as_str);
        for push in onesignal.deliveries(student) {
            let mut words = [&push.title, &push.body]
                .into_iter()
                .flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric()));
            if words.any(|word| names.contains(word) && Some(word) != own_name) {
                phone.found.misdirected.push(format!("{student} got another's name: {push:?}"));
            }
            phone.receive(&push);
        }
        phone.finish();
    }
    found
}

/// What a student takes a class to be.
struct Belief<'a> {
    history: &'a [(SystemTime, Plan)],
    is_sure_to_hear: bool,
    /// The place in the history that they were last told, and when.
    place: usize,
    told_at: SystemTime,
}

impl<'a> Belief<'a> {
    fn of(student: Uuid, class: &'a Class) -> Option<Self> {
        let is_sure_to_hear = class.hearers.sure.contains(&student);
        let (history, told_at) = (&class.history[..], SystemTime::UNIX_EPOCH);
        (is_sure_to_hear || class.hearers.unsure.contains(&student)).then_some(Self {
            history,
            is_sure_to_hear,
            place: 0,
            told_at,
        })
    }

    /// The first later place at which this was the plan.
    fn next(&self, plan: &Plan) -> Option<usize> {
        (self.place + 1..self.history.len()).find(|&place| self.history[place].1 == *plan)
    }
}

struct Phone<'a> {
    student: Uuid,
    doubts: &'a [RangeInclusive<SystemTime>],
    /// Whether each note that is due has arrived.
    notes: BTreeMap<usize, bool>,
    beliefs: BTreeMap<&'a str, Belief<'a>>,
    /// When each digest arrived that left classes unnamed, and how many.
    digests: Vec<(SystemTime, usize)>,
    found: &'a mut Findings,
}

impl Phone<'_> {
    fn receive(&mut self, push: &Push) {
        self.found.delivered += 1;
        let line = format!("{} got {} {:?}", self.student, push.data["type"], push.body);
        let note = push.body.split('#').nth(1).and_then(|number| number.parse().ok());
        if let Some(has_arrived) = note.and_then(|number| self.notes.get_mut(&number)) {
            self.found.doubled.extend(std::mem::replace(has_arrived, true).then_some(line));
        } else if let Some((named, unnamed)) = read_news(push) {
            named.into_iter().for_each(|(key, plan)| self.hear(key, &plan, push.arrived, &line));
            self.digests.extend((unnamed > 0).then_some((push.arrived, unnamed)));
        } else {
            self.found.misdirected.push(line);
        }
    }

    fn hear(&mut self, key: &str, plan: &Plan, at: SystemTime, line: &str) {
        let line = |what: &str| format!("{line}: class {key} {what}");
        let Some(belief) = self.beliefs.get_mut(key) else {
            return self.found.misdirected.push(line("is not theirs, or never changed"));
        };
        let next = belief.next(plan).filter(|&place| belief.history[place].0 <= at);
        if belief.history[belief.place].1 == *plan {
            let may_have_heard_otherwise = !belief.is_sure_to_hear
                || self.digests.last().is_some_and(|(arrived, _)| *arrived > belief.told_at);
            let is_in_doubt = (self.doubts.iter())
                .any(|doubt| *doubt.start() <= at && *doubt.end() >= belief.told_at);
            match (next.is_some() && may_have_heard_otherwise, is_in_doubt) {
                (true, _) => {}
                (false, true) => self.found.repeated_in_doubt += 1,
                (false, false) => self.found.doubled.push(line("is as they knew it")),
            }
        } else if let Some(place) = next {
            belief.place = place;
        } else if belief.history[..belief.place].iter().any(|(_, earlier)| earlier == plan) {
            self.found.stale.push(line("is no longer so, as they had been told"));
        } else {
            self.found.misdirected.push(line("was not so, or was not to be told yet"));
        }
        belief.told_at = at;
    }

    /// A class whose truth no push named needs a place of its own in a digest that came after it.
    fn finish(mut self) {
        let student = self.student;
        self.found.notes += self.notes.len();
        let missing = self.notes.iter().filter(|(_, has_arrived)| !**has_arrived);
        self.found.lost.extend(missing.map(|(note, _)| format!("{student} lacks note {note}")));

        let mut untold = Vec::new();
        for (key, belief) in self.beliefs.iter().filter(|(_, belief)| belief.is_sure_to_hear) {
            self.found.changes += 1;
            let (told, truth) =
                (&belief.history[belief.place], &belief.history[belief.history.len() - 1]);
            if let Some(place) = belief.next(&truth.1).filter(|_| told.1 != truth.1) {
                untold.push((belief.history[place].0.max(belief.told_at), key, &told.1, &truth.1));
            }
        }
        untold.sort();
        for (since, key, told, truth) in untold {
            match self.digests.iter_mut().find(|(arrived, left)| *arrived > since && *left > 0) {
                Some((_, left)) => {
                    *left -= 1;
                    self.found.unnamed += 1;
                }
                None => (self.found.lost)
                    .push(format!("{student} takes class {key} for {told:?}, not {truth:?}")),
            }
        }
    }
}

/// The classes that a push names, and how many more it counts. The wording is that of `set_up.sql`.
fn read_news(push: &Push) -> Option<(Vec<(&str, Plan)>, usize)> {
    let (classes, unnamed) = push.body.rsplit_once(';')?;
    let mut named = Vec::new();
    for class in classes.split(';') {
        let (id, plan) = class.split_once('|')?;
        let plan = match plan.split_once('|') {
            Some((start, room)) => Some((start.parse().ok()?, room.to_owned())),
            None => None,
        };
        named.push((key_of(id), plan));
    }
    let fits_type = match &named[..] {
        [(_, plan)] => plan.is_none() == (push.data["type"] == "class_cancelled"),
        _ => push.data["type"] == "timetable_changed",
    };
    fits_type.then_some((named, unnamed.parse().ok()?))
}
