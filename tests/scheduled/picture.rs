//! NASA's picture of the day.

use attendrix_standins::{Effect, Fault, Reply};
use attendrix_tests::{World, eventually, shared};
use chrono::Days;
use serde_json::{Value, json};

use crate::support::nasas_day;

fn fetch(world: &World) {
    assert!(world.value::<bool>("SELECT attendrix.fetch_apod()"));
    world.wait_until_idle();
}

fn row(world: &World, day: impl std::fmt::Display) -> Value {
    world.value(&format!("SELECT to_jsonb(apod) FROM apod WHERE apod_date = '{day}'"))
}

fn entry(day: chrono::NaiveDate, title: &str) -> Value {
    json!({"date": day, "title": title, "media_type": "image", "explanation": "Dust.",
           "hdurl": "https://assets.example.com/a.jpg"})
}

fn wait_for_the_fetch_to_pause(world: &World) -> String {
    let paused = "attendrix.jobs WHERE due_at > now() + interval '10 minutes'";
    eventually("the fetch pauses", || world.count(paused) == 1);
    assert_eq!(world.count(&format!("{paused} AND attempts = 0")), 1);
    world.value(&format!("SELECT last_error FROM {paused}"))
}

#[test]
fn one_request_stores_the_week_as_plain_text_and_pictures() {
    let world = World::new();
    let today = nasas_day();

    fetch(&world);

    assert_eq!((world.count("apod"), world.standins.counts().nasa.requests), (7, 1));
    let stored = row(&world, today);
    let picture = format!("https://assets.example.com/dynamicimage/apod/{today}.jpg");
    assert_eq!(
        stored["description"],
        "This cloud of dust and gas exists only on the loopback interface."
    );
    assert_eq!(stored["image_url"], format!("{picture}?w=1600&fit=clip"));
    assert_eq!(stored["hd_image_url"], format!("{picture}?w=4000&h=3000&fit=clip"));
}

#[test]
fn a_repeat_writes_only_what_nasa_edited_and_leaves_the_apps_columns() {
    let world = World::new();
    let (today, yesterday) = (nasas_day(), nasas_day() - Days::new(1));
    fetch(&world);
    world.sql("UPDATE apod SET blur_hash = 'the app''s'");
    let (before, unchanged) = (row(&world, yesterday), row(&world, today));

    world.standins.nasa().publish(json!({"date": yesterday, "title": "Ice &amp; <i>Dust</i>"}));
    fetch(&world);

    let after = row(&world, yesterday);
    assert_eq!(after["title"], "Ice & Dust");
    for kept in ["blur_hash", "description", "image_url", "media_type"] {
        assert_eq!(after[kept], before[kept]);
    }
    assert_eq!(row(&world, today), unchanged);
}

#[test]
fn missed_days_are_caught_up_after_an_outage() {
    let world = World::builder().set("attendrix.max_wait", "50ms").start();
    world.sql(&format!(
        "INSERT INTO apod (apod_date, title, description) VALUES (date '{}' - 30, 'Old', '')",
        nasas_day()
    ));
    world.standins.inject(Fault::nasa(Reply::new(503, "no healthy upstream")).after(1).times(7));
    world.standins.inject(Fault::nasa(Effect::RubbishBefore).after(1).times(1));

    fetch(&world);

    assert_eq!(world.standins.counts().faults, 8);
    assert_eq!(world.count("apod"), 31);
    assert_eq!(world.count("pgmq.a_scheduled_job_queue"), 0);
}

#[test]
fn an_outage_keeps_the_last_picture_and_spends_no_attempt() {
    let world = World::builder()
        .set("attendrix.max_wait", "50ms")
        .set("attendrix.max_attempts", "1")
        .set("attendrix.request_timeout", "2s")
        .start();
    let today = nasas_day();
    world.sql(&format!(
        "INSERT INTO apod (apod_date, title, description) VALUES (date '{today}' - 1, 'Last', '')"
    ));
    for effect in [
        Reply::new(504, "<html>Gateway Time-out</html>").into(),
        Reply::new(500, "Internal Service Error").into(),
        Reply::new(404, "<html>No such page</html>").into(),
        Reply::new(429, "OVER_RATE_LIMIT").header("retry-after", 1).into(),
        Reply::new(200, "<html>Closed for a lapse in funding</html>").into(),
        Effect::DropBefore,
        Effect::Trickle,
    ] {
        world.standins.inject(Fault::nasa(effect).times(1));
    }
    world.standins.inject(Fault::nasa(Reply::new(502, "Bad Gateway")));

    world.sql("SELECT attendrix.fetch_apod() FROM generate_series(1, 3)");
    eventually("every kind of outage has been met", || world.standins.counts().faults >= 9);
    assert_eq!(world.column::<String>("SELECT title FROM apod"), ["Last"]);
    assert_eq!(world.count("attendrix.jobs"), 1, "ticks do not pile up");

    world.standins.clear_faults();
    world.wait_until_idle();
    assert_eq!((world.count("apod"), world.count("pgmq.a_scheduled_job_queue")), (7, 0));
}

