//! When runs fall due.

use attendrix_tests::World;
use chrono::{DateTime, NaiveDateTime, Utc};

use crate::support::{Summaries, instant};

const ZONES: [&str; 4] =
    ["Asia/Kolkata", "Europe/Oslo", "Pacific/Kiritimati", "America/Los_Angeles"];

/// An organisation named after each zone, switched on at `since`.
fn world_with(zones: &[&str], since: &str) -> World {
    let world = World::new();
    zones.iter().for_each(|zone| world.add_organisation(zone, zone));
    world.generate_with("");
    world.sql(&format!("SELECT attendrix.enable_summaries(since => '{since}')"));
    world
}

fn generated(world: &World) -> Vec<String> {
    world.wait_until_idle();
    world.column(
        "SELECT concat_ws(' ', request ->> 'organisation_id', request ->> 'period_key') FROM calls ORDER BY 1",
    )
}

#[test]
fn two_years_of_ticks_give_each_zone_eight_quarters_and_four_half_years_on_time() {
    let world = world_with(&ZONES, "2024-01-15Z");
    // Daily, and round each quarter's end every half hour and a second before it.
    world.sql(
        "CREATE TABLE first_seen (organisation_id text, period_key text, at timestamptz, PRIMARY KEY (organisation_id, period_key));
         DO $$ DECLARE tick timestamptz; BEGIN
             FOR tick IN
                 SELECT generate_series(timestamptz '2024-01-15Z', '2026-01-15Z', '24 hours')
                 UNION SELECT (day AT TIME ZONE 'UTC') + make_interval(mins => minute, secs => second)
                 FROM generate_series(timestamp '2024-04-01', '2026-01-01', '3 months') day,
                      generate_series(-900, 600, 30) minute, generate_series(-1, 0) second
                 ORDER BY 1
             LOOP
                 CONTINUE WHEN attendrix.run_due_summaries(tick) = 0;
                 INSERT INTO first_seen SELECT organisation_id, period_key, tick FROM attendrix.summary_runs ON CONFLICT DO NOTHING;
             END LOOP;
         END $$",
    );
    world.wait_until_idle();

    // The expected bounds come from Postgres's own zone data.
    let expected = "SELECT batch_id, kind, to_char(day, 'YYYY-') || letter || (extract(month FROM day)::integer - 1) / months + 1,
                day AT TIME ZONE batch_id, (day + make_interval(months => months)) AT TIME ZONE batch_id, batch_id, true
         FROM batches, (VALUES ('quarterly', 'Q', 3), ('half_year', 'H', 6)) k (kind, letter, months),
              generate_series(timestamp '2024-01-01', '2025-12-31', make_interval(months => months)) day";
    let seen = "SELECT organisation_id, period_type, period_key, period_start, period_end, time_zone, at = period_end
         FROM calls, jsonb_to_record(request) r (organisation_id text, period_type text, period_key text,
                                                 period_start timestamptz, period_end timestamptz, time_zone text)
         JOIN first_seen USING (organisation_id, period_key)";
    assert_eq!(world.count("calls"), 4 * (8 + 4));
    assert_eq!(world.count(&format!("({expected} INTERSECT {seen}) agreed")), 4 * (8 + 4));
}

#[test]
fn fifty_ticks_that_arrive_together_after_downtime_make_one_late_run() {
    let world = world_with(&["Asia/Kolkata"], "2025-03-01Z");
    assert_eq!(world.tick("2025-03-20T00:00:00Z"), 0);

    std::thread::scope(|scope| {
        for mut session in (0..10).map(|_| world.new_session()).collect::<Vec<_>>() {
            scope.spawn(move || {
                for _ in 0..5 {
                    session
                        .batch_execute("SELECT attendrix.run_due_summaries('2025-04-19Z')")
                        .unwrap();
                }
            });
        }
    });

    assert_eq!(generated(&world), ["Asia/Kolkata 2025-Q1"]);
    assert_eq!(world.outcomes(), ["queued", "success"]);
}

#[test]
fn a_year_of_downtime_is_caught_up_once_and_oldest_first() {
    let world = world_with(&["UTC"], "2024-03-01Z");
    world.sql("SELECT attendrix.schedule_quarterly_run(), attendrix.enable_summaries('{UTC}')");

    assert_eq!([world.tick("2025-02-01T00:00:00Z"), world.tick("2025-02-01T00:01:00Z")], [6, 0]);

    world.wait_until_idle();
    let made = "SELECT period_key FROM attendrix.summary_runs WHERE status = 'success' ORDER BY finished_at";
    assert_eq!(
        world.column::<String>(made),
        ["2024-Q1", "2024-H1", "2024-Q2", "2024-Q3", "2024-H2", "2024-Q4"]
    );
}

