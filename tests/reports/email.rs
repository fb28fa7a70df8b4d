//! Reports by e-mail, through a real server.

use std::process::Command;

use attendrix_tests::{OrFail, World, command, eventually};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::{College, QUARTER, TARA};
use attendrix_tests::MailServer;

const UMA: &str = "uma@example.edu";

/// The outcome and the reason of a reader's latest mail.
fn logged(college: &College, reader: Uuid) -> String {
    college.value(&format!(
        "SELECT coalesce((SELECT outcome || ': ' || reason FROM attendrix.email_log
                          WHERE user_id = '{reader}' ORDER BY created_at DESC LIMIT 1), '')"
    ))
}

#[track_caller]
fn wait_for_reason(college: &College, words: &str) {
    eventually(&format!("the log says {words}"), || logged(college, college.tara).contains(words));
}

fn text<'a>(mail: &'a Value, pointer: &str) -> &'a str {
    mail.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("{pointer} of {mail}"))
}

#[test]
fn a_coordinator_gets_one_mail_with_the_true_figures_though_the_job_runs_twice() {
    let college = College::new();
    let server = MailServer::open_for(&college);
    college.add_staff("Uma", "faculty");

    college.summarise(QUARTER);
    college.summarise(QUARTER);
    let again = json!({"job": "email", "user_id": college.tara, "period_key": QUARTER});
    college.rows("SELECT pgmq.send('scheduled_job_queue', $1::jsonb)", &[&again]);
    college.wait_until_idle();

    assert_eq!(server.recipients(), [TARA, UMA]);
    assert_eq!(logged(&college, college.tara), "accepted: the mail server answered 250 Queued");
    let mail = &server.mails_to(TARA)[0];
    assert_eq!(mail["defects"], json!([]));
    assert_eq!(mail["headers"]["subject"], "Your Q2 2025 attendance summary is ready");
    assert_eq!(mail["headers"]["from"], "Attendance Office <reports@example.edu>");
    assert_eq!(mail["file"], "attendance-2025-Q2.csv");
    let plain: Vec<String> = college.column(
        "SELECT concat_ws(' ', u.id, course_id, count(*) - count(absence_id), count(*))
         FROM users u JOIN classes c ON strpos(u.enrolled_courses::text, c.course_id) > 0
         LEFT JOIN absences a ON (a.user_id, a.class_id) = (u.id, c.class_id)
         WHERE scheduled_start > '2025-04-01' AND is_cancelled IS NOT TRUE
         GROUP BY u.id, course_id ORDER BY u.id, course_id",
    );
    let cells = ["/student_id", "/course_id", "/attended", "/held"];
    let rows = mail["rows"].as_array().unwrap().iter();
    let mut rows: Vec<_> = rows.map(|row| cells.map(|cell| text(row, cell)).join(" ")).collect();
    rows.sort();
    assert_eq!((rows.len(), &rows), (3, &plain));
    let link = college.pushed_link(college.tara);
    for words in [
        "Attendance was 85.7%; students below a target: 1.",
        "* Algebra: 83.3% (before: 75.0%), 3 held, 1 cancelled, 1 below target",
        "* Ravi Menon, Algebra: 66.6% (2 of 3), target 80%",
        &link,
    ] {
        assert!(text(mail, "/text").contains(words), "{words} in {}", text(mail, "/text"));
    }
    for words in ["83.3%", "3 held, 1 cancelled", "Ravi Menon", link.rsplit('/').next().unwrap()] {
        assert!(text(mail, "/html").contains(words), "{words}");
    }
    college.sql("UPDATE attendrix.email_log SET expires_at = now() - interval '31 days'");
    college.sql("SELECT attendrix.prune()");
    assert_eq!(college.count("attendrix.email_log"), 0);
}