#[test]
fn a_placeholder_never_replaces_a_picture_and_gives_way_to_the_real_one() {
    let world = World::new();
    let (nasa, today) = (world.standins.nasa(), nasas_day());
    let yesterday = today - Days::new(1);
    nasa.set_built_in(false);
    nasa.publish(entry(yesterday, "Yesterday"));
    world.sql("SELECT attendrix.fetch_apod()");
    wait_for_the_fetch_to_pause(&world);

    for day in [yesterday, today] {
        let mut logo = entry(day, "NASA Science");
        logo["hdurl"] = json!("https://assets.example.com/images/nasa-logo@2x.png");
        nasa.publish(logo);
    }
    world.sql("SELECT attendrix.fetch_apod()");
    assert!(wait_for_the_fetch_to_pause(&world).contains("placeholder"));
    assert_eq!(world.column::<String>("SELECT title FROM apod"), ["Yesterday"]);

    nasa.publish(entry(today, "Today"));
    fetch(&world);
    let titles = world.column::<String>("SELECT title FROM apod ORDER BY apod_date");
    assert_eq!(titles, ["Yesterday", "Today"]);
}

#[test]
fn a_picture_that_is_not_published_yet_is_waited_for() {
    let world = World::new();
    let (nasa, today) = (world.standins.nasa(), nasas_day());
    nasa.set_built_in(false);
    nasa.publish(entry(today - Days::new(1), "Yesterday"));

    world.sql("SELECT attendrix.fetch_apod()");
    assert_eq!(wait_for_the_fetch_to_pause(&world), format!("NASA has not published {today} yet"));
    assert_eq!(world.column::<String>("SELECT title FROM apod"), ["Yesterday"]);

    nasa.publish(entry(today, "Today"));
    fetch(&world);
    assert_eq!(row(&world, today)["title"], "Today");
}

#[test]
fn the_wait_ends_with_the_day_and_a_frozen_site_gives_one_row() {
    let world = World::new();
    let (nasa, today) = (world.standins.nasa(), nasas_day());
    nasa.set_built_in(false);
    for back in 0..5 {
        nasa.publish_on(today - Days::new(back), entry(today - Days::new(20), "Frozen"));
    }
    world.sql("SELECT attendrix.fetch_apod()");
    wait_for_the_fetch_to_pause(&world);

    let day = json!({"day": today - Days::new(1)});
    world.sql(&format!("UPDATE attendrix_impl.job SET due_at = now(), args = args || '{day}'"));
    world.wait_until_idle();

    assert_eq!(world.count("apod") + world.count("pgmq.a_scheduled_job_queue"), 1);
    assert_eq!(row(&world, today - Days::new(20))["title"], "Frozen");
}

#[test]
fn the_legacy_api_waits_for_the_right_key_and_keeps_it_out_of_the_address() {
    let world = World::builder().set("attendrix.apod_api", "legacy").start();
    world.standins.record_requests(true);
    world.set_secret("NASA_API_KEY", Some("a-wrong-key")).unwrap();
    world.server.reload().unwrap();

    world.sql("SELECT attendrix.fetch_apod()");
    eventually("the key is refused", || world.server_log().contains("API_KEY_INVALID"));
    world.set_secret("NASA_API_KEY", Some(attendrix_standins::NASA_API_KEY)).unwrap();
    world.wait_until_idle();

    assert_eq!(world.count("apod"), 7);
    let requests = world.standins.requests();
    assert!(requests.iter().all(|request| request.path == "/planetary/apod"));
    assert!(requests.iter().flat_map(|request| &request.query).all(|(name, _)| name != "api_key"));
}

#[test]
fn a_day_that_the_apps_table_refuses_costs_no_other() {
    let world = World::builder().without_setup().start();
    world.sql(
        "CREATE TYPE medium AS ENUM ('image', 'video');
         ALTER TABLE apod ALTER media_type TYPE medium USING NULL, DROP fetched_at",
    );
    world.setup();
    world
        .standins
        .nasa()
        .publish(json!({"date": nasas_day() - Days::new(2), "title": "No picture"}));

    fetch(&world);

    assert_eq!(world.count("apod WHERE media_type = 'image'"), 6);
    assert!(world.server_log().contains("the app's table refused"));

    let refused = "attendrix.jobs WHERE kind = 'store_picture' AND last_error ~ 'medium'";
    assert_eq!(world.count(refused), 1);
    world.sql("ALTER TYPE medium ADD VALUE 'other'");
    world.sql("UPDATE attendrix_impl.job SET due_at = now()");
    eventually("the day is stored", || world.count("apod") == 7);
}

