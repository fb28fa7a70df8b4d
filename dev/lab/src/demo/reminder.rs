//! A class is about to begin, and each student is reminded in their own tone.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use attendrix_sandbox::oracle;
use attendrix_sandbox::wait::{PATIENCE, until};
use uuid::Uuid;

use super::{Demo, show};

/// The app's default for `notif_reminder_minutes`.
const LEAD: Duration = Duration::from_secs(10 * 60);

pub fn in_four_tones(demo: &mut Demo) -> Result<()> {
    let statement = "INSERT INTO classes (course_id, lab_group, batch_id, semester_id, venue, scheduled_start, scheduled_end)\n\
         SELECT 'CS291_A', 'L1', batch_id, semester_id, 'Auditorium',\n       \
                now() + '10 minutes 2 seconds', now() + '1 hour' FROM batches;\n\
         SELECT attendrix.release_changes();         -- or wait ten seconds\n\
         SELECT attendrix.evaluate_notifications();  -- pg_cron does this every minute";
    demo.sql(statement)?;
    let next = "SELECT class_id, scheduled_start FROM classes ORDER BY scheduled_start LIMIT 1";
    let row = demo.db.query_one(next, &[])?;
    let (class, due): (Uuid, _) = (row.get(0), row.get::<_, SystemTime>(1) - LEAD);
    let attendees = oracle::attendees(&mut demo.db, class)?;

    until("the reminders have arrived", PATIENCE, || {
        Ok(attendees.iter().all(|&student| !demo.pushes(student, class).is_empty()))
    })?;
    demo.wait_until_idle()?;

    let (mut by_tone, mut last) = (BTreeMap::new(), due);
    for student in demo.students.clone() {
        let pushes = demo.pushes(student, class);
        let expected = usize::from(attendees.contains(&student));
        ensure!(pushes.len() == expected, "student {student} got {pushes:?}");
        let (name, tone) = demo.who(student)?;
        for push in pushes {
            ensure!(push.data["type"] == "class_reminder", "{name} got {push:?}");
            ensure!(push.arrived >= due, "{name} was reminded early");
            for words in [&name, "Systems Lab", "Auditorium"] {
                ensure!(push.body.contains(words), "{name}'s reminder lacks {words}: {push:?}");
            }
            last = last.max(push.arrived);
            by_tone.entry(tone.clone()).or_insert((name.clone(), push));
        }
    }
    let mut texts: Vec<_> = by_tone.values().map(|(_, push)| &push.title).collect();
    texts.sort();
    texts.dedup();
    ensure!(texts.len() == 4, "four tones should read in four ways, but gave {texts:?}");

    let delay = last.duration_since(due)?.as_millis();
    show::line(format!("Ten minutes before the class, within {delay} ms, OneSignal received:"));
    for (tone, (name, push)) in &by_tone {
        show::push(name, tone, push);
    }
    println!();
    show::checked(format!(
        "its {} students got one reminder each, in their own name and none early",
        attendees.len()
    ));
    Ok(())
}
