//! One change reaches five students by five channels, and each one's inbox.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use attendrix_sandbox::{CHANNELS, oracle};
use chrono::{TimeDelta, Utc};
use uuid::Uuid;

use super::{Demo, NEWS, show};

pub fn reach_everyone(demo: &mut Demo) -> Result<()> {
    let timetable =
        oracle::timetable(&mut demo.app, &demo.students, Utc::now() + TimeDelta::days(9))?;
    let attending = |class| {
        demo.students
            .iter()
            .filter(|one| timetable[one].contains_key(class))
            .copied()
            .collect::<Vec<_>>()
    };
    let (class, students) = (timetable.values().flat_map(|classes| classes.keys()))
        .map(|class| (*class, attending(class)))
        .find(|(_, students)| students.len() >= CHANNELS.len())
        .context("no class has five students")?;

    demo.sql(&format!("ALTER SYSTEM SET attendrix.channels = '{}'", CHANNELS.join(", ")))?;
    demo.sandbox.server.reload()?;
    for (student, channel) in students.iter().zip(CHANNELS) {
        demo.sandbox.reach_first_by(&mut demo.db, *student, channel)?;
    }
    show::line(
        "One adds a phone and one a browser. Two want no mail, and one of those has no app.\n",
    );

    let since = SystemTime::now();
    demo.edit(&format!("UPDATE classes SET venue = 'Great Hall' WHERE class_id = '{class}'"))?;
    demo.sql("SELECT attendrix.release_changes()")?;
    demo.wait_until_idle()?;
    for (student, channel) in students.into_iter().zip(CHANNELS) {
        let heard = heard(demo, student, since)?;
        let newest = "SELECT body FROM attendrix.inbox($1) WHERE changes <> '[]' LIMIT 1";
        let entry: String = demo.db.query_one(newest, &[&student])?.get(0);
        ensure!(
            heard == [(channel, entry.clone())],
            "{student} heard {heard:?}, and not {entry:?}"
        );
        show::line(format!("{channel:<10} {entry}"));
    }
    show::checked("each heard it once, by their first channel, and has it in their inbox");
    Ok(())
}

/// The channel and the words of each piece of news.
fn heard(demo: &mut Demo, student: Uuid, since: SystemTime) -> Result<Vec<(&'static str, String)>> {
    let address: String =
        demo.app.query_one("SELECT email FROM users WHERE id = $1", &[&student])?.get(0);
    let standins = &demo.sandbox.standins;
    let pushes = demo.news(student, since).into_iter().map(|push| ("onesignal", push.body.clone()));
    let others =
        standins.received(student).into_iter().filter(|one| NEWS.contains(&one.kind.as_str()));
    let mails = standins
        .mails()
        .into_iter()
        .filter(|mail| mail.to == address && mail.text.contains("Great Hall"));
    let mails =
        mails.map(|mail| ("email", mail.text.lines().next().unwrap_or_default().to_owned()));
    Ok(pushes.chain(others.map(|one| (one.channel, one.body))).chain(mails).collect())
}