#[test]
fn an_outage_a_wrong_password_and_a_451_delay_the_mail_and_it_arrives_once() {
    let college = College::of(World::builder().set("attendrix.max_attempts", "100"));
    let mut server = MailServer::closed_for(&college, "starttls");
    college.add_staff("Uma", "faculty");
    college.set_secret("SMTP_PASSWORD", Some("wrong-horse")).or_fail();
    college.terminate_worker("job");
    college.ask_for(QUARTER);
    wait_for_reason(&college, "pending: the mail server could not be reached");
    eventually("the breaker opens", || {
        college.count("attendrix.providers WHERE provider = 'smtp' AND breaker <> 'closed'") == 1
    });

    server.open();
    eventually("the doctor names the refusal", || {
        college.count("attendrix.doctor() AS found WHERE found::text ~ 'provider smtp.*535'") == 1
    });
    assert_eq!(college.count("attendrix.email_log WHERE outcome = 'pending' AND attempts = 0"), 2);

    server.script(&json!({TARA: "DATA 451 Try again later"}));
    college.set_secret("SMTP_PASSWORD", Some("correct-horse")).or_fail();
    wait_for_reason(&college, "(451): Try again later");
    eventually("the other mail goes ahead", || server.recipients() == [UMA]);

    server.script(&json!({}));
    college.wait_until_idle();
    assert_eq!(server.recipients(), [TARA, UMA]);
    assert!(!college.server_log().contains("horse"));
}

#[test]
fn a_worker_that_is_killed_before_it_sends_loses_and_doubles_nothing() {
    let college = College::new();
    let server = MailServer::open_for(&college);
    college.add_staff("Uma", "faculty");
    server.script(&json!({TARA: "RCPT hang"}));
    college.ask_for(QUARTER);
    eventually("the mail is on its way", || server.tries(TARA) == 1);

    college.expect_crash();
    server.script(&json!({}));
    let starts = || college.server_log().matches("ready to accept connections").count();
    let (before, pid) = (starts(), college.wait_for_worker("job"));
    command::run(Command::new("sh").args(["-c", &format!("kill -KILL {pid}")])).or_fail();
    eventually("the server has recovered", || starts() > before);
    college.wait_until_idle();

    assert_eq!(server.recipients(), [TARA, UMA]);
    assert_eq!(server.tries(TARA), 2);
}

#[test]
fn a_refused_address_fails_alone_and_a_lost_reply_repeats_the_same_message() {
    let college = College::of(World::builder().set("attendrix.max_attempts", "2"));
    let mut server = MailServer::closed_for(&college, "tls");
    server.open();
    let [uma, gone, broken, blank] =
        ["Uma", "Gone", "Broken", "Blank"].map(|name| college.add_staff(name, "faculty"));
    let readdress = |reader: Uuid, address: &str| {
        college.rows("UPDATE users SET email = $2 WHERE id = $1", &[&reader, &address]);
    };
    readdress(broken, "broken@example.edu\r\nBcc: other@example.edu");
    readdress(blank, " ");
    server.script(&json!({"gone@example.edu": "RCPT 550 No such user", UMA: "DATA drop"}));

    college.summarise(QUARTER);

    assert_eq!(server.recipients(), [TARA, UMA, UMA]);
    let id: String = college.value(&format!(
        "SELECT '<' || mail_id || '@example.edu>' FROM attendrix.email_log WHERE user_id = '{uma}'"
    ));
    assert!(server.mails_to(UMA).iter().all(|mail| mail["headers"]["message-id"] == id));
    assert_ne!(server.mails_to(TARA)[0]["headers"]["message-id"], id);
    assert_eq!(server.tries("gone@example.edu"), 1);
    for (reader, outcome, words) in [
        (uma, "failed", "did not say whether it took the mail"),
        (gone, "failed", "(550): No such user"),
        (broken, "failed", "is not an address"),
        (blank, "no_address", "no e-mail address"),
    ] {
        let logged = logged(&college, reader);
        assert!(logged.starts_with(outcome) && logged.contains(words), "{logged}");
    }

    readdress(gone, " back@example.edu ");
    college.sql(&format!("SELECT attendrix.retry_dead_letters(user_id => '{gone}')"));
    college.sql(&format!("DELETE FROM users WHERE id IN ('{uma}', '{broken}')"));
    college.wait_until_idle();
    assert_eq!(server.mails_to("back@example.edu").len(), 1);
    assert_eq!(
        (college.count("attendrix.dead_letters"), college.count("attendrix.email_log")),
        (0, 3)
    );
}

