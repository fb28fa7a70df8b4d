//! Who can reach a report, and for how long.

use attendrix_tests::{BATCH, OrFail, command, eventually};
use uuid::Uuid;

use crate::support::{College, QUARTER};
use attendrix_tests::MailServer;

fn link(college: &College, reader: Uuid) -> String {
    college.value(&format!("SELECT attendrix.report_link('{reader}', ' 2025-q2')"))
}

#[track_caller]
fn assert_dead(college: &College, link: &str) {
    for (method, url) in [("GET", link), ("GET", &format!("{link}.csv")), ("POST", link)] {
        let reply = college.request(method, url, "");
        assert_eq!(reply.status(), 404, "{method} {url}");
        assert_eq!(reply.headers()["content-type"], "text/html; charset=utf-8");
        for words in ["This link has expired", "For a new one, open the report from the app"] {
            assert!(reply.body().contains(words), "{}", reply.body());
        }
    }
}

#[test]
fn the_push_gives_the_figures_and_a_link_to_the_readers_own_report() {
    let college = College::new();
    college.summarise(QUARTER);

    let [asha, ravi, tara] =
        [college.asha, college.ravi, college.tara].map(|reader| college.pushed_link(reader));
    for (reader, figures) in [
        (college.asha, " You attended 4 of 4 classes (100.0%)."),
        (college.ravi, " You attended 2 of 3 classes (66.6%); courses below target: 1."),
        (college.tara, " Attendance was 85.7%; students below a target: 1."),
    ] {
        let body = &college.pushes(reader)[0].body;
        assert!(body.ends_with(figures), "{body}");
    }
    let ravis = format!("{BATCH},Ravi Menon,Algebra,2,3,66.6,100.0,80,true");
    let ashas = [
        format!("{BATCH},Asha Nair,Algebra,3,3,100.0,50.0,80,false"),
        format!("{BATCH},Asha Nair,Botany,1,1,100.0,,80,false"),
    ];
    assert_eq!(college.spreadsheet(&asha), ashas);
    assert_eq!(college.spreadsheet(&ravi), [ravis.as_str()]);
    assert_eq!(college.spreadsheet(&tara), [&ravis, &ashas[0], &ashas[1]].map(String::as_str));

    let page = college.get(&asha);
    assert!(page.body().contains("Asha Nair") && !page.body().contains("Ravi"));
    assert_eq!(page.headers()["cache-control"], "no-store");
    assert_eq!(page.headers()["referrer-policy"], "no-referrer");
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("script"));
    let secret = asha.rsplit('/').next().unwrap();
    assert!(!college.gateway.log().contains(secret) && !college.server_log().contains(secret));
    for wrong in [&secret[1..], &college.asha.to_string(), "%00", "%ff", "a/b"] {
        assert_dead(&college, &asha.replace(secret, wrong));
    }
}

#[test]
fn a_link_ends_when_it_is_revoked_or_expires_or_its_reader_leaves() {
    let college = College::new();
    college.summarise(QUARTER);
    let (asha, ravi, tara) = (college.asha, college.ravi, college.tara);
    let first = college.pushed_link(asha);
    assert_eq!(link(&college, asha), first);

    let revoke = format!("SELECT attendrix.revoke_report_links('{asha}')");
    assert_eq!([(); 2].map(|()| college.value::<i64>(&revoke)), [1, 0]);
    assert_dead(&college, &first);
    let second = link(&college, asha);
    assert_eq!(college.get(&second).status(), 200);
    assert_dead(&college, &first);

    college.sql(&format!(
        "UPDATE attendrix_impl.report SET link_expires_at = link_expires_at - interval '90 days'
         WHERE user_id = '{asha}'"
    ));
    assert_dead(&college, &second);

    let (ravis, taras) = (college.pushed_link(ravi), college.pushed_link(tara));
    college.sql(&format!("SELECT attendrix.set_report_email('{ravi}', true)"));
    college.sql(&format!("DELETE FROM users WHERE id = '{ravi}'"));
    assert_dead(&college, &ravis);
    let page = college.get(&taras);
    assert!(page.status() == 200 && !page.body().contains("Ravi"));
    college.wait_until_idle();
    for table in ["report", "email_choice"] {
        assert_eq!(college.count(&format!("attendrix_impl.{table} WHERE user_id = '{ravi}'")), 0);
    }

    college.sql(&format!("UPDATE users SET batch_id = NULL WHERE id = '{tara}'"));
    assert_eq!(college.get(&taras).status(), 404);
    let ask = |period| format!("SELECT attendrix.report_link('{asha}', '{period}')");
    college.assert_error(&ask("2025-Q3"), "P0002", "has no report of period \"2025-Q3\"");
    college.set("attendrix.public_url", "");
    college.assert_error(&ask(QUARTER), "55000", "attendrix.public_url is not set");

    for _summaries_then_the_rest in 0..2 {
        college.sql("SELECT attendrix.prune(now() + interval '4 years')");
    }
    assert_eq!(college.count("attendrix_impl.report"), 0);
    assert_eq!(college.count("attendrix_impl.summary_sheet"), 0);
}

