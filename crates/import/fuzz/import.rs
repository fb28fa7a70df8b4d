//! Any text as each kind of file, and as a cell of each column, over the example's college. What
//! is accepted must change nothing when it is imported again.

#![no_main]

use std::sync::LazyLock;

use attendrix_import::{College, File, Kind, Request, plan};
use attendrix_rules::{Instant, zone};

const EXAMPLES: [&str; 5] = [
    include_str!("../../../example/college/timetable.csv"),
    include_str!("../../../example/college/people.csv"),
    include_str!("../../../example/college/enrolments.csv"),
    include_str!("../../../example/college/holidays.csv"),
    include_str!("../../../example/college/periods.csv"),
];

/// Short text stands for the `@` in one of these.
const FRAMES: [(Kind, &str); 10] = [
    (Kind::Timetable, "Course,Day,Time,Weeks\nA,Mon,9-10,\"@\""),
    (Kind::Timetable, "Course,Day,Time,Duration,Weeks\nA,Mon,\"@\",50,1"),
    (Kind::Timetable, "Course,Day,Start,Duration,Weeks\nA,Mon,9:00,\"@\",1"),
    (Kind::Timetable, "Course,Day,Time,Weeks\nA,\"@\",9-10,1"),
    (Kind::Timetable, "Course,Date,Time\nA,\"@\",9-10"),
    (Kind::Timetable, "Course,Start,End\nA,\"@\",\"@\""),
    (Kind::Timetable, "Course,Day,Period,Weeks\nA,Mon,\"@\",1"),
    (Kind::Timetable, "Course,Day,Time,Weeks,Group,Teacher\nA,Mon,9-10,1,\"@\",\"@\""),
    (Kind::Timetable, "Course,@\nA,Mon,9-10,1"),
    (
        Kind::Timetable,
        "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:A\nDTSTART:20400109T090000\nDURATION:PT1H\n@\n\
         END:VEVENT\nEND:VCALENDAR",
    ),
];

static NOW: LazyLock<Instant> = LazyLock::new(|| "2040-01-01T00:00:00Z".parse().unwrap());
static COLLEGE: LazyLock<College> = LazyLock::new(|| {
    let files = Kind::ALL.into_iter().zip(EXAMPLES.map(Vec::from)).collect();
    plan(&request(files), &College::default(), *NOW).unwrap().college
});

fn request(files: Vec<(Kind, Vec<u8>)>) -> Request {
    let file = |(kind, bytes)| File { kind, name: "file".into(), part: None, bytes };
    Request {
        files: files.into_iter().map(file).collect(),
        term: "2040-01-09..2040-03-02".parse().ok(),
        zone: zone::parse("Europe/London").ok(),
        force: true,
        ..Request::default()
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let framed = FRAMES.iter().filter(|_| bytes.len() <= 100);
    let framed = framed.map(|(kind, frame)| (*kind, frame.replace('@', &text).into_bytes()));
    for file in Kind::ALL.map(|kind| (kind, bytes.to_vec())).into_iter().chain(framed) {
        let request = request(vec![file]);
        if let Ok(first) = plan(&request, &COLLEGE, *NOW) {
            let again = plan(&request, &first.college, *NOW).unwrap().report;
            assert_eq!((again.counts, again.edits), Default::default());
        }
    }
});