#[test]
fn a_student_asks_for_mail_and_a_coordinator_stops_it_with_one_click() {
    let college = College::new();
    let server = MailServer::open_for(&college);
    college
        .sql(&format!("UPDATE users SET email = 'asha@example.edu' WHERE id = '{}'", college.asha));
    college.summarise("2025-Q1");
    assert_eq!(server.recipients(), [TARA]);

    let ashas = college.pushed_link(college.asha);
    let offers = || college.get(&ashas).body().contains("<button>E-mail me future reports");
    assert!(offers());
    let post = |form| college.request("POST", &ashas, form).into_body();
    assert!(post("").contains("will go to asha@example.edu"));
    assert!(college.get(&ashas).body().contains("e-mailed to <bdi>asha@example.edu"));
    assert!(post("email=off").contains("You are unsubscribed") && offers());
    let readdress = |address: &str| {
        college.rows("UPDATE users SET email = $2 WHERE id = $1", &[&college.asha, &address]);
    };
    for unusable in [" ", "asha at example.edu"] {
        readdress(unusable);
        assert!(!offers() && post("").contains("no usable address"));
    }
    readdress("asha@example.edu");
    assert!(!offers());

    let headers = &server.mails()[0]["headers"];
    assert_eq!(headers["list-unsubscribe-post"], "List-Unsubscribe=One-Click");
    let stop = text(headers, "/list-unsubscribe").strip_prefix('<').unwrap().trim_end_matches('>');
    assert!(college.get(stop).body().contains("<button>Unsubscribe"));
    assert_eq!(college.count("attendrix_impl.email_choice WHERE NOT is_wanted"), 0);
    assert_eq!(college.get(&stop.replace("/unsubscribe/", "/reports/")).status(), 404);
    assert_eq!(college.request("POST", &format!("{stop}0"), "").status(), 404);
    assert_eq!(college.request("POST", stop, "List-Unsubscribe=One-Click").status(), 200);

    college.summarise(QUARTER);

    assert_eq!(server.recipients(), ["asha@example.edu", TARA]);
    assert_eq!(logged(&college, college.tara), "switched_off: the reader has unsubscribed");
    let mail = &server.mails_to("asha@example.edu")[0];
    assert!(text(mail, "/text").contains("* Algebra: 100.0% (before: 50.0%), 3 of 3, target 80%"));
    assert!(!mail.to_string().contains("Ravi"));
}

#[test]
fn a_teams_wording_is_used_and_no_text_becomes_a_header_or_markup() {
    let college = College::new();
    let server = MailServer::open_for(&college);
    college.prefer(college.tara, "language = 'hi'");
    college.sql(
        r"INSERT INTO attendrix.notification_templates (notification_type, tone, language, title, body)
          VALUES ('summary_ready', 'direct', 'hi', E'उपस्थिति {{ percent }}\r\nBcc: other@example.edu',
                  '<u>{% if by_email %}{{ period_name }}{% endif %}');
          UPDATE users SET full_name = E'=<u>{{ 7 }}\r\n.\r\n* Nobody' WHERE role = 'student'",
    );

    college.summarise(QUARTER);

    let [mail] = server.mails().try_into().unwrap();
    assert_eq!((&mail["to"], &mail["headers"]["bcc"]), (&json!([TARA]), &Value::Null));
    assert_eq!(mail["headers"]["subject"], "उपस्थिति 85.7 Bcc: other@example.edu");
    assert!(text(&mail, "/text").starts_with("<u>Q2 2025"));
    assert!(text(&mail, "/text").contains("* =<u>{{ 7 }}  .  * Nobody ("));
    assert!(!text(&mail, "/html").contains("<u>"));
    assert_eq!(mail["rows"][0]["student"], "'=<u>{{ 7 }}  .  * Nobody");
}