#[test]
fn a_new_expression_sends_no_history_and_repeats_nothing() {
    let world = world_with(&["UTC"], "2024-03-01Z");
    world.sql("SELECT attendrix.schedule_quarterly_run('0 0 1 1 *'), attendrix.schedule_half_year_run('0 0 29 2 *')");
    assert_eq!(world.tick("2025-01-01T00:00:00Z"), 1);

    world.sql("SELECT attendrix.schedule_quarterly_run('0 0 2 1,4,7,10 *')");
    assert_eq!(world.tick("2025-01-03T00:00:00Z"), 0);
    assert_eq!(world.tick("2025-04-02T00:00:00Z"), 1);

    assert_eq!(generated(&world), ["UTC 2024-Q4", "UTC 2025-Q1"]);
}

#[test]
fn each_side_of_the_date_line_runs_after_its_own_new_year() {
    let world = world_with(&["Pacific/Kiritimati", "Pacific/Pago_Pago"], "2025-12-01Z");

    assert_eq!(world.tick("2025-12-31T09:59:59Z"), 0);
    assert_eq!(world.tick("2025-12-31T10:00:00Z"), 2);
    assert_eq!(world.tick("2026-01-01T10:59:59Z"), 0);
    assert_eq!(generated(&world), ["Pacific/Kiritimati 2025-H2", "Pacific/Kiritimati 2025-Q4"]);
    assert_eq!(world.tick("2026-01-01T11:00:00Z"), 2);
    assert_eq!(generated(&world)[2..], ["Pacific/Pago_Pago 2025-H2", "Pacific/Pago_Pago 2025-Q4"]);
}

#[test]
fn a_time_that_summer_time_skips_or_repeats_runs_once() {
    let world = world_with(&["Europe/Oslo"], "2025-03-01Z");

    world.sql("SELECT attendrix.schedule_quarterly_run('30 2 30 3 *'), attendrix.schedule_half_year_run('30 2 26 10 *')");
    assert_eq!(world.tick("2025-03-30T00:59:59Z"), 0);
    assert_eq!(world.tick("2025-03-30T01:00:00Z"), 1, "02:30 is skipped; clocks jump now");
    assert_eq!(world.tick("2025-03-30T01:30:00Z"), 0);
    assert_eq!(world.tick("2025-10-26T00:29:59Z"), 0);
    assert_eq!(world.tick("2025-10-26T00:30:00Z"), 1, "the first 02:30");
    assert_eq!(world.tick("2025-10-26T01:30:00Z"), 0, "the second 02:30");

    assert_eq!(generated(&world), ["Europe/Oslo 2024-Q4", "Europe/Oslo 2025-H1"]);
}

#[test]
fn the_flag_is_off_at_first_and_switching_it_on_sends_no_history() {
    let world = World::new();
    world.add_organisation("A", "UTC");
    world.add_organisation("B", "UTC");
    world.generate_with("");

    assert_eq!(world.tick("2025-04-02T00:00:00Z") + world.tick("2025-04-03T00:00:00Z"), 0);
    assert_eq!(world.outcomes(), ["flag_off"; 4], "once for each organisation and period type");
    let asked = "SELECT outcome FROM attendrix.execute_summary_job('quarterly', '{A}')";
    assert_eq!(world.value::<String>(asked), "flag_off");

    world.sql("SELECT attendrix.enable_summaries('{A}', '2025-04-04Z')");
    assert_eq!(world.tick("2025-04-05T00:00:00Z"), 0);
    world.sql("SELECT attendrix.enable_summaries('{A}')");
    world.tick("2025-07-05T00:00:00Z");
    assert_eq!(generated(&world), ["A 2025-H1", "A 2025-Q2"]);
}

#[test]
fn an_organisation_that_appears_later_gets_no_earlier_periods() {
    let world = world_with(&[], "2024-01-15Z");
    world.add_organisation("New", "UTC");

    assert_eq!(world.tick("2025-08-01T00:00:00Z"), 0);
    world.tick("2025-10-01T00:00:00Z");
    assert_eq!(generated(&world), ["New 2025-Q3"]);
}

#[test]
fn switching_the_flag_off_cancels_a_queued_run() {
    let world = world_with(&["UTC"], "2025-03-01Z");

    world.sql("SELECT attendrix.run_due_summaries('2025-04-01Z'); SELECT attendrix.disable_summaries('{UTC}')");

    assert!(generated(&world).is_empty());
    assert_eq!(world.outcomes(), ["queued", "flag_off"]);
}

#[test]
fn a_run_whose_message_is_lost_is_queued_again() {
    let world = world_with(&["UTC"], "2025-03-01Z");
    world.sql(
        "SELECT attendrix.run_due_summaries('2025-04-01Z'); DELETE FROM pgmq.q_scheduled_job_queue",
    );

    assert_eq!(world.tick("2025-04-01T00:01:00Z"), 1);
    assert_eq!(generated(&world), ["UTC 2025-Q1"]);
}

