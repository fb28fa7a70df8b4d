//! The other commands, and the ways to reach a file and a server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use attendrix_sandbox::Gateway;
use attendrix_tests::{OrFail, World, request};

use crate::support::*;

#[test]
fn the_templates_import_as_they_are_and_write_over_nothing() {
    let office = Office::on(World::builder());
    assert_says(&office.refusal("template"), "exists");
    office.run("template new");
    let totals = |path: fn(&str) -> String| {
        let kinds = ["timetable", "people", "enrolments", "holidays", "periods"];
        let files = kinds.map(|kind| format!("--{kind} new/{}", path(kind))).join(" ");
        let report = office.report(&format!(
            "import {files} --term 2040-01-09..2040-03-30 --time-zone UTC --dry-run"
        ));
        for list in ["clashes", "courses_without_students", "students_without_classes"] {
            assert_eq!(report[list], serde_json::json!([]));
        }
        report["totals"].clone()
    };
    let of_workbook = totals(|_| "college.xlsx".into());
    assert_eq!((&of_workbook["classes"], &of_workbook["seats"]), (&59.into(), &10.into()));
    assert_eq!(totals(|kind| format!("{kind}.csv")), of_workbook);
}

#[test]
fn doctor_prints_the_checks_and_fails_on_an_error() {
    let office = Office::on(World::builder());
    assert_says(&office.refusal("doctor"), "the first import");
    office.run(FIRST);
    office.wait_for_worker("notify");
    office.wait_until_idle();
    assert_says(&office.run("doctor"), "ok      dead letters: none");
    assert_eq!(
        office.report("doctor").as_array().unwrap().len() as i64,
        office.count("attendrix.doctor()")
    );
    office.sql(
        "ALTER TABLE attendrix_timetable.classes DISABLE TRIGGER USER; SELECT attendrix.detach()",
    );
    assert_says(&office.refusal("doctor"), "found an error");
}

#[test]
fn each_person_is_given_one_feed_of_their_own() {
    let office = Office::imported();
    office.edit("people.csv", "Akhil Example", "=Akhil()");
    office.run(FIRST);
    assert_says(&office.refusal("feeds"), "--public-url");
    let gateway = Gateway::start(&office.server, &[]).or_fail();
    let feeds = |more: &str| office.run(&format!("feeds --public-url {}/ {more}", gateway.url()));
    let address =
        |sheet: &str| sheet.lines().nth(1).unwrap().rsplit(',').next().unwrap().to_owned();
    let first = feeds("");
    assert_says(&first, "0103,'=Akhil(),akhil@example.edu,http");
    assert_eq!((first.lines().count(), feeds("").lines().count()), (7, 1));
    assert_eq!(request("GET", &address(&first), "").body().matches("BEGIN:VEVENT").count(), 44 + 2);

    let renewed = address(&feeds("--renew Aarav@example.edu"));
    let statuses = [address(&first), renewed].map(|url| request("GET", &url, "").status());
    assert_eq!(statuses, [404, 200]);
}

/// Gives one reply to each request, in order.
fn serve(replies: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").or_fail();
    let url = format!("http://{}", listener.local_addr().or_fail());
    thread::spawn(move || {
        for (reply, stream) in replies.iter().zip(listener.incoming()) {
            let mut stream = stream.or_fail();
            BufReader::new(&stream).lines().find(|line| line.as_ref().is_ok_and(String::is_empty));
            write!(stream, "HTTP/1.1 {reply}").or_fail();
        }
    });
    url
}

#[test]
fn a_calendars_address_is_followed_and_never_shown_or_stored() {
    let calendar = "BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nSUMMARY:Art\r\nDTSTART:20400109T090000\r\n\
        DURATION:PT1H\r\nRRULE:FREQ=WEEKLY;COUNT=3\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n";
    let reply = |head: &str, length: usize, body: &str| {
        format!("{head}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
    };
    let url = serve(vec![
        reply("302 Found\r\nLocation: /elsewhere", 0, ""),
        reply("200 OK", calendar.len(), calendar),
        reply("503 Busy", 0, ""),
        reply("200 OK", calendar.len(), &calendar[..60]),
    ]);
    let office = Office::on(World::builder());
    let import = format!("import --timetable {url}/s3cret.ics --time-zone UTC");
    let said = [office.run(&import), office.refusal(&import), office.refusal(&import)];
    assert_says(&said[0], "3 classes");
    assert_says(&said[1], "answered 503");
    assert_says(&said[2], "cannot be read");
    let stored: String = office.value("SELECT memory::text FROM attendrix_timetable.college");
    assert!(!(said.concat() + &stored).contains("s3cret"));
}

#[test]
fn errors_are_json_too_and_never_show_a_password() {
    let office = Office::on(World::builder());
    office.edit("timetable.csv", "Tuesday", "Tusday");
    let output = office.command(&format!("{FIRST} --json")).output().or_fail();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).or_fail();
    let error = &json["errors"][0];
    assert_eq!(
        (&json["ok"], &error["row"], &error["value"]),
        (&false.into(), &5.into(), &"Tusday".into())
    );
    for url in ["postgres://me:s3cret@[::1", "postgres://me:s3cret%zz@127.0.0.1/app"] {
        let said = office.refusal(&format!("doctor --database-url {url}"));
        assert!(said.contains("cannot connect") && !said.contains("s3cret"), "{said}");
    }
}
