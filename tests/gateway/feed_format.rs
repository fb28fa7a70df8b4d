//! The feed's bytes: folding, escapes and stamps, whatever the text.

use attendrix_tests::{OrFail, SEMESTER};
use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};

use crate::support::{FEED, Site, get, node};

/// Asha's feed, which holds a task for each text, as its title, its room and its description.
fn feed_of(site: &Site, texts: &[String]) -> String {
    let (asha, algebra) = site.asha(0);
    site.rows(
        &format!(
            "INSERT INTO tasks (title, venue, description, task_type, course_code, semester_id, due_date)
             SELECT text, text, text, 'assignment', $2, '{SEMESTER}', now() + n * interval '1 hour'
             FROM unnest($1::text[]) WITH ORDINALITY AS given (text, n)"
        ),
        &[&texts, &algebra.code],
    );
    site.let_it_be_published();
    site.invoke(asha, FEED, Value::Null).text_of("url")
}

fn read_whole(url: &str) -> Vec<Value> {
    serde_json::from_value(node("read_components.cjs", &[url])).or_fail()
}

#[track_caller]
fn assert_well_folded(body: &str) {
    for line in body.strip_suffix("\r\n").expect("the last line is ended").split("\r\n") {
        assert!((2..=75).contains(&line.len()), "{} octets: {line:?}", line.len());
        assert!(!line.contains(|c: char| c.is_ascii_control() && c != '\t'), "{line:?}");
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        assert!(backslashes % 2 == 0, "an escape is parted: {line:?}");
    }
}

/// ical.js must find in the feed what the database put into it.
#[track_caller]
fn assert_reads_back(texts: &[String]) {
    let site = Site::new();
    let url = feed_of(&site, texts);
    assert_well_folded(&get(&url).body);

    let secret = url.rsplit('/').next().unwrap().trim_end_matches(".ics");
    let given: Value = site.value_with("SELECT attendrix.calendar_feed($1)", &[&secret]);
    let (given, read) = (given.as_array().unwrap(), read_whole(&url));
    assert_eq!((given.len(), read.len()), (texts.len(), texts.len()));
    for (given, read) in given.iter().zip(read) {
        for (field, property) in
            [("title", "summary"), ("location", "location"), ("description", "description")]
        {
            let text = given[field].as_str().unwrap_or_default().replace("\r\n", "\n");
            let unwritable = |c: char| c.is_ascii_control() && !matches!(c, '\n' | '\t');
            let text = text.replace('\r', "\n").replace(unwritable, "");
            assert_eq!(read[property].as_str().unwrap_or_default(), text);
        }
        let revised_at: DateTime<Utc> = given["revised_at"].as_str().unwrap().parse().or_fail();
        let stamp = json!(revised_at.to_rfc3339_opts(SecondsFormat::Secs, true));
        assert_eq!(
            [&read["dtstamp"], &read["last-modified"], &read["sequence"]],
            [&stamp, &stamp, &given["revision"]]
        );
    }
}

#[test]
fn runs_of_spaces_fold() {
    let mut texts = vec![format!("xx{}{}", "\u{a0}".repeat(73), "y".repeat(100))];
    for space in [" ", "\t", "\u{a0}", "\u{2003}", "\u{3000}", "\n"] {
        texts.extend([150, 20_000].map(|run| format!("a{}z", space.repeat(run))));
    }
    assert_reads_back(&texts);
}

#[test]
fn an_escape_or_a_wide_character_stays_whole_wherever_the_fold_falls() {
    let mut texts = Vec::new();
    for length in 55..=150 {
        texts.extend(["\nz", "\\,;", "📐"].map(|end| "x".repeat(length) + end));
    }
    assert_reads_back(&texts);
}

#[test]
fn arbitrary_unicode_reads_back() {
    const PIECES: [&str; 16] = [
        "\r",
        "\n",
        "\r\n ",
        "\\",
        "\\n",
        ",",
        ";",
        ":",
        "\"",
        " ",
        "\t",
        "\u{a0}",
        "\u{2028}",
        "\u{feff}",
        "\nEND:VEVENT\n",
        "e\u{301}",
    ];
    let mut random = fastrand::Rng::with_seed(5545);
    let mut text = || {
        let mut text = String::new();
        for _ in 0..random.usize(1..60) {
            let piece = match random.u8(..4) {
                0 => random.choice(PIECES).unwrap().to_owned(),
                1 => random.char('\u{1}'..='\u{ff}').to_string(),
                2 => random.char('\u{100}'..='\u{ffff}').to_string(),
                _ => random.char('\u{1}'..=char::MAX).to_string(),
            };
            text += &piece.repeat(if random.u8(..20) == 0 { random.usize(..100) } else { 1 });
        }
        text
    };
    assert_reads_back(&std::iter::repeat_with(&mut text).take(400).collect::<Vec<_>>());
}

#[test]
fn a_feed_with_no_events_still_has_a_component() {
    let site = Site::new();
    let url = feed_of(&site, &[]);
    assert_well_folded(&get(&url).body);
    assert_eq!(read_whole(&url), [json!({"component": "vtimezone", "tzid": "UTC"})]);
}