#[test]
fn the_view_shows_the_next_runs_in_local_time_and_utc() {
    let world = world_with(&["Asia/Kolkata"], "now");
    world.sql(
        "SELECT attendrix.schedule_quarterly_run('15 6 1 1,4,7,10 *'); SET ROLE attendrix_monitor",
    );

    let next = "SELECT runs_at_local, runs_at_utc, enabled,
                       date_trunc('quarter', now() AT TIME ZONE 'Asia/Kolkata' - interval '06:15') + interval '3 months 06:15'
                FROM attendrix.summary_schedule WHERE period_type = 'quarterly'";
    let row = &world.rows(next, &[])[0];
    let (local, utc): (NaiveDateTime, NaiveDateTime) = (row.get(0), row.get(1));
    assert_eq!((local, (local - utc).num_minutes(), row.get(2)), (row.get(3), 330, true));
    assert_eq!(world.count("attendrix.summary_schedule"), 2);
}

#[test]
fn anyone_can_ask_for_a_period_without_any_setup() {
    let world = World::builder().not_preloaded().start();
    world.sql("CREATE ROLE anyone; SET ROLE anyone");

    let ask = "SELECT * FROM attendrix.summary_period('half_year', '2027-01-01 00:00+05:30', 'Asia/Kolkata')";
    let row = &world.rows(ask, &[])[0];
    assert_eq!(row.get::<_, &str>(0), "2026-H2");
    let bounds: [DateTime<Utc>; 2] = [row.get(1), row.get(2)];
    assert_eq!(bounds, ["2026-06-30T18:30:00Z", "2026-12-31T18:30:00Z"].map(instant));
    world.assert_error(
        "SELECT attendrix.summary_period('quarterly', 'infinity', 'UTC')",
        "22008",
        "range",
    );
    world.assert_error("SELECT attendrix.enable_summaries()", "42501", "permission denied");
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let world = world_with(&["UTC"], "now");
    for (call, words) in [
        ("schedule_quarterly_run('every quarter')", "\"every quarter\" is invalid"),
        ("schedule_half_year_run('0 0 30 2 *')", "never fires"),
        ("execute_summary_job('monthly', NULL)", "unknown period type \"monthly\""),
        ("execute_summary_job('quarterly', '{}')", "organisation_ids is empty"),
        ("execute_summary_job('quarterly', '{UTC,Mars}')", "unknown organisation \"Mars\""),
        ("execute_summary_job('quarterly', NULL, '2025-H1')", "\"2025-H1\" is not a period"),
        ("execute_summary_job('quarterly', NULL, '2999-Q1')", "has not ended"),
        ("set_organisation_time_zone('UTC', 'IST')", "\"IST\" is not a region name"),
        ("register_summary_generator('lower(text)')", "cannot be a summary generator"),
        ("register_summary_service('http://summaries.invalid/')", "must be https"),
    ] {
        world.assert_error(&format!("SELECT attendrix.{call}"), "22023", words);
    }
    assert_eq!(world.count("attendrix.summary_runs"), 0);
}

#[test]
fn arguments_as_people_type_them_name_the_same_run() {
    let world = world_with(&["Europe/Oslo"], "now");
    let outcome = |arguments: &str| -> String {
        world.value(&format!(
            "SELECT concat_ws(' ', organisation_id, period_key, outcome) FROM attendrix.execute_summary_job({arguments})"
        ))
    };
    world.sql(r"SELECT attendrix.set_organisation_time_zone(' EUROPE/OSLO', E'europe/oslo \n')");

    assert_eq!(
        outcome(r"E' Half-Year\r\n', ARRAY[E'europe/oslo\n', 'Europe/Oslo'], ' 2025-h1 '"),
        "Europe/Oslo 2025-H1 queued"
    );
    assert_eq!(generated(&world), ["Europe/Oslo 2025-H1"]);
    assert_eq!(outcome("'half_year', NULL, '2025-H1'"), "Europe/Oslo 2025-H1 already_done");

    world.add_organisation("EUROPE/OSLO", "UTC");
    world.assert_error(
        "SELECT attendrix.execute_summary_job('quarterly', '{europe/oslo}')",
        "22023",
        "could be any of",
    );
}

#[test]
fn without_a_named_period_the_one_just_ended_is_run() {
    let world = world_with(&["UTC"], "now");

    let asked = "SELECT period_key = to_char(now() AT TIME ZONE 'UTC' - interval '3 months', 'YYYY-\"Q\"Q') AND outcome = 'queued'
                 FROM attendrix.execute_summary_job('quarterly', NULL)";

    assert!(world.value::<bool>(asked));
    assert_eq!(generated(&world).len(), 1);
}
