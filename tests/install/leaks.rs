//! No secret reaches the log, an error, a view, a queue or a dump.

use attendrix_standins::{
    Fault, GOOGLE_CLIENT_SECRET, NASA_API_KEY, ONESIGNAL_API_KEY, Provider, Reply, Route,
};
use attendrix_tests::{OrFail, World, command, eventually};

use crate::support::{notify, rows_of};

const FULL_LOGGING: [(&str, &str); 6] = [
    ("log_min_messages", "debug2"),
    ("log_statement", "all"),
    ("log_min_duration_statement", "0"),
    ("log_min_error_statement", "debug2"),
    ("log_error_verbosity", "verbose"),
    ("log_parameter_max_length_on_error", "-1"),
];

/// All that a superuser can see with SQL.
fn visible(world: &World) -> String {
    let everything = "SELECT oid::regclass::text FROM pg_class
                      WHERE relkind IN ('r', 'v') AND relnamespace::regnamespace::text ~ '^(attendrix|pgmq|public)'
                      UNION ALL
                      VALUES ('pg_stat_activity'), ('pg_settings'), ('attendrix.doctor()'),
                             ('(SELECT attendrix.metrics())')";
    format!("{:?}", rows_of(&mut world.new_session(), everything))
}

#[test]
fn providers_that_echo_secrets_leak_none_with_full_logging_on() {
    let builder = World::builder().set("attendrix.apod_api", "legacy");
    let builder = builder.set("attendrix.max_backoff", "50ms").set("attendrix.max_wait", "50ms");
    let world = FULL_LOGGING.iter().fold(builder, |b, (name, value)| b.set(name, value)).start();
    let mut secrets = world.secrets().or_fail();
    secrets.retain(|key, _| !key.ends_with("_ID"));
    let algebra = world.add_course("Algebra");
    let asha = world.add_student("Asha Nair", &[&algebra]);
    let class = world.add_class(&algebra, 90);
    let refresh_token = format!("ok-1//{asha}");
    let form_encoded = refresh_token.replace('/', "%2F");

    let mut seen = String::new();
    let mut echo = |provider, route: Option<Route>, status, secret: &str, act: &dyn Fn()| {
        let mark = format!("echo-{}", seen.len());
        let fault = Fault::new(provider, Reply::new(status, format!("{mark} {secret}")));
        world.standins.inject(route.into_iter().fold(fault, Fault::route));
        act();
        eventually(&format!("{provider:?}'s {status} is reported"), || {
            world.count(&format!("attendrix.workers w WHERE w::text ~ '{mark}'")) > 0
        });
        seen += &visible(&world);
        world.standins.clear_faults();
        world.wait_until_idle();
    };
    let sql = |statement: &str| world.sql(statement);

    world.standins.record_requests(true);
    let sent = format!("{GOOGLE_CLIENT_SECRET} {refresh_token} refresh_token={form_encoded}");
    echo(Provider::Google, Some(Route::Token), 503, &sent, &|| {
        sql("SELECT attendrix.import_google_connection(id, email, 'ok-1//' || id) FROM users");
    });
    let access_tokens = || -> Vec<String> {
        let requests = world.standins.requests();
        let headers =
            requests.iter().filter(|request| request.route.provider() == Provider::Google);
        let headers = headers.filter_map(|request| request.headers.get("authorization"));
        headers.map(|header| header.replace("Bearer ", "")).collect()
    };
    let access_token = access_tokens().pop().unwrap();
    echo(Provider::Google, None, 500, &access_token, &|| world.move_class(class, 30));
    for status in [401, 500, 400] {
        echo(Provider::OneSignal, None, status, ONESIGNAL_API_KEY, &|| {
            notify(&world, asha, &format!("Chess {status}"));
        });
    }
    echo(Provider::Nasa, None, 403, NASA_API_KEY, &|| sql("SELECT attendrix.fetch_apod()"));
    echo(Provider::Summary, None, 500, &secrets["SUMMARY_SERVICE_TOKEN"], &|| {
        sql(&format!(
            "SELECT attendrix.enable_summaries(), attendrix.register_summary_service('{}/summaries');
             SELECT attendrix.execute_summary_job('quarterly', NULL, '2025-Q2')",
            world.standins.url()
        ));
    });
    echo(Provider::Google, Some(Route::Revoke), 503, &form_encoded, &|| {
        sql("SELECT attendrix.disconnect_google(id) FROM users");
    });
    world.write_secrets(&format!("ONESIGNAL_API_KEY=\"{ONESIGNAL_API_KEY}\n")).or_fail();
    let import = "SELECT attendrix.import_google_connection(id, email, 'ok-1//' || id) FROM users";
    seen += &format!("{:?}{}", world.error(import), visible(&world));
    seen += &command::output(&mut world.server.pg_dump()).or_fail();
    seen += &world.server_log();

    assert!(seen.contains("[secret]"), "no echo was quoted, so this test shows nothing");
    for secret in secrets.into_values().chain(access_tokens()).chain([refresh_token, form_encoded])
    {
        if let Some(at) = seen.find(&secret) {
            let start = seen.floor_char_boundary(at.saturating_sub(300));
            panic!("a secret is shown: …{}", &seen[start..at + secret.len()]);
        }
    }
}

#[test]
fn a_token_in_the_callers_own_statement_is_logged_as_the_manual_warns() {
    let world = World::builder().set("log_statement", "all").start();
    let asha = world.add_student("Asha Nair", &[]);
    let import = "SELECT FROM attendrix.import_google_connection($1, 'asha@example.edu', $2)";

    world.rows(import, &[&asha, &"ok-shown"]);
    world.sql("SET log_parameter_max_length = 0");
    world.rows(import, &[&asha, &"ok-hidden"]);

    let log = world.server_log();
    assert!(log.contains("ok-shown") && !log.contains("ok-hidden"));
}