#[test]
fn ticks_do_not_pile_up_during_a_pause() {
    let world = World::new();
    world
        .sql("SELECT attendrix.pause(); SELECT attendrix.fetch_apod() FROM generate_series(1, 50)");
    assert_eq!(world.value::<i64>("SELECT sum(depth)::bigint FROM attendrix.queues"), 1);
}

#[test]
fn an_app_without_the_table_asks_nasa_nothing() {
    let world = World::builder().without_setup().start();
    world.sql("DROP TABLE apod");
    world.setup();

    assert!(!world.value::<bool>("SELECT attendrix.fetch_apod()"));
    world.wait_until_idle();
    assert_eq!(world.standins.counts().nasa.requests, 0);
}

#[test]
#[cfg_attr(lacks = "outside_data", ignore = "needs NASA's recorded replies")]
fn each_recorded_reply_gives_the_right_row_or_refusal() {
    let folder = shared("services/apod-replies");
    let world = World::builder().without_setup().start_on_app_schema();
    world.sql("ALTER TABLE apod ADD share_url text, ADD copyright text");
    world.setup();
    let mut days = (1..).map(|back| nasas_day() - Days::new(back % 6 + 1));
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    for file in files {
        let reply: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        for entry in reply.as_array().cloned().unwrap_or_else(|| vec![reply]) {
            match entry["service_version"].is_null() {
                true => world.standins.nasa().publish_on(days.next().unwrap(), entry),
                false => world.standins.nasa().publish_legacy_on(days.next().unwrap(), entry),
            }
        }
    }
    fetch(&world);
    world.set("attendrix.apod_api", "legacy");
    fetch(&world);

    // Day, media type, and how the description, picture, large picture and link end.
    for (day, media, ends) in [
        (
            "2026-09-11",
            "image",
            [
                Some("galaxies."),
                Some(".jpg?w=1600&fit=clip"),
                Some("focalpoint"),
                Some("pinwheel/"),
            ],
        ),
        (
            "2026-10-16",
            "video",
            [Some("Zone 40."), Some(".jpg?w=1600&fit=clip"), Some("focalpoint"), Some(".mp4")],
        ),
        (
            "2026-10-18",
            "video",
            [Some("pitch."), Some(".jpg?w=1600&fit=clip"), Some("focalpoint"), Some("?rel=0")],
        ),
        ("2021-07-28", "image", [Some(""), Some("1024.jpg"), Some("Full.jpg"), None]),
        ("2021-11-07", "image", [Some("Ukrainian"), Some("_960.jpg"), Some("_1278.jpg"), None]),
        ("2021-11-08", "video", [Some("auroras."), Some("/0.jpg"), None, Some("autoplay=1")]),
        ("2014-02-10", "other", [Some("safely."), None, None, None]),
    ] {
        let stored = row(&world, day);
        assert_eq!(stored["media_type"], media, "{stored}");
        for (column, end) in
            ["description", "image_url", "hd_image_url", "share_url"].iter().zip(ends)
        {
            let text = stored[column].as_str();
            let right = text.zip(end).map_or(text == end, |(text, end)| text.ends_with(end));
            assert!(right, "{column} of {day} is {text:?}");
        }
    }
    assert_eq!(
        world.count("apod WHERE concat(title, description, copyright) ~ '<|&amp;|Explanation:'"),
        0
    );
    assert_eq!(world.count("apod WHERE share_url NOT LIKE 'https://%'"), 0);
    assert_eq!(world.count("apod WHERE title = 'NASA Science'"), 0);
    assert!(world.server_log().contains("2026-10-07 is a placeholder"));
}

#[test]
fn a_row_that_the_app_holds_is_not_waited_for_and_is_corrected_later() {
    let world = World::builder().set("attendrix.lock_timeout", "1min").start();
    fetch(&world);
    world.sql("UPDATE apod SET title = 'Wrong'");
    let mut app = world.new_session();
    app.batch_execute("BEGIN; UPDATE apod SET blur_hash = 'x'").unwrap();
    world.sql("SELECT attendrix.fetch_apod()");
    eventually("the worker has given way", || {
        world.count("attendrix.workers WHERE name = 'job' AND last_error LIKE '%lock%'") == 1
    });
    app.batch_execute("COMMIT").unwrap();
    world.wait_until_idle();
    assert_eq!(world.count("apod WHERE title <> 'Wrong' AND blur_hash = 'x'"), 7);
}
