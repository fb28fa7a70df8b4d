//! What each phone must and may receive, known from the edits alone, and how the phones differ.
//!
//! An edit writes its number, as `#12#`, into a room, a reason or a note, and so into its pushes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use attendrix_standins::{OneSignal, Push};
use uuid::Uuid;

use super::campus::Campus;

pub fn mark(edit: u32) -> String {
    format!("#{edit}#")
}

/// What a push tells of. A digest has no text of an edit's, so a student's digests are counted.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum News {
    Edit(u32),
    Digest,
}

impl News {
    fn of(push: &Push) -> Option<Self> {
        match push.data["type"] == "timetable_changed" {
            true => Some(Self::Digest),
            false => push.body.split('#').nth(1)?.parse().ok().map(Self::Edit),
        }
    }
}

/// Who hears of a change to a class.
#[derive(Clone, Default)]
pub struct Hearers {
    pub sure: BTreeSet<Uuid>,
    /// Their enrolment changes during the run, and may include the class when the news is sent.
    pub unsure: BTreeSet<Uuid>,
}

#[derive(Default)]
pub struct Promises {
    /// How many times each piece of news may reach each student.
    times: BTreeMap<(News, Uuid), RangeInclusive<u32>>,
    /// The class and the type of push of each change.
    changes: HashMap<u32, (Uuid, &'static str)>,
    latest: HashMap<Uuid, u32>,
}

#[derive(Default)]
pub struct Findings {
    pub owed: usize,
    pub delivered: usize,
    pub lost: Vec<String>,
    pub doubled: Vec<String>,
    pub misdirected: Vec<String>,
    pub stale: Vec<String>,
}

impl Promises {
    pub fn note(&mut self, edit: u32, students: &[Uuid]) {
        self.times.extend(students.iter().map(|&student| ((News::Edit(edit), student), 1..=1)));
    }

    pub fn change(&mut self, edit: u32, class: Uuid, push_type: &'static str, hearers: &Hearers) {
        self.supersede(class);
        self.latest.insert(class, edit);
        self.changes.insert(edit, (class, push_type));
        self.add(News::Edit(edit), hearers);
    }

    pub fn digest(&mut self, hearers: &Hearers) {
        self.add(News::Digest, hearers);
    }

    /// The news of the class's last change need not arrive any more.
    pub fn supersede(&mut self, class: Uuid) {
        if let Some(news) = self.latest.remove(&class).map(News::Edit) {
            let everyone = (news, Uuid::nil())..=(news, Uuid::max());
            self.times.range_mut(everyone).for_each(|(_, times)| *times = 0..=1);
        }
    }

    fn add(&mut self, news: News, hearers: &Hearers) {
        for (students, at_least) in [(&hearers.sure, 1), (&hearers.unsure, 0)] {
            for &student in students {
                let times = self.times.entry((news, student)).or_insert(0..=0);
                *times = times.start() + at_least..=times.end() + 1;
            }
        }
    }

    pub fn compare(&self, phones: &OneSignal, campus: &Campus) -> Findings {
        let names: HashSet<&str> = campus.first_names.values().map(String::as_str).collect();
        let mut found = Findings::default();
        let mut received: HashMap<Uuid, BTreeMap<News, u32>> = HashMap::new();
        for user in phones.users() {
            let student = user.parse().unwrap_or_default();
            let own_name = campus.first_names.get(&student).map(String::as_str);
            let mut heard: HashMap<Uuid, u32> = HashMap::new();
            let mut digests = HashSet::new();
            for push in phones.deliveries(&user) {
                found.delivered += 1;
                let line = |what: &str| format!("{user} got {what}: {:?}", push.body);
                let mut words = [&push.title, &push.body]
                    .into_iter()
                    .flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric()));
                if words.any(|word| names.contains(word) && Some(word) != own_name) {
                    found.misdirected.push(line("another student's name"));
                }
                let promised = |news: &News| self.times.contains_key(&(*news, student));
                let Some(news) = News::of(&push).filter(promised) else {
                    found.misdirected.push(line("what was not meant for them"));
                    continue;
                };
                if news == News::Digest && !digests.insert(push.collapse_id.clone()) {
                    found.doubled.push(line("a digest again"));
                    continue;
                }
                *received.entry(student).or_default().entry(news).or_default() += 1;
                if let News::Edit(edit) = news
                    && let Some(&(class, push_type)) = self.changes.get(&edit)
                {
                    let before = heard.insert(class, edit);
                    // An extra class that moved before the student heard of it is still news as such.
                    let still_new = before.is_none()
                        && !campus.classes.contains_key(&class)
                        && push_type == "class_rescheduled"
                        && push.data["type"] == "extra_class_added";
                    if before.is_some_and(|before| before > edit) {
                        found.stale.push(line("older news after newer"));
                    } else if push.data["type"] != push_type && !still_new {
                        found.stale.push(line(&format!("{} for {push_type}", push.data["type"])));
                    }
                }
            }
        }
        for ((news, student), times) in &self.times {
            found.owed += *times.start() as usize;
            let got = received.get(student).and_then(|own| own.get(news)).copied().unwrap_or(0);
            let line = || format!("{student} got {news:?} {got} times, and was due {times:?}");
            found.lost.extend((got..*times.start()).map(|_| line()));
            found.doubled.extend((*times.end()..got).map(|_| line()));
        }
        found
    }
}
