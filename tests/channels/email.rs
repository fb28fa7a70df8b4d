//! News by e-mail, as a mail server that is not ours reads it.

use attendrix_sandbox::Gateway;
use attendrix_tests::{BATCH, MailServer, OrFail, SEMESTER, World, eventually, request};
use serde_json::json;

use crate::support::{Reaching, world};

fn mailing(channels: &str) -> (World, MailServer) {
    let world = world(channels);
    let server = MailServer::open_for(&world);
    world.terminate_worker("notify");
    (world, server)
}

#[test]
fn a_digest_lists_every_change_as_text_and_as_html() {
    let (world, server) = mailing("email");
    let courses: Vec<_> =
        (1..=12).map(|n| world.add_course(&format!("<b>Course {n}</b> & Co"))).collect();
    let asha = world.add_student("Asha Nair", &courses.iter().collect::<Vec<_>>());
    world.prefer(asha, "timezone = 'Europe/London', time_format = '24h'");
    world.let_it_be_published();
    world.sql(&format!(
        "INSERT INTO classes (batch_id, semester_id, course_id, venue, scheduled_start, scheduled_end)
         SELECT '{BATCH}', '{SEMESTER}', course_id, 'Room 1', starts, starts + '1 hour'
         FROM batch_courses, LATERAL (SELECT (current_date + substr(course_code, 3)::int + 1 + time '09:00') AT TIME ZONE 'Europe/London') at (starts)"
    ));
    world.let_it_be_published();
    world.sql("UPDATE classes SET is_cancelled = course_id < 'T105', venue = CASE WHEN course_id < 'T105' THEN venue ELSE 'Room 2' END");
    world.wait_until_idle();

    let [mail] = &server.mails()[..] else { panic!("{:?}", server.mails()) };
    let [text, html] = ["text", "html"].map(|part| mail[part].as_str().unwrap().replace('\r', ""));
    assert_eq!((&mail["defects"], &mail["file"]), (&json!([]), &json!(null)));
    assert!(
        text.starts_with(&world.inbox(asha)[0])
            && text.contains("The 12 changes in full")
            && text.contains("those of Europe/London"),
        "{text}"
    );
    for n in 1..=12 {
        let day: String =
            world.value(&format!("SELECT to_char(current_date + {n} + 1, 'Dy FMDD Mon')"));
        let verb = if n < 5 { "Cancelled" } else { "Moved" };
        let (_, entry) =
            text.split_once(&format!("{verb}: <b>Course {n}</b> & Co\n")).expect(&text);
        let entry = entry.split("\n\n").next().unwrap();
        assert!(entry.contains(&day) && entry.contains("09:00 to 10:00, Room 1"), "{entry}");
        assert_eq!(entry.contains("Room 2"), n >= 5, "{entry}");
        assert!(html.contains(&format!("<bdi>&lt;b&gt;Course {n}&lt;")), "{html}");
    }
    assert!(!html.contains("<b>Course"));
    assert_eq!(world.count("attendrix.email_log"), 0);
}

#[test]
fn one_click_unsubscribes_from_news_alone_and_can_be_undone() {
    let (world, server) = mailing("email, webhook");
    let gateway = Gateway::start(&world.server, &[]).or_fail();
    world.set("attendrix.public_url", gateway.url());
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    let address = format!("{asha}@example.edu");
    let mails_after = |text| {
        world.tell(&[asha, ravi], text);
        world.wait_until_idle();
        server.mails_to(&address).len()
    };
    assert_eq!(mails_after("One"), 1);
    let mail = &server.mails_to(&address)[0];
    assert_eq!(mail["headers"]["list-unsubscribe-post"], "List-Unsubscribe=One-Click");
    let link = mail["headers"]["list-unsubscribe"].as_str().unwrap().trim_matches(['<', '>']);
    assert!(mail["text"].as_str().unwrap().contains(link));

    assert!(request("GET", link, "").body().contains("You get news by e-mail"));
    assert_eq!(mails_after("Two"), 2);
    assert!(request("POST", link, "List-Unsubscribe=One-Click").body().contains("name=\"undo\""));
    assert!(request("GET", link, "").body().contains("You are unsubscribed"));
    assert_eq!(mails_after("Three"), 2);
    assert_eq!((world.heard(asha), server.mails().len()), (vec!["webhook: Three".into()], 5));
    assert_eq!(world.count("attendrix_impl.email_choice"), 0);
    assert_eq!(request("POST", &format!("{link}0"), "").status(), 404);
    assert_eq!(request("POST", &link.replace("/news/", "/"), "").status(), 404);
    // The link outlasts the pruning of unused ones.
    world.sql("SELECT attendrix.prune(now() + interval '10 years')");
    assert_eq!(request("POST", link, "undo=").status(), 200);
    assert_eq!(mails_after("Four"), 3);
}

