//! Reads each phone from its first push to its last. The believer judges the news of classes.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use attendrix_sandbox::believer::{self, NEWS_TYPES};
use uuid::Uuid;

use super::run::Run;

#[derive(Default)]
pub struct Findings {
    pub delivered: usize,
    pub notes: usize,
    /// Of notes, as is `doubled`.
    pub lost: Vec<String>,
    pub doubled: Vec<String>,
    pub misdirected: Vec<String>,
    pub news: believer::Findings,
}

pub fn compare(run: &mut Run) -> Result<Findings> {
    let (campus, onesignal) = (run.campus, run.site.sandbox.standins.onesignal());
    let names: HashSet<&str> = campus.first_names.values().map(String::as_str).collect();
    let news = believer::delivered(&mut run.ours, onesignal, &campus.students)?;
    let mut found = Findings::default();
    for user in onesignal.users() {
        if !user.parse().is_ok_and(|user| campus.students.contains(&user)) {
            found.misdirected.push(format!("{user} is no student"));
        }
    }
    for &student in &campus.students {
        if campus.muted.contains(&student) {
            let pushes = onesignal.deliveries(student);
            let line = |push| format!("{student} has switched pushes off, and got {push:?}");
            found.misdirected.extend(pushes.iter().map(line));
        } else {
            read_phone(run, student, &names, &mut found);
            run.believer.judge(student, &news[&student], &mut found.news);
        }
    }
    Ok(found)
}

/// Each of the student's notes must be there once, nothing else but news, and nobody else's name.
fn read_phone(run: &Run, student: Uuid, names: &HashSet<&str>, found: &mut Findings) {
    let own_name = run.campus.first_names.get(&student).map(String::as_str);
    let due = run.notes.iter().enumerate().filter(|(_, students)| students.contains(&student));
    let mut has_arrived: BTreeMap<usize, bool> = due.map(|(note, _)| (note, false)).collect();
    for push in run.site.sandbox.standins.onesignal().deliveries(student) {
        found.delivered += 1;
        let mut words = [&push.title, &push.body]
            .into_iter()
            .flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric()));
        if words.any(|word| names.contains(word) && Some(word) != own_name) {
            found.misdirected.push(format!("{student} got another's name: {push:?}"));
        }
        if NEWS_TYPES.iter().any(|kind| push.data["type"] == *kind) {
            continue;
        }
        let line = format!("{student} got {} {:?}", push.data["type"], push.body);
        let note = push.body.split('#').nth(1).and_then(|number| number.parse().ok());
        match note.and_then(|note| has_arrived.get_mut(&note)) {
            Some(true) => found.doubled.push(line),
            Some(first) => *first = true,
            None => found.misdirected.push(line),
        }
    }
    found.notes += has_arrived.len();
    let missing = has_arrived.iter().filter(|(_, has_arrived)| !**has_arrived);
    found.lost.extend(missing.map(|(note, _)| format!("{student} lacks note {note}")));
}