#[test]
fn a_push_that_still_waits_gives_the_figures_of_a_rerun() {
    let college = College::new();
    // Ravi's push waits in the log, for his quiet hours.
    let quiet = "quiet_hours_enabled = true, timezone = 'UTC',
        quiet_hours_start = (now() - interval '1 hour')::time, quiet_hours_end = (now() + interval '1 hour')::time";
    college.prefer(college.ravi, quiet);
    college.summarise(QUARTER);
    // Everyone's push about the quarter before waits in the queue.
    college.sql("SELECT attendrix.pause('notification_queue')");
    eventually("pushes are paused", || {
        college.server_log().contains("notify is waiting: the queue is paused")
    });
    let runs = |count| {
        eventually("the runs are done", || {
            college.count("attendrix.summary_events WHERE outcome = 'success'") == count
        });
    };
    college.ask_for("2025-Q1");
    runs(2);

    college.sql("DELETE FROM absences");
    college.ask_for(QUARTER);
    college.ask_for("2025-Q1");
    runs(4);
    college.prefer(college.ravi, "quiet_hours_enabled = false");
    college.sql(
        "UPDATE attendrix.notification_log SET due_at = now() WHERE outcome = 'held';
         SELECT attendrix.resume('notification_queue')",
    );
    college.wait_until_idle();

    let about = |reader, quarter: &str| {
        let mut pushes = college.pushes(reader);
        pushes.retain(|push| push.data["id"] == quarter);
        assert_eq!(pushes.len(), 1);
        pushes[0].body.clone()
    };
    assert!(about(college.ravi, QUARTER).ends_with("3 of 3 classes (100.0%)."));
    assert!(about(college.asha, "2025-Q1").ends_with("2 of 2 classes (100.0%)."));
}

#[test]
fn a_link_with_a_trailing_slash_opens_its_report() {
    let college = College::new();
    college.summarise(QUARTER);
    let link = url::Url::parse(&format!("{}/", college.pushed_link(college.asha))).or_fail();
    let page = college.get(link.as_str()).into_body();
    let download = page.split_once("href=\"").unwrap().1.split_once('"').unwrap().0;
    let download = link.join(&download.replace("&#x2f;", "/")).or_fail();
    assert!(college.get(download.as_str()).body().contains("Asha Nair,"), "{download}");
    let cut_short = college.get(&format!("{}/reports/", college.gateway.url()));
    assert!(cut_short.body().contains("is not whole"));
}

#[test]
fn a_dump_holds_no_link_and_those_given_out_work_after_a_restore() {
    let college = College::new();
    let server = MailServer::open_for(&college);
    // Ravi's push waits in a frozen call, and the others are in the log.
    let outage = attendrix_standins::OneSignal::error(503, "Service temporarily unavailable");
    college.standins.inject(attendrix_standins::Fault::onesignal(outage).recipient(college.ravi));
    college.ask_for(QUARTER);
    eventually("the others are told", || {
        server.mails().len() + college.pushes(college.asha).len() == 2
            && college.count("attendrix_impl.push_call") > 0
    });
    let stop = server.mails()[0]["headers"]["list-unsubscribe"].as_str().unwrap().to_owned();
    let ashas = college.pushed_link(college.asha);
    let links = [ashas.clone(), link(&college, college.ravi), stop.trim_matches(['<', '>']).into()];

    let dump = command::output(&mut college.server.pg_dump()).or_fail();
    for link in &links {
        assert!(!dump.contains(link.rsplit('/').next().unwrap()), "{link} is in the dump");
    }
    let id: String = college.value("SELECT min(link_id) FROM attendrix_impl.report");
    assert!(dump.contains(&id));
    assert_dead(&college, &format!("{}/reports/{id}", college.gateway.url()));

    // This is all that a restore lacks.
    college.sql("DELETE FROM attendrix_impl.link_secret");
    college.standins.clear_faults();
    college.wait_until_idle();
    for link in
        [&links[..], &[college.pushed_link(college.ravi), link(&college, college.asha)]].concat()
    {
        assert_eq!(college.get(&link).status(), 200);
    }
    college.sql(&format!("SELECT attendrix.revoke_report_links('{}')", college.asha));
    assert_dead(&college, &ashas);
}
