//! Files past the limits are refused, and no small file makes the reader hold much.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{Cursor, Write};

use attendrix_import::Kind::{self, *};
use attendrix_import::limits;
use zip::write::SimpleFileOptions;

use crate::support::*;

thread_local! {
    /// The bytes that this thread holds, and the most that it has.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

fn count(bytes: isize) {
    let (now, most) = HELD.get();
    HELD.set((now + bytes, most.max(now + bytes)));
}

#[expect(unsafe_code, reason = "an allocator has no safe interface")]
// SAFETY: it only passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size().cast_signed());
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[track_caller]
fn assert_refused(files: &[(Kind, Vec<u8>)], says: &str) {
    HELD.set((0, 0));
    let refusal = Office::new().send(&request(files)).expect_err("it was accepted").to_string();
    assert_says(&refusal, &[says]);
    assert!(HELD.get().1 < 500 << 20, "{says}: it held {} MB", HELD.get().1 >> 20);
}

/// An archive of parts, each of pieces that are repeated.
fn archive(parts: &[(&str, &[(&str, usize)])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, pieces) in parts {
        zip.start_file(*name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        for (piece, times) in *pieces {
            (0..*times).for_each(|_| zip.write_all(piece.as_bytes()).unwrap());
        }
    }
    zip.finish().unwrap().into_inner()
}

fn xlsx(strings: &[(&str, usize)], rows: &[(&str, usize)]) -> Vec<u8> {
    let kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |what: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="a" Type="{kind}/{what}" Target="{target}"/></Relationships>"#
        )
    };
    let book = format!(
        r#"<workbook xmlns:r="{kind}"><sheets><sheet name="S" r:id="a"/></sheets></workbook>"#
    );
    archive(&[
        ("_rels/.rels", &[(&link("officeDocument", "xl/workbook.xml"), 1)]),
        ("xl/workbook.xml", &[(&book, 1)]),
        ("xl/_rels/workbook.xml.rels", &[(&link("worksheet", "worksheets/s.xml"), 1)]),
        ("xl/sharedStrings.xml", strings),
        (
            "xl/worksheets/s.xml",
            &[&[("<worksheet><sheetData>", 1)], rows, &[("</sheetData></worksheet>", 1)]].concat(),
        ),
    ])
}

#[test]
fn too_many_bytes_rows_or_columns() {
    assert_refused(&[(Timetable, vec![b'a'; limits::FILE_BYTES + 1])], "over 50 MB");
    assert_refused(&[(Timetable, "a,b\n".repeat(limits::ROWS + 1).into())], "over 1000000 rows");
    assert_refused(&[(Timetable, "a,".repeat(20_000_000).into())], "over 1 MB");
    assert_refused(&[(Timetable, "a,".repeat(257).into())], "over 256 columns");
}

#[test]
fn a_workbook_that_unpacks_or_repeats_to_too_much() {
    let (spaces, text) =
        (" ".repeat(1 << 20), format!("<sst><si><t>{}</t></si></sst>", "a".repeat(30_000)));
    let none = [("<sst></sst>", 1)];
    assert_refused(&[(Timetable, xlsx(&none, &[(&spaces, 251)]))], "unpacks to over 250 MB");
    let shown = r#"<row><c t="s"><v>0</v></c></row>"#;
    assert_refused(&[(Timetable, xlsx(&[(&text, 1)], &[(shown, 100_000)]))], "100 MB of text");
    let corners = r#"<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>"#;
    assert_refused(&[(Timetable, xlsx(&none, &[(corners, 1)]))], "over 256 columns");
    let claim = [(r#"<sst uniqueCount="4000000000"></sst>"#, 1)];
    assert_refused(&[(Timetable, xlsx(&claim, &[]))], "no rows");
    let empties = "<si><t/></si>".repeat(10_000);
    assert_refused(
        &[(Timetable, xlsx(&[("<sst>", 1), (&empties, 1500), ("</sst>", 1)], &[]))],
        "the limit",
    );

    let ods = |rows: usize, text: &str| {
        let content = format!(
            r#"<table:table><table:table-row table:number-rows-repeated="{rows}"><table:table-cell
               office:value-type="string" table:number-columns-repeated="90"><text:p>{text}</text:p>
               </table:table-cell></table:table-row></table:table>"#
        );
        [(Timetable, archive(&[("content.xml", &[(&content, 1)])]))]
    };
    assert_refused(&ods(1_000_000, "a"), "over 3000000 cells");
    assert_refused(&ods(30_000, &"a".repeat(1000)), "100 MB of text");
}

#[test]
fn too_many_classes_seats_or_occurrences() {
    let lines = |count, line: fn(usize) -> String| String::from_iter((0..count).map(line));
    let sheet = |count| {
        format!("Course,Group,Day,Time\n{}", lines(count, |n| format!("C{n},A,Mon-Fri,9-10\n")))
    };
    assert_refused(&[(Timetable, sheet(9000).into())], "over 500000 classes");
    let people = format!("Id,Name,Email,Groups\n{}", lines(2100, |n| format!("{n},N,,A\n")));
    assert_refused(
        &[(Timetable, sheet(1000).into()), (People, people.into())],
        "over 2000000 seats",
    );
    let event = "BEGIN:VEVENT\nSUMMARY:A\nDTSTART:16010101T090000\nDURATION:PT1H\nRRULE:FREQ=DAILY\nEND:VEVENT\n";
    let calendar =
        |body: String| [(Timetable, format!("BEGIN:VCALENDAR\n{body}END:VCALENDAR").into())];
    assert_refused(&calendar(event.repeat(100)), "over 2000000 occurrences");
    assert_refused(&calendar("BEGIN:VEVENT\n".repeat(1_000_000)), "cut short");
}

#[test]
fn no_damage_to_a_file_gives_a_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut accepted, mut refused) = (0, 0);
    for sample in [WEEK.into(), workbook(&[("S", &cells(WEEK))])] {
        for _ in 0..1000 {
            let mut bytes: Vec<u8> = sample.clone();
            for _ in 0..rng.usize(1..4) {
                let (at, from) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
                bytes[at] = if rng.bool() { bytes[from] } else { rng.u8(..) };
            }
            let result = Office::new().send(&request(&[(Timetable, bytes)]));
            *(if result.is_ok() { &mut accepted } else { &mut refused }) += 1;
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}
