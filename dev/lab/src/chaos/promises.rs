//! Reads each phone from its first push to its last. The believer judges the news of classes.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use attendrix_sandbox::believer::{self, NEWS_TYPES};
use attendrix_standins::Push;
use uuid::Uuid;

use super::phones::Phones;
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

pub fn compare(run: &mut Run, phones: &Phones) -> Result<Findings> {
    let campus = run.campus;
    let names: HashSet<&str> = campus.first_names.values().map(String::as_str).collect();
    let mut found = Findings { misdirected: phones.misdirected.clone(), ..Findings::default() };
    // Everyone's first device, and then the second of those who have one.
    for device in 0..phones.screens.values().map(Vec::len).max().unwrap_or(0) {
        let screen = |student: Uuid| phones.screens[&student].get(device);
        let mut owners = campus.students.clone();
        owners.retain(|student| screen(*student).is_some());
        let screen = |student| screen(student).cloned().unwrap_or_default();
        let news = believer::delivered(&mut run.ours, screen, &owners)?;
        for student in owners {
            let pushes = screen(student);
            if campus.muted.contains(&student) {
                let line = |push| format!("{student} has switched pushes off, and got {push:?}");
                found.misdirected.extend(pushes.iter().map(line));
            } else {
                read_phone(run, student, &pushes, &names, &mut found);
                run.believer.judge(student, &news[&student], &mut found.news);
            }
        }
    }
    Ok(found)
}

/// Each of the student's notes must be there once, nothing else but news, and nobody else's name.
fn read_phone(
    run: &Run,
    student: Uuid,
    pushes: &[Arc<Push>],
    names: &HashSet<&str>,
    found: &mut Findings,
) {
    let own_name = run.campus.first_names.get(&student).map(String::as_str);
    let due = run.notes.iter().enumerate().filter(|(_, students)| students.contains(&student));
    let mut has_arrived: BTreeMap<usize, bool> = due.map(|(note, _)| (note, false)).collect();
    for push in pushes {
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
