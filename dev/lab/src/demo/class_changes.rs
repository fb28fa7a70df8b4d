//! Plain SQL changes one class, and its students' phones and calendars follow.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use attendrix_sandbox::{example, oracle};
use attendrix_standins::Event;
use uuid::Uuid;

use super::{Demo, door, show};

/// The default of `attendrix.settle_delay`, which the demo leaves as it is.
const SETTLE_DELAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Leaves {
    ByItself,
    OnRelease,
}

pub fn cancel(demo: &mut Demo) -> Result<()> {
    change(demo, "is_cancelled = true", "class_cancelled", Leaves::ByItself)
}

pub fn restore(demo: &mut Demo) -> Result<()> {
    change(demo, "is_cancelled = false", "class_rescheduled", Leaves::OnRelease)
}

pub fn reschedule(demo: &mut Demo) -> Result<()> {
    let assignments = "venue = 'Hardware Lab',\n    \
                       scheduled_start = scheduled_start + interval '1 hour',\n    \
                       scheduled_end = scheduled_end + interval '1 hour'";
    change(demo, assignments, "class_rescheduled", Leaves::OnRelease)
}

fn change(demo: &mut Demo, assignments: &str, push_type: &str, leaves: Leaves) -> Result<()> {
    // One group's lab, so that half the students must hear nothing.
    let next_lab = "SELECT class_id FROM classes WHERE lab_group = 'L1' ORDER BY scheduled_start";
    let class: Uuid = demo.db.query_one(&format!("{next_lab} LIMIT 1"), &[])?.get(0);
    let standins = &demo.sandbox.standins;
    let event_of = |student: Uuid| {
        let account = standins.google().account(example::refresh_token(student));
        account.event(&oracle::event_id(student, class))
    };
    let events_before: Vec<_> = demo.students.iter().map(|&s| (s, event_of(s))).collect();
    let writes_before = standins.counts().google.writes;
    // A cancelled class has no attendees, so they are those of before and after together.
    let mut attendees = oracle::attendees(&mut demo.db, class)?;

    let sent = SystemTime::now();
    demo.edit(&format!("UPDATE classes SET {assignments}\nWHERE class_id = '{class}';"))?;
    demo.wait_until_idle()?;
    attendees.extend(oracle::attendees(&mut demo.db, class)?);
    ensure!(!attendees.is_empty(), "nobody attends class {class}");

    match leaves {
        Leaves::ByItself => {
            door::show_settling(demo, &[("cancelled", attendees.len())])?;
            show::line(
                "Any edit may be the first half of another, so it leaves once the timetable",
            );
            show::line("has been still for attendrix.settle_delay. Waiting ten seconds …\n");
            door::wait(demo)?;
        }
        Leaves::OnRelease => door::release(demo)?,
    }
    let first = show_pushes(demo, class, push_type, sent, &attendees)?;
    let writes = standins.counts().google.writes - writes_before;
    for (student, before) in events_before.iter().filter(|(s, _)| attendees.contains(s)).take(1) {
        let name = demo.who(*student)?.0;
        show::line(format!("Google received {writes} changes. In {name}'s calendar:"));
        show_difference(before.as_ref(), event_of(*student).as_ref());
    }
    if leaves == Leaves::ByItself {
        ensure!(first >= SETTLE_DELAY, "a push left after only {first:?}");
        show::checked("no push left in the first ten seconds");
    }
    show::checked(format!("its {} students got one push each, and nobody else", attendees.len()));
    demo.check_calendars()
}

/// Shows one push in each tone, and fails unless exactly the attendees got one. Returns how long
/// the first took.
fn show_pushes(
    demo: &mut Demo,
    class: Uuid,
    push_type: &str,
    sent: SystemTime,
    attendees: &BTreeSet<Uuid>,
) -> Result<Duration> {
    let mut received = Vec::new();
    for &student in &demo.students {
        let mut pushes = demo.sandbox.standins.onesignal().deliveries(student);
        // The cron jobs are live, so a meal's reminder may arrive in between.
        pushes.retain(|push| push.arrived >= sent && push.data["id"] == class.to_string());
        let due = usize::from(attendees.contains(&student));
        ensure!(
            pushes.len() == due && pushes.iter().all(|push| push.data["type"] == push_type),
            "student {student} should have got {due} {push_type} push, but got {pushes:?}"
        );
        received.extend(pushes.pop().map(|push| (student, push)));
    }

    let arrivals = || received.iter().map(|(_, push)| push.arrived);
    let first = arrivals().min().unwrap_or(sent).duration_since(sent)?;
    let last = arrivals().max().unwrap_or(sent).duration_since(sent)?;
    show::line(format!(
        "OneSignal received {} pushes within {last:.1?} of the edit, such as:",
        received.len()
    ));
    let mut tones = BTreeSet::new();
    for (student, push) in received {
        let (name, tone) = demo.who(student)?;
        if tones.insert(tone.clone()) {
            show::push(&name, &tone, &push);
        }
    }
    println!();
    Ok(first)
}

fn show_difference(before: Option<&Event>, after: Option<&Event>) {
    if let Some(event) = before {
        show::line(console::style(format!("  - {}", show::event(event))).red());
    }
    if let Some(event) = after {
        show::line(console::style(format!("  + {}", show::event(event))).green());
    }
    println!();
}
