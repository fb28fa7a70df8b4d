//! An office that imports files, with no database.

use attendrix_import::{College, File, Kind, Plan, Refusal, Report, Request, plan};
use attendrix_rules::{Instant, zone};
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet};

pub const PEOPLE: &str = "Id,Name,Email,Role,Groups
007,Asha Nair,asha@example.edu,student,A
008,Ben Okoro,ben@example.edu,student,B
009,Chen Wei,chen@example.edu,student,B
010,Dana Levi,dana@example.edu,student,A
T1,Dr Eva Ruiz,eva@example.edu,teacher,
T2,Femi Ade,femi@example.edu,lecturer,
";

pub const WEEK: &str = "Course,Name,Group,Day,Start,End,Weeks,Room,Teacher
MA1,Algebra,\"A, B\",Mon,09:00,10:00,,Hall,Eva Ruiz
MA1,Algebra,A,Wed,14:00,15:00,1-8,007,Eva Ruiz
MA1,Algebra,B,Thu,14:00,15:00,1-8,007,Femi Ade
BO2,Botany,A,Tue,11:00,12:30,odd,Lab,Femi Ade
BO2,Botany,B,Tue,11:00,12:30,even,Lab,Femi Ade
";

pub struct Office {
    pub college: College,
    pub now: Instant,
}

pub fn file(kind: Kind, bytes: impl Into<Vec<u8>>) -> File {
    File { kind, name: format!("{kind}.file"), part: None, bytes: bytes.into() }
}

/// For twelve weeks in London, in the last of which the clocks have changed.
pub fn request<T: AsRef<[u8]>>(files: &[(Kind, T)]) -> Request {
    Request {
        files: files.iter().map(|(kind, text)| file(*kind, text.as_ref())).collect(),
        term: "2027-01-11..2027-04-02".parse().ok(),
        zone: zone::parse("Europe/London").ok(),
        ..Request::default()
    }
}

impl Office {
    pub fn new() -> Self {
        Self { college: College::default(), now: "2027-01-02T12:00:00Z".parse().unwrap() }
    }

    #[track_caller]
    pub fn with(files: &[(Kind, &str)]) -> Self {
        let mut office = Self::new();
        office.import(files);
        office
    }

    #[track_caller]
    pub fn usual() -> Self {
        Self::with(&[(Kind::Timetable, WEEK), (Kind::People, PEOPLE)])
    }

    pub fn send(&mut self, request: &Request) -> Result<Report, Refusal> {
        let Plan { mut college, report } = plan(request, &self.college, self.now)?;
        // As a database keeps it.
        college.memory = serde_json::from_value(serde_json::json!(college.memory)).unwrap();
        college.classes.sort_by_key(|class| class.id);
        college.people.sort_by_key(|person| person.id);
        self.college = college;
        Ok(report)
    }

    #[track_caller]
    pub fn import(&mut self, files: &[(Kind, &str)]) -> Report {
        self.send(&request(files)).unwrap_or_else(|refusal| panic!("{refusal}"))
    }

    #[track_caller]
    pub fn refusal(&mut self, files: &[(Kind, &str)]) -> String {
        self.send(&request(files)).expect_err("it was accepted").to_string()
    }

    /// The classes that are on, as "MA1 A 2027-01-11 09:00-10:00 Hall", in order.
    pub fn classes(&self) -> Vec<String> {
        self.lines(|_| true)
    }

    /// Those of one person, by the extension's rule.
    pub fn classes_of(&self, name: &str) -> Vec<String> {
        let person = self.college.people.iter().find(|person| person.name.contains(name)).unwrap();
        self.lines(|class| {
            let mut seats = self.college.seats.iter().filter(|seat| seat.person_id == person.id);
            class.teacher_id == Some(person.id)
                || seats.any(|seat| {
                    let is_in = |group: &_| *group == seat.lab_group;
                    seat.course_id == class.course_id
                        && class.lab_group.as_ref().map_or(!seat.is_teacher, is_in)
                })
        })
    }

    fn lines(&self, is_wanted: impl Fn(&attendrix_import::Class) -> bool) -> Vec<String> {
        let zone = zone::parse(self.college.memory.zone.as_deref().unwrap()).unwrap();
        let classes = self.college.classes.iter().filter(|c| !c.is_cancelled && is_wanted(c));
        let mut lines: Vec<_> = classes
            .map(|class| {
                let [start, end] = [class.starts_at, class.ends_at].map(|at| zone.local(at));
                let when = format!("{}-{}", start.format("%F %R"), end.format("%R"));
                let parts = [Some(&*class.course_id), class.lab_group.as_deref(), Some(&when)];
                let parts = parts.into_iter().chain([class.room.as_deref()]).flatten();
                (start, parts.collect::<Vec<_>>().join(" "))
            })
            .collect();
        lines.sort();
        lines.into_iter().map(|(_, line)| line).collect()
    }
}

/// The classes of a first import of this timetable alone.
#[track_caller]
pub fn classes(timetable: &str) -> Vec<String> {
    Office::with(&[(Kind::Timetable, timetable)]).classes()
}

#[track_caller]
pub fn refusal(timetable: &str) -> String {
    Office::new().refusal(&[(Kind::Timetable, timetable)])
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no \"{part}\" in:\n{text}"));
}

pub fn cells(csv: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.has_headers(false).flexible(true).from_reader(csv.as_bytes());
    reader.into_records().map(|row| row.unwrap().iter().map(str::to_owned).collect()).collect()
}

/// Types the cells in as Excel would take them: numbers, times, dates, and ranges as dates.
pub fn type_in(sheet: &mut Worksheet, rows: &[Vec<String>]) {
    let [date, time] = ["d-mmm", "h:mm"].map(|format| Format::new().set_num_format(format));
    for (row, cells) in (0..).zip(rows) {
        for (column, text) in (0..).zip(cells) {
            let range = text.split_once('-').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
            let is_iso = text.len() == 10 && text.starts_with("20") && text.contains('-');
            let day = match range {
                Some((day, month)) => ExcelDateTime::from_ymd(2026, month, day).ok(),
                None => is_iso.then(|| ExcelDateTime::parse_from_str(text).unwrap()),
            };
            let clock = text.split_once(':').and_then(|(h, m)| h.parse().ok().zip(m.parse().ok()));
            if let Some(day) = day {
                sheet.write_datetime_with_format(row, column, day, &date).unwrap();
            } else if let Some((hour, minute)) = clock {
                let at = ExcelDateTime::from_hms(hour, minute, 0).unwrap();
                sheet.write_datetime_with_format(row, column, at, &time).unwrap();
            } else if let Ok(number) = text.parse::<f64>() {
                sheet.write_number(row, column, number).unwrap();
            } else {
                sheet.write_string(row, column, text).unwrap();
            }
        }
    }
}

pub fn workbook(sheets: &[(&str, &[Vec<String>])]) -> Vec<u8> {
    let mut book = Workbook::new();
    for (name, rows) in sheets {
        type_in(book.add_worksheet().set_name(*name).unwrap(), rows);
    }
    book.save_to_buffer().unwrap()
}
