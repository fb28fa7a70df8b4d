//! Each kind of file, as CSV and as XLSX, in the forms that people save and type. None may change
//! what the clean files stored.

use attendrix_import::Kind::{self, *};
use chrono::{NaiveDate, NaiveTime};

use crate::support::{Office, WEEK, cells, request, workbook};

type Rows = Vec<Vec<String>>;

const SHEETS: [(Kind, &str); 7] = [
    (Timetable, WEEK),
    (
        Timetable,
        "Course,Group,Date,Start,End,Room,Note
MA1,A,2027-01-14,09:00,10:00,Salle Émile Zéphyr,\"Bring a pen, and paper\"
MA1,B,2027-02-03,13:30,15:00,101,
BO2,A,2027-03-29,11:15,12:45,Lab,",
    ),
    (
        Timetable,
        "Course,Group,Day,Period,Room\nMA1,A,Mon,1-2,Hall\nBO2,B,Fri,3,Lab\nMA1,B,Tue,2,Hall",
    ),
    (
        People,
        "Id,Name,Email,Role,Groups
007,Zoé Lefèvre-Hébert,zoe@example.edu,student,\"A, B\"
008,Ben Okoro,ben@example.edu,student,B
T1,Eva Ruiz,eva@example.edu,teacher,",
    ),
    (Enrolments, "Id,Course,Group\n007,MA1,A\n007,BO2,A\n008,MA1,B\n008,BO2,"),
    (Holidays, "Name,From,To\nFête de l'été,2027-02-15,2027-02-19\nOpen day,2027-03-02,"),
    (Periods, "Period,Start,End\n1,09:00,09:50\n2,10:00,10:50\n3,13:30,14:20"),
];

fn each_cell(rows: &Rows, change: impl Fn(&str) -> Option<String>) -> Rows {
    let cell = |text: &String| change(text).unwrap_or_else(|| text.clone());
    rows.iter().map(|row| row.iter().map(cell).collect()).collect()
}

fn each_row(rows: &Rows, change: impl Fn(usize, &mut Vec<String>)) -> Rows {
    let mut rows = rows.clone();
    rows.iter_mut().enumerate().for_each(|(at, row)| change(at, row));
    rows
}

fn typings(rows: &Rows) -> Vec<(String, Rows)> {
    let line = |text: &str| vec![text.split('|').map(str::to_owned).collect::<Vec<_>>()];
    let heading = |change: fn(&str) -> String| {
        each_row(rows, |at, row| row.iter_mut().filter(|_| at == 0).for_each(|h| *h = change(h)))
    };
    let (top, rest) = rows.split_at(2);
    let mut forms: Vec<(String, Rows)> = [
        ("clean", rows.clone()),
        ("capital headings", heading(str::to_uppercase)),
        ("decorated headings", heading(|name| format!("{}: (required)", name.to_lowercase()))),
        ("spaces", each_cell(rows, |text| Some(format!(" {text}\u{a0}")))),
        ("titles", [line("Example College"), line(""), line("Date|2 Jan"), rows.clone()].concat()),
        ("empty rows", [top, &line(""), &line(" | "), rest, &line("||")].concat()),
        ("repeated headings", [top, &rows[..1], rest].concat()),
        ("a footer", [rows.clone(), line("Printed on Friday")].concat()),
        ("a total", [rows.clone(), line("Total:|40")].concat()),
        (
            "one name in capitals",
            each_row(rows, |at, row| {
                row.iter_mut()
                    .filter(|c| at == 1 && *c == "Algebra")
                    .for_each(|c| c.make_ascii_uppercase())
            }),
        ),
        ("columns reversed", each_row(rows, |_, row| row.reverse())),
        ("rows reversed", rows[..1].iter().chain(rows[1..].iter().rev()).cloned().collect()),
        ("an empty first column", each_row(rows, |_, row| row.insert(0, String::new()))),
        ("an empty last column", each_row(rows, |_, row| row.push(String::new()))),
        ("another column", each_row(rows, |at, row| row.push(format!("Campus{at}")))),
        ("dashes for nothing", each_cell(rows, |text| text.is_empty().then(|| "-".into()))),
        ("combining accents", each_cell(rows, |text| Some(text.replace('é', "e\u{301}")))),
        ("en dashes", each_cell(rows, |text| (text.len() == 3).then(|| text.replace('-', " – ")))),
        (
            "small letters",
            each_cell(rows, |t| (t.len() <= 3 && t != "Lab").then(|| t.to_lowercase())),
        ),
        ("capital addresses", each_cell(rows, |t| t.contains('@').then(|| t.to_uppercase()))),
    ]
    .map(|(name, rows)| (name.to_owned(), rows))
    .into();
    let dates = "%d/%m/%Y|%-m/%-d/%Y|%d.%m.%Y|%Y/%m/%d|%-d %b %Y|%B %-d, %Y|%d-%b-%y|%d/%m/%y|\
        %A, %-d %B %Y|%Y%m%d|%F 00:00:00|%-d %b";
    for format in dates.split('|') {
        let spelt = |text: &str| Some(text.parse::<NaiveDate>().ok()?.format(format).to_string());
        forms.push((format.to_owned(), each_cell(rows, spelt)));
    }
    let time = |text: &str| NaiveTime::parse_from_str(text, "%R").ok();
    for format in "%-H:%M|%T|%-I:%M %p|%-I:%M%P|%I:%M:%S %p|%H.%M|%Hh%M|%H%M|%-I:%M".split('|') {
        let spelt = |text: &str| Some(time(text)?.format(format).to_string());
        forms.push((format.to_owned(), each_cell(rows, spelt)));
    }
    let serial = |text: &str| {
        let days = text.parse::<NaiveDate>().ok().map(|date| date.to_epoch_days() + 25_569);
        let minutes = time(text).map(|time| (time - NaiveTime::MIN).num_minutes() as f64);
        days.map(f64::from).or(minutes.map(|minutes| minutes / 1440.0)).map(|n| n.to_string())
    };
    forms.push(("serial numbers".into(), each_cell(rows, serial)));
    forms
}