#[test]
fn mail_waits_for_a_sender_and_a_server_that_it_can_trust_and_then_expires() {
    let college = College::new();
    let mut plain = MailServer::closed_for(&college, "plain");
    plain.open();
    for (name, value, reason) in [
        ("smtp_url", "https://localhost", "not a URL such as smtps://"),
        ("smtp_url", "smtp://user:word@localhost", "must not hold credentials"),
        ("email_from", "Reports", "is not an address"),
    ] {
        let set = format!("ALTER SYSTEM SET attendrix.{name} = '{value}'");
        assert!(college.assert_error(&set, "22023", name).detail.contains(reason));
    }
    college.set("attendrix.email_from", "");
    college.ask_for(QUARTER);
    wait_for_reason(&college, "attendrix.email_from is not set");
    assert_eq!(
        college.count("attendrix.doctor() AS found WHERE found::text ~ 'email_from is not'"),
        1
    );

    college.set("attendrix.email_from", "reports@example.edu");
    wait_for_reason(&college, "STARTTLS is not supported");
    let mut stranger = MailServer::closed_for(&college, "starttls");
    college.set("attendrix.ca_file", "");
    college.terminate_worker("job");
    stranger.open();
    wait_for_reason(&college, "invalid peer certificate");

    college.sql("UPDATE attendrix.email_log SET expires_at = now()");
    wait_for_reason(&college, "expired: it expired before it could be sent");
    assert_eq!(stranger.tries(TARA), 0);
}

#[test]
fn mail_is_paced_and_what_waits_is_dropped_if_it_is_no_longer_the_readers() {
    let college = College::of(World::builder().set("attendrix.email_rate", "1"));
    let server = MailServer::open_for(&college);
    for number in 0..8 {
        college.add_staff(&format!("Staff{number}"), "faculty");
    }
    college.ask_for(QUARTER);
    eventually("the first mail arrives", || !server.mails().is_empty());
    // The worker has had many turns by the end of another job, and no mail held that up.
    college.sql("SELECT attendrix.fetch_apod()");
    eventually("the pictures are stored", || college.count("apod") > 0);
    assert!(server.mails().len() < 5);

    college.sql("UPDATE users SET batch_id = NULL WHERE role = 'faculty'");
    college.set("attendrix.email_rate", "0");
    college.wait_until_idle();
    let dropped = college.count("attendrix.email_log WHERE outcome = 'obsolete'") as usize;
    assert!(dropped > 0 && dropped + server.mails().len() == 9);
}

#[test]
fn the_sandbox_catches_mail_and_shows_it_on_its_page() {
    let college = College::new();
    college.deliver_reports(&college.gateway).or_fail();
    college.terminate_worker("job");
    college.summarise(QUARTER);

    let page = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let page =
        page.get(college.standins.url()).call().or_fail().body_mut().read_to_string().or_fail();

    for words in [
        TARA,
        "Your Q2 2025 attendance summary",
        "Ravi Menon, Algebra: 66.6%",
        "attendance-2025-Q2.csv",
    ] {
        assert!(page.contains(words), "{words}");
    }
}

