//! The page's timetable office: the SQL behind its buttons.

use std::time::Duration;

use anyhow::{Result, ensure};
use attendrix_standins::office::{Class, Desk, Move, Office, Order, Pending};
use chrono::{DateTime, Utc};
use postgres::{Client, Config, NoTls, Row};
use uuid::Uuid;

use crate::queues;
use crate::wait::until;

const SHOWN_CHANGES: i64 = 8;
/// How long an order waits for the workers, so that the next page shows what came of it.
const SETTLING: Duration = Duration::from_secs(10);

pub(crate) struct Database {
    pub ours: Config,
    /// Where the app's tables are, if we only mirror them.
    pub source: Option<String>,
}

impl Database {
    /// In a session of its own, since the server may have been restarted since the last.
    fn session<T>(&self, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<T, String> {
        let attempt = || {
            let mut db = self.ours.connect(NoTls)?;
            db.batch_execute("SET lock_timeout = '5s'")?;
            let is_set_up = "SELECT to_regclass('attendrix_app.students') IS NOT NULL";
            ensure!(
                db.query_one(is_set_up, &[])?.get::<_, bool>(0),
                "The office opens once there is a timetable and attendrix.setup() has run."
            );
            work(&mut db)
        };
        attempt().map_err(|error| error.root_cause().to_string())
    }
}

impl Office for Database {
    fn students(&self) -> Result<Vec<(String, String)>, String> {
        self.session(|db| {
            let names = "SELECT id::text, full_name FROM users WHERE role = 'student'";
            Ok(db.query(names, &[])?.iter().map(|row| (row.get(0), row.get(1))).collect())
        })
    }