fn savings(rows: &Rows) -> Vec<(&'static str, Vec<u8>)> {
    let text = |separator: &str, end: &str, quotes_all: bool| {
        let cell =
            |text: &String| match quotes_all || text.contains(separator.trim_end_matches(' ')) {
                true => format!("\"{text}\""),
                false => text.clone(),
            };
        let line = |row: &Vec<String>| row.iter().map(cell).collect::<Vec<_>>().join(separator);
        rows.iter().map(line).collect::<Vec<_>>().join(end)
    };
    let usual = text(",", "\r\n", false);
    let wide = format!("\u{feff}{}", text("\t", "\r\n", false));
    let mut forms = vec![
        ("commas", usual.clone().into()),
        ("a byte order mark", format!("\u{feff}{usual}\r\n").into()),
        ("semicolons", text(";", "\n", false).into()),
        ("a line that names the separator", format!("sep=;\n{}", text(";", "\n", false)).into()),
        ("bars and old line ends", text("|", "\r", false).into()),
        ("quotes after spaces", text(", ", "\n", true).into()),
        ("UTF-16 with tabs", wide.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("XLSX", workbook(&[("Sheet1", rows)])),
    ];
    let (narrow, _, has_lost) = encoding_rs::WINDOWS_1252.encode(&usual);
    forms.extend((!has_lost).then(|| ("Windows-1252", narrow.to_vec())));
    forms
}

#[test]
fn every_form_of_every_file_gives_the_same_college() {
    let (mut faults, mut tried) = (Vec::new(), 0);
    for (kind, clean) in SHEETS {
        let others = SHEETS.into_iter().filter(|(other, _)| *other != kind);
        let mut office = Office::with(&[&[(kind, clean)], &Vec::from_iter(others)[..]].concat());
        let stored = office.college.clone();
        assert!(stored.classes.len() > 2 && stored.seats.len() > 3 && stored.holidays.len() == 2);
        let rows = cells(clean);
        for (typed, rows) in typings(&rows).into_iter().filter(|(n, r)| n == "clean" || *r != rows)
        {
            for (saved, bytes) in savings(&rows) {
                office.college = stored.clone();
                let result = office.send(&request(&[(kind, bytes)]));
                office.college.memory = stored.memory.clone();
                match result {
                    Ok(_) if office.college == stored => tried += 1,
                    Ok(report) => {
                        faults.push(format!("{kind}, {typed}, {saved}: {:?}", report.counts))
                    }
                    Err(why) => {
                        faults.push(format!("{kind}, {typed}, {saved}: {}", why.problems[0]))
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{} differ:\n{}", faults.len(), faults.join("\n"));
    assert!(tried > 1400, "{tried}");
}