#[test]
fn a_refusal_of_the_account_at_any_step_makes_all_mail_wait_and_the_doctor_says_why() {
    let college = College::of(World::builder().set("attendrix.max_attempts", "1"));
    let server = MailServer::open_for(&college);
    college.set("attendrix.max_wait", "50ms");
    college.add_staff("Uma", "faculty");
    for order in [
        "RCPT 553 5.7.1 <reports@example.edu>: Sender address rejected: not owned by user",
        "DATA 550 5.4.5 Daily user sending limit exceeded",
        "DATA 554 5.2.252 SendAsDenied",
        "DATA 454 Throttling failure: Daily message quota exceeded",
    ] {
        server.script(&json!({TARA: order, UMA: order}));
        college.ask_for(QUARTER);
        let words = order.rsplit(' ').take(2).last().unwrap();
        let found = format!(
            "attendrix.doctor() WHERE name = 'provider smtp' AND strpos(detail, '{words}') > 0"
        );
        eventually(&format!("the doctor says {order}"), || college.count(&found) == 1);
        assert_eq!(
            college.count("attendrix.email_log WHERE outcome = 'pending' AND attempts = 0"),
            2
        );
    }
    server.script(&json!({}));
    college.wait_until_idle();
    assert_eq!(server.recipients(), [TARA, UMA]);
}

#[test]
fn an_international_domain_and_a_senders_name_with_a_comma_are_taken() {
    let college = College::new();
    let server = MailServer::open_for(&college);
    college.set("attendrix.email_from", "Office, CS (East) [B] <reports@example.edu>");
    college.terminate_worker("job");
    college.sql("UPDATE users SET email = 'tara@Bücher.example' WHERE role = 'faculty'");
    college.summarise(QUARTER);
    let [mail] = server.mails_to("tara@xn--bcher-kva.example").try_into().unwrap();
    assert_eq!(mail["headers"]["from"], "\"Office, CS (East) [B]\" <reports@example.edu>");
}

#[test]
fn xoauth2_logs_in_with_one_token_for_many_mails_and_a_new_one_when_it_is_refused() {
    for (refresh_token, grant) in
        [(None, "client_credentials"), (Some("renewable"), "refresh_token")]
    {
        let college = College::new();
        let mut server = MailServer::closed_for(&college, "starttls");
        college.add_staff("Uma", "faculty");
        for (key, value) in [
            ("SMTP_PASSWORD", None),
            ("SMTP_CLIENT_ID", Some("client")),
            ("SMTP_CLIENT_SECRET", Some("wrong-horse")),
            ("SMTP_REFRESH_TOKEN", refresh_token),
        ] {
            college.set_secret(key, value).or_fail();
        }
        college.set("attendrix.smtp_token_url", &server.token_url);
        college.terminate_worker("job");
        server.open();
        college.ask_for(QUARTER);
        wait_for_reason(&college, "invalid_client");
        college.set_secret("SMTP_CLIENT_SECRET", Some("correct-horse")).or_fail();
        college.wait_until_idle();
        assert_eq!((server.recipients().len(), server.grants()), (2, vec![json!(grant)]));

        server.script(&json!({"token-1": "AUTH revoked"}));
        college.summarise("2025-Q1");
        assert_eq!((server.recipients().len(), server.grants().len()), (4, 2));
        assert!(
            !college.server_log().contains("horse") && !college.server_log().contains("token-1")
        );
    }
}

#[test]
fn news_and_reports_share_one_rate_and_news_goes_first() {
    let builder =
        World::builder().set("attendrix.channels", "email").set("attendrix.email_rate", "1");
    let college = College::of(builder);
    let server = MailServer::open_for(&college);
    college.terminate_worker("notify");
    college.sql("SELECT attendrix.announce('Rain', 'Stay in', batch_id => 'B1', urgent => true)");
    eventually("the first news has left", || server.mails().len() == 1);
    college.ask_for(QUARTER);
    eventually("the report is made", || college.count("attendrix.email_log") == 1);
    college.set("attendrix.email_rate", "60");
    college.wait_until_idle();
    let has_report: Vec<bool> = server.mails().iter().map(|mail| !mail["file"].is_null()).collect();
    assert!(
        has_report.len() > 2 && has_report.iter().position(|it| *it) == Some(has_report.len() - 1),
        "{has_report:?}"
    );
}