#[test]
fn an_address_that_is_none_or_is_refused_passes_the_push_on() {
    let (world, server) = mailing("email, webhook");
    let students = world.add_students(4, &[]);
    for (student, address) in
        students.iter().zip([" ", "not an address", "gone@example.edu", " Good@Example.edu "])
    {
        world.rows("UPDATE users SET email = $2 WHERE id = $1", &[student, &address]);
    }
    server.script(&json!({"gone@example.edu": "RCPT 550 5.1.1 No such user"}));
    world.sql("UPDATE attendrix.notification_templates SET title = '{{ text }}'");
    world.tell(&students, "Hi\nBcc: other@example.edu");
    world.wait_until_idle();
    assert!(students[..3].iter().all(|student| world.heard(*student).len() == 1));
    let [mail] = &server.mails()[..] else { panic!("{:?}", server.mails()) };
    assert_eq!(
        (&mail["headers"]["subject"], &mail["headers"]["bcc"]),
        (&json!("Hi Bcc: other@example.edu"), &json!(null))
    );
    assert_eq!(world.count("attendrix.dead_letters"), 0);
}

#[test]
fn mail_that_waits_for_its_turn_is_in_the_inbox_and_urgent_mail_goes_first() {
    let world = world("email");
    world.set("attendrix.email_rate", "1");
    world.terminate_worker("notify");
    let students = world.add_students(6, &[]);
    world.tell(&students, "Bulk");
    eventually("all inboxes have it", || students.iter().all(|one| world.inbox(*one) == ["Bulk"]));
    eventually("the first has left", || world.standins.mails().len() == 1);
    world.notify(&students[..1], "alarm", json!({"text": "Urgent"}), "a");
    world.wait_for_fate(students[0], "a", "sending by email");
    world.set("attendrix.email_rate", "600");
    world.wait_until_idle();
    let subjects: Vec<_> = world.standins.mails().into_iter().map(|mail| mail.subject).collect();
    assert_eq!(subjects, ["News", "Alarm", "News", "News", "News", "News", "News"]);
}

#[test]
fn a_students_choice_in_an_open_transaction_holds_up_only_their_own_mail() {
    let world = world("email");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    let mut app = world.new_session();
    app.batch_execute(&format!("BEGIN; SELECT attendrix.set_news_email('{asha}', true)")).or_fail();
    world.tell(&[asha], "Hello");
    world.wait_for_fate(asha, "Hello", "it will be tried again");
    world.tell(&[ravi], "Hello");
    world.wait_for_fate(ravi, "Hello", "accepted");
    app.batch_execute("COMMIT").or_fail();
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["email: Hello"]);
}

#[test]
fn mail_waits_while_the_app_shows_no_address_at_all() {
    let world = world("email");
    let [asha, ravi] = world.add_students(2, &[])[..] else { panic!() };
    world.sql(&format!(
        "SELECT attendrix.set_news_email('{ravi}', false); ALTER TABLE users RENAME email TO mail"
    ));
    world.setup();
    world.tell(&[asha, ravi], "Hello");
    world.wait_for_fate(
        ravi,
        "Hello",
        "no_device: no subscribed device, and unsubscribed from e-mail",
    );
    assert!(world.fate(asha, "Hello").starts_with("sending by email"));
    assert!(world.finding("e-mail addresses").starts_with("error"));
    world.sql("ALTER TABLE users RENAME mail TO email");
    world.setup();
    world.wait_until_idle();
    assert_eq!(world.heard(asha), ["email: Hello"]);
}