    fn desk(
        &self,
        student: Option<Uuid>,
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Result<Desk, String> {
        self.session(|db| {
            let (pending, pending_count) = pending(db)?;
            let is_held = "SELECT held_at IS NOT NULL FROM attendrix_impl.waiting_figures";
            Ok(Desk {
                classes: classes(db, student, from, to)?,
                is_held: db.query_one(is_held, &[])?.get(0),
                preview: preview(db, student.filter(|_| pending_count > 0))?,
                delayed_push: delayed_push(db, student)?,
                is_delivering: is_delivering(db)?,
                pending,
                pending_count,
            })
        })
    }

    fn carry_out(&self, order: &Order) -> Result<(), String> {
        self.session(|db| {
            let mut app = match &self.source {
                Some(url) => Client::connect(url, NoTls)?,
                None => self.ours.connect(NoTls)?,
            };
            app.batch_execute("SET lock_timeout = '5s'")?;
            match order {
                Order::Move(change) => move_class(&mut app, "classes", change)?,
                Order::Reload(change) => reload(&mut app, db, change)?,
                Order::Cancel(class) => set_cancelled(&mut app, *class, true)?,
                Order::Restore(class) => set_cancelled(&mut app, *class, false)?,
                Order::Hold => db.batch_execute("SELECT attendrix.hold_changes()")?,
                Order::Release { announce } => {
                    db.execute("SELECT attendrix.release_changes($1)", &[announce])?;
                }
            }
            // The order stands even if the workers are paused or behind.
            let _ = db.batch_execute("SELECT attendrix_impl.await_source()");
            let _ = until("the workers have acted", SETTLING, || {
                Ok(queues::due_within(db, Duration::from_secs(3))? == 0)
            });
            Ok(())
        })
    }
}

fn classes(
    db: &mut Client,
    student: Option<Uuid>,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
) -> Result<Vec<Class>> {
    let rows = db.query(
        "SELECT DISTINCT class_id, coalesce(course_name, course_code), scheduled_start, venue,
                is_cancelled IS TRUE
         FROM attendrix_impl.seat
         JOIN classes USING (course_id)
         LEFT JOIN courses USING (course_code)
         WHERE user_id = $1 AND scheduled_start >= $2 AND scheduled_start < $3
           AND coalesce(attendrix_impl.group_key(classes.lab_group), '') IN ('', seat.lab_group)
         ORDER BY 3, 2",
        &[&student, &from, &to],
    )?;
    let classes = rows.iter().map(|row| Class {
        id: row.get(0),
        course: row.get(1),
        start: row.get(2),
        venue: row.get(3),
        is_cancelled: row.get(4),
    });
    Ok(classes.collect())
}

fn pending(db: &mut Client) -> Result<(Vec<Pending>, i64)> {
    let rows = db.query(
        "WITH pending AS (SELECT * FROM attendrix.pending_changes)
         SELECT coalesce(users.full_name, item ->> 'title', item ->> 'course_name', kind) AS name,
                kind = 'seat' AS is_seat, change, why, students, publishes_at,
                (before ->> 'starts_at')::timestamptz AS old_start,
                (after ->> 'starts_at')::timestamptz AS new_start,
                coalesce(before ->> 'venue', seats.old) AS old_place,
                coalesce(after ->> 'venue', seats.new) AS new_place,
                count(*) OVER () AS total
         FROM pending
         CROSS JOIN coalesce(after, before) AS item
         LEFT JOIN users ON kind = 'seat' AND users.id = pending.id
         CROSS JOIN LATERAL (
             SELECT string_agg(words, ', ') FILTER (WHERE is_old) AS old,
                    string_agg(words, ', ') FILTER (WHERE NOT is_old) AS new
             FROM (VALUES (true, before), (false, after)) AS side (is_old, enrolments),
                  jsonb_array_elements(CASE kind WHEN 'seat' THEN enrolments END) AS seat,
                  concat_ws(' group ', seat ->> 'course_id', seat ->> 'lab_group') AS words
         ) AS seats
         ORDER BY publishes_at, (item ->> 'starts_at')::timestamptz, name
         LIMIT $1",
        &[&SHOWN_CHANGES],
    )?;
    // A row that cannot be right may start at a time that chrono cannot hold.
    let start = |row: &Row, column| row.try_get(column).ok();
    let pending = rows.iter().map(|row| Pending {
        name: row.get("name"),
        is_seat: row.get("is_seat"),
        change: row.get("change"),
        why: row.get("why"),
        before: (start(row, "old_start"), row.get("old_place")),
        after: (start(row, "new_start"), row.get("new_place")),
        students: row.get("students"),
        publishes_at: row.get("publishes_at"),
    });
    Ok((pending.collect(), rows.first().map_or(0, |row| row.get("total"))))
}

fn preview(db: &mut Client, student: Option<Uuid>) -> Result<Option<(String, String)>> {
    let row = db.query_opt(
        "SELECT push.title, push.body
         FROM attendrix_app.students AS student, attendrix.preview_changes(student.user_id) AS push
         WHERE student.user_id = $1 AND push.title IS NOT NULL",
        &[&student],
    )?;
    Ok(row.map(|row| (row.get(0), row.get(1))))
}

fn delayed_push(db: &mut Client, student: Option<Uuid>) -> Result<Option<(String, DateTime<Utc>)>> {
    let row = db.query_opt(
        "SELECT concat(reason), due_at FROM attendrix.notification_log
         WHERE user_id = $1 AND subject = 'news' AND due_at IS NOT NULL
         ORDER BY due_at LIMIT 1",
        &[&student],
    )?;
    Ok(row.map(|row| (row.get(0), row.get(1))))
}

/// Only for half a minute, or an outage would have the page refresh under its user for ever.
fn is_delivering(db: &mut Client) -> Result<bool> {
    let has_just_left = db.query_one(
        "SELECT EXISTS (SELECT FROM attendrix_impl.published WHERE revised_at > lately)
             OR EXISTS (SELECT FROM attendrix_impl.enrolment
                        WHERE valid_from > lately OR valid_to BETWEEN lately AND now())
         FROM (SELECT now() - interval '30 seconds') AS span (lately)",
        &[],
    )?;
    Ok(has_just_left.get(0) && queues::outstanding(db)? > 0)
}

fn set_cancelled(db: &mut Client, class: Uuid, is_cancelled: bool) -> Result<()> {
    let update = "UPDATE classes SET is_cancelled = $2 WHERE class_id = $1";
    require_found(db.execute(update, &[&class, &is_cancelled])?, class)
}

fn move_class(db: &mut Client, table: &str, Move { class, start, venue }: &Move) -> Result<()> {
    let update = format!(
        "UPDATE {table}
         SET scheduled_start = $2, venue = $3,
             scheduled_end = $2::timestamptz + (scheduled_end - scheduled_start)
         WHERE class_id = $1"
    );
    require_found(db.execute(&update, &[class, start, venue])?, *class)
}

fn require_found(rows: u64, class: Uuid) -> Result<()> {
    ensure!(rows > 0, "there is no class {class}; a reload gives each class a new id");
    Ok(())
}

/// In two transactions, as an office's import does it. Absences follow their classes.
fn reload(db: &mut Client, ours: &mut Client, change: &Move) -> Result<()> {
    // A second click must not copy the table while the first has it empty.
    db.batch_execute(
        "SELECT pg_advisory_lock('classes'::regclass::oid::bigint);
         CREATE TEMP TABLE sheet AS TABLE classes;
         CREATE TEMP TABLE register AS TABLE absences",
    )?;
    move_class(db, "sheet", change)?;
    db.batch_execute(
        "UPDATE sheet SET class_id = md5(class_id::text)::uuid;
         UPDATE register SET class_id = md5(class_id::text)::uuid;
         TRUNCATE classes, absences",
    )?;
    // So that the empty table is always seen. The load follows whatever the workers do.
    let _ = queues::wait_until_published(ours, SETTLING);
    Ok(db.batch_execute(
        "SET LOCAL lock_timeout = 0;
         INSERT INTO classes TABLE sheet;
         INSERT INTO absences TABLE register",
    )?)
}
