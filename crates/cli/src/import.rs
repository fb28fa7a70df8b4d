//! `attendrix import`: one transaction, which a dry run rolls back.

use anyhow::{Context, Result};
use attendrix_import::stored::Changes;
use attendrix_import::{College, Kind, Message, Plan, Refusal, Report, Request, Spelling};
use attendrix_rules::Instant;
use serde::Serialize;

use crate::database::{self, Server, Session, tables};
use crate::options::Import;
use crate::progress::Progress;
use crate::{fetch, show};

#[derive(Serialize)]
pub struct Done {
    ok: bool,
    pub dry_run: bool,
    /// Whether any row differs.
    pub changed: bool,
    #[serde(flatten)]
    pub report: Report,
    pub messages: Vec<Message>,
    /// When students hear of it, in words.
    pub told: Option<String>,
}

pub fn run(url: Option<&str>, options: &Import) -> Result<()> {
    let progress = Progress::start(!options.quiet);
    let request = request(options, &progress)?;
    progress.step("connecting");
    let mut db = database::connect(url)?;
    progress.step("waiting for another import, or for an edit by hand");
    tables::take_turn(&mut db)?;
    let server = Server::of(&mut db)?;
    let lacks_adapter = server.require_fit_for_import(&mut db)?;
    if server.has_tables {
        tables::lock(&mut db)?;
    }
    let now = db.value("SELECT to_json(clock_timestamp())", &[])?.context("it has no clock")?;
    let now: Instant = serde_json::from_str(&now)?;
    progress.step("comparing the files with the database");
    let before = if server.has_tables { tables::load(&mut db, now)? } else { College::default() };
    let Plan { college, mut report } = attendrix_import::plan(&request, &before, now)?;
    drop(request);

    if database::set_zone(&mut db, url, &report.time_zone, options.dry_run)? {
        let zone = &report.time_zone;
        report
            .notes
            .push(format!("the import sets the server's attendrix.default_time_zone to {zone}"));
    }
    let is_silent = options.no_announce || report.is_new_term;
    let (mut messages, mut told) = (Vec::new(), None);
    if !lacks_adapter && !report.affected.is_empty() {
        told = Some(when_told(&mut db, is_silent)?);
        if options.dry_run && !is_silent {
            progress.step("wording the messages");
            messages = sample_messages(&mut db, &report, &before, &college)?;
        }
    }
    progress.step(format!(
        "writing {} classes and {} seats",
        report.totals.classes, report.totals.seats
    ));
    if is_silent {
        db.run("SET LOCAL attendrix.announce = off")?;
    }
    let changed = if server.has_tables {
        let changes = Changes::between(&before, &college);
        tables::save(&mut db, &changes).map(|()| changes.has_rows())?
    } else {
        tables::create(&mut db, &college).map(|()| true)?
    };
    drop((before, college));
    if lacks_adapter {
        progress.step("publishing the timetable");
        database::attach(&mut db, options.dry_run)?;
    }
    if changed && !options.dry_run {
        let record = "SELECT attendrix_impl.record_action(
                          format('%s, by the program attendrix', session_user), 'import', $1)";
        db.value(record, &[&report.summary()])?;
    }
    if options.dry_run {
        db.run("ROLLBACK")?;
    } else {
        db.run("COMMIT").context("it may or may not have been applied; it is safe to run again")?;
    }
    drop(progress);

    let done = Done { ok: true, dry_run: options.dry_run, changed, report, messages, told };
    if options.json {
        crate::print(&serde_json::to_string_pretty(&done)?);
    } else if !options.quiet {
        crate::print(&show::import(&done, options.all));
    }
    Ok(())
}

fn request(options: &Import, progress: &Progress) -> Result<Request, Refusal> {
    let Import { timetable, people, enrolments, holidays, periods, .. } = options;
    let (mut files, mut refusal) = (Vec::new(), Refusal::default());
    for (kind, given) in
        Kind::ALL.into_iter().zip([timetable, people, enrolments, holidays, periods])
    {
        for place in given {
            match fetch::file(kind, place, progress) {
                Ok(file) => files.push(file),
                Err(problem) => refusal.problems.push(problem),
            }
        }
    }
    if !refusal.problems.is_empty() {
        return Err(refusal);
    }
    let Import { term, week_one, time_zone: zone, encoding, force, .. } = *options;
    let Import { date_order, clock: dial, first_day, .. } = *options;
    let (spelling, mappings) = (Spelling { date_order, dial, first_day }, options.column.clone());
    Ok(Request { files, term, week_one, zone, mappings, spelling, encoding, force })
}

fn when_told(db: &mut Session, is_silent: bool) -> Result<String> {
    let query = "SELECT CASE
        WHEN held_at IS NOT NULL
            THEN 'Changes are on hold, so nothing leaves until attendrix.release_changes() is run.'
        ELSE format('%s after %s, or after %s if the change is large.', $1::text,
                    current_setting('attendrix.settle_delay'), current_setting('attendrix.bulk_delay'))
        END FROM attendrix_impl.publishing";
    let what =
        if is_silent { "No message is sent. Calendars follow" } else { "Students hear of it" };
    Ok(db.value(query, &[what])?.unwrap_or_default())
}

/// The extension words them itself, from as much of the import as concerns a few people.
fn sample_messages(
    db: &mut Session,
    report: &Report,
    before: &College,
    after: &College,
) -> Result<Vec<Message>> {
    let people = report.people_to_sample();
    let changes = Changes::concerning(&people, before, after).json();
    let query =
        "SELECT attendrix_impl.try_import($1, ARRAY(SELECT json_array_elements_text($2)::uuid))";
    let messages = db.value(query, &[&changes, &serde_json::to_string(&people)?])?;
    Ok(report.samples(serde_json::from_str(&messages.unwrap_or_default())?))
}
