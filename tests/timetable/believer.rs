//! A student who believes only their pushes ends up with the true timetable, however an edit was
//! typed. Each edit is made in a small college of its own, and a wave of colleges types at once.

use std::io::{Read, Write};
use std::thread::sleep;
use std::time::Duration;

use attendrix_sandbox::believer::{self, Believer, Findings, News};
use attendrix_tests::{BATCH, Builder, OrFail, SEMESTER, World, eventually};
use chrono::{DateTime, Days, NaiveTime, TimeDelta, Utc};
use fastrand::Rng;
use postgres::Client;
use serde_json::{Value, json};
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    Cancel,
    Delete,
    Restore,
    Move,
    Room,
    Replace,
    Add,
    MoveSlot,
    Swap,
    DayOff,
    GiveToOtherGroup,
    Split,
    LetterCase,
    JoinCourse,
    ChangeGroup(Seats),
    NewCourseId(Seats),
}

/// When the seats are typed, each in two steps.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Seats {
    First,
    Last,
    /// One step before the classes and one after, unless all is one statement.
    Around,
}

/// Together they lose or move at most 17 classes, so that a wave of them ends as no accident.
const EDITS: [Edit; 20] = [
    Edit::Cancel,
    Edit::Delete,
    Edit::Restore,
    Edit::Move,
    Edit::Room,
    Edit::Add,
    Edit::LetterCase,
    Edit::Replace,
    Edit::MoveSlot,
    Edit::Swap,
    Edit::DayOff,
    Edit::GiveToOtherGroup,
    Edit::Split,
    Edit::JoinCourse,
    Edit::ChangeGroup(Seats::First),
    Edit::ChangeGroup(Seats::Last),
    Edit::ChangeGroup(Seats::Around),
    Edit::NewCourseId(Seats::First),
    Edit::NewCourseId(Seats::Last),
    Edit::NewCourseId(Seats::Around),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    OneStatement,
    RowAtATime,
    NewRowFirst,
    OldRowFirst,
    NewIds,
    Detours,
    TriggersOff,
    /// These two take the whole table, so they share a wave with no other style.
    TruncateAndLoad,
    /// No wave can follow it, since the rows of every college get new ids.
    TruncateAndLoadNewIds,
}

const STYLES: [Style; 9] = [
    Style::OneStatement,
    Style::RowAtATime,
    Style::NewRowFirst,
    Style::OldRowFirst,
    Style::NewIds,
    Style::Detours,
    Style::TriggersOff,
    Style::TruncateAndLoad,
    Style::TruncateAndLoadNewIds,
];

#[derive(Clone, PartialEq)]
struct Row {
    id: Uuid,
    course_id: String,
    group: &'static str,
    start: DateTime<Utc>,
    end: DateTime<Utc>,
    room: &'static str,
    is_cancelled: bool,
}

impl Row {
    fn later(&self, by: TimeDelta) -> Self {
        Self { start: self.start + by, end: self.end + by, ..self.clone() }
    }

    fn with_new_id(&self) -> Self {
        Self { id: Uuid::new_v4(), ..self.clone() }
    }

    fn cancelled(&self) -> Self {
        Self { is_cancelled: true, ..self.clone() }
    }
}

/// Inserts the rows, or updates those whose id is there.
fn put(rows: &[Row]) -> String {
    const COLUMNS: &str =
        "course_id, lab_group, scheduled_start, scheduled_end, venue, is_cancelled";
    if rows.is_empty() {
        return "SELECT".to_owned();
    }
    let values = rows.iter().map(|Row { id, course_id, group, start, end, room, is_cancelled }| {
        format!(
            "('{id}', '{BATCH}', '{SEMESTER}', '{course_id}', nullif('{group}', ''), '{start}',
              '{end}', '{room}', {is_cancelled})"
        )
    });
    format!(
        "INSERT INTO classes (class_id, batch_id, semester_id, {COLUMNS}) VALUES {}
         ON CONFLICT (class_id) DO UPDATE SET ({COLUMNS}) = (excluded.{})",
        Vec::from_iter(values).join(", "),
        COLUMNS.replace(", ", ", excluded.")
    )
}

fn delete(rows: &[Row]) -> String {
    let ids = Vec::from_iter(rows.iter().map(|row| row.id.to_string()));
    format!("DELETE FROM classes WHERE class_id = ANY ('{{{}}}')", ids.join(","))
}

fn with_new_ids(rows: &[Row]) -> Vec<Row> {
    rows.iter().map(Row::with_new_id).collect()
}

/// A course id and a group.
type Seat = (String, &'static str);

fn enrolment(seats: &[Seat]) -> Value {
    let seat = |(id, group): &Seat| json!({"courseId": id, "labSubBatch": {"sub_batch": group}});
    seats.iter().map(seat).collect()
}

#[derive(Clone)]
struct Tables {
    rows: Vec<Row>,
    seats: [Vec<Seat>; 2],
}

/// Two students, three lecture courses and a lab in two groups, with one edit to make. Every course
/// met last week and meets for three more, so that no gain is one of those that go untold.
struct College {
    edit: Edit,
    style: Style,
    students: [Uuid; 2],
    before: Tables,
    after: Tables,
}

impl College {
    fn new(number: usize, edit: Edit, style: Style, rng: &mut Rng) -> Self {
        let courses = ["A", "B", "C", "L"].map(|letter| format!("{letter}{number}_1"));
        let mut slots = vec![(&courses[3], "G1", 1, 20), (&courses[3], "G2", 3, 20)];
        for (course, hour) in courses.iter().zip([8, 12, 16]) {
            let mut days = [0, 1, 2, 3, 4];
            rng.shuffle(&mut days);
            slots.extend(days[..rng.usize(1..=2)].iter().map(|&day| (course, "", day, hour)));
        }
        let first_day = (Utc::now().date_naive() + Days::new(2)).and_time(NaiveTime::MIN).and_utc();
        let mut rows = Vec::new();
        for (course, group, day, hour) in slots {
            for week in -1..3 {
                let start = first_day + TimeDelta::hours(24 * (7 * week + day) + hour);
                rows.push(Row {
                    id: Uuid::new_v4(),
                    course_id: course.clone(),
                    group,
                    start,
                    end: start + TimeDelta::minutes(100),
                    room: "Room 1",
                    is_cancelled: *course == courses[1] && week == 1,
                });
            }
        }
        let seats = [
            courses.iter().map(|course| (course.clone(), "G1")).collect(),
            vec![(courses[0].clone(), "G2"), (courses[3].clone(), "G2")],
        ];
        let before = Tables { rows, seats };
        let after = edited(&before, edit, &courses, rng);
        Self { edit, style, students: [Uuid::new_v4(), Uuid::new_v4()], before, after }
    }

    fn create(&self, world: &World) {
        let [first, second] = self.students;
        world.sql(&format!(
            "INSERT INTO users (id, email, full_name, batch_id, enrolled_courses)
             VALUES ('{first}', '{first}@example.edu', 'Asha Nair', '{BATCH}', '{}'),
                    ('{second}', '{second}@example.edu', 'Ravi Menon', '{BATCH}', '{}');
             INSERT INTO user_preferences (user_id, quiet_hours_enabled)
             VALUES ('{first}', false), ('{second}', false);
             {}",
            enrolment(&self.before.seats[0]),
            enrolment(&self.before.seats[1]),
            put(&self.before.rows)
        ));
    }

    /// The transactions that bring the classes from before to after.
    fn class_steps(&self, rng: &mut Rng) -> Vec<String> {
        let (before, after) = (&self.before.rows, &self.after.rows);
        let old = Vec::from_iter(before.iter().filter(|row| !after.contains(row)).cloned());
        let new = Vec::from_iter(after.iter().filter(|row| !before.contains(row)).cloned());
        let mut gone = old.clone();
        gone.retain(|row| after.iter().all(|kept| kept.id != row.id));
        let merge = |rows: &[Row]| format!("WITH gone AS ({}) {}", delete(&gone), put(rows));
        match self.style {
            Style::OneStatement => vec![merge(&new)],
            Style::RowAtATime => {
                let mut steps =
                    Vec::from_iter(new.chunks(1).map(put).chain(gone.chunks(1).map(delete)));
                rng.shuffle(&mut steps);
                steps
            }
            Style::NewRowFirst => vec![put(&with_new_ids(&new)), delete(&old)],
            Style::OldRowFirst => vec![delete(&old), put(&with_new_ids(&new))],
            Style::NewIds => vec![delete(before), put(&with_new_ids(after))],
            Style::Detours => {
                let last = &before[before.len() - 1];
                let shifted =
                    Vec::from_iter(before.iter().map(|row| row.later(TimeDelta::hours(1))));
                let elsewhere = Row { room: "Nowhere", ..last.clone() };
                vec![put(&[elsewhere]), put(&[last.cancelled()]), put(&shifted), merge(after)]
            }
            Style::TriggersOff => vec![format!(
                "ALTER TABLE classes DISABLE TRIGGER USER; {};
                 ALTER TABLE classes ENABLE TRIGGER USER",
                merge(&new)
            )],
            Style::TruncateAndLoad | Style::TruncateAndLoadNewIds => {
                vec![merge(&new).replace(" classes ", " sheet ")]
            }
        }
    }

    /// The statement that leaves a student with both their old and new seats or with neither, and
    /// the one that gives them the new.
    fn seat_steps(&self, rng: &mut Rng) -> Vec<[String; 2]> {
        let mut steps = Vec::new();
        for (place, student) in self.students.iter().enumerate() {
            let (old, new) = (&self.before.seats[place], &self.after.seats[place]);
            let mut between = old.clone();
            if rng.bool() {
                between.extend(new.iter().filter(|seat| !old.contains(seat)).cloned());
            } else {
                between.retain(|seat| new.contains(seat));
            }
            steps.extend((old != new).then(|| {
                [&between, new].map(|seats| {
                    let seats = enrolment(seats);
                    format!("UPDATE users SET enrolled_courses = '{seats}' WHERE id = '{student}'")
                })
            }));
        }
        steps
    }
}

fn edited(before: &Tables, edit: Edit, courses: &[String; 4], rng: &mut Rng) -> Tables {
    let now = Utc::now();
    let mut coming =
        Vec::from_iter(before.rows.iter().filter(|row| row.start > now && !row.is_cancelled));
    rng.shuffle(&mut coming);
    let row = coming[0];
    let find = |fits: &dyn Fn(&Row) -> bool| *coming.iter().find(|row| fits(row)).unwrap();
    let shift = TimeDelta::hours(24 * [0, 1, 3][rng.usize(..3)] + 2);
    let mut after = before.clone();
    let written = match edit {
        Edit::Cancel => vec![row.cancelled()],
        Edit::Delete => {
            after.rows.retain(|other| other != row);
            vec![]
        }
        Edit::Restore => {
            let off = before.rows.iter().find(|row| row.is_cancelled).unwrap();
            vec![Row { is_cancelled: false, ..off.clone() }]
        }
        Edit::Move => vec![row.later(shift)],
        Edit::Room => vec![Row { room: "Annexe", ..row.clone() }],
        Edit::Replace => vec![row.cancelled(), Row { room: "Annexe", ..row.with_new_id() }],
        Edit::Add => vec![row.later(shift).with_new_id()],
        Edit::MoveSlot => (coming.iter())
            .filter(|other| other.course_id == row.course_id)
            .filter(|other| (other.start - row.start).num_hours() % (7 * 24) == 0)
            .map(|other| other.later(shift))
            .collect(),
        Edit::Swap => {
            let other = find(&|other| other.course_id != row.course_id);
            vec![row.later(other.start - row.start), other.later(row.start - other.start)]
        }
        Edit::DayOff => (coming.iter())
            .filter(|other| other.start.date_naive() == row.start.date_naive())
            .map(|other| other.cancelled())
            .collect(),
        Edit::GiveToOtherGroup => {
            vec![Row { group: "G2", ..find(&|row| row.group == "G1").clone() }]
        }
        Edit::Split => {
            let half = row.start + TimeDelta::minutes(50);
            vec![Row { end: half, ..row.clone() }, Row { start: half, ..row.with_new_id() }]
        }
        Edit::LetterCase => vec![Row { room: "ROOM  1", ..row.clone() }],
        Edit::JoinCourse => {
            after.seats[1].push((courses[2].clone(), "G2"));
            vec![]
        }
        Edit::ChangeGroup(_) => {
            after.seats[0][3].1 = "G2";
            vec![]
        }
        Edit::NewCourseId(_) => {
            // A course without a row is named by its id up to the "_", so this keeps its name.
            let id = courses[0].replace("_1", "_2");
            after.seats.iter_mut().for_each(|seats| seats[0].0.clone_from(&id));
            let rows = before.rows.iter().filter(|row| row.course_id == courses[0]);
            rows.map(|row| Row { course_id: id.clone(), ..row.clone() }).collect()
        }
    };
    after.rows.retain(|kept| written.iter().all(|row| row.id != kept.id));
    after.rows.extend(written);
    after
}

/// The transactions of one moment of typing, after which there is a pause.
type Round = Vec<String>;

/// It is fed the rows of the table `sheet`.
const COPY: &str = "COPY classes FROM STDIN";

/// Two rounds for seats, then those for classes, then two more for seats.
fn rounds(wave: &[College], rng: &mut Rng) -> Vec<Round> {
    let mut classes: Vec<Round> = Vec::new();
    let mut seats = <[Round; 4]>::default();
    for college in wave {
        let mut steps = college.class_steps(rng);
        let order = match college.edit {
            Edit::ChangeGroup(order) | Edit::NewCourseId(order) => order,
            _ => Seats::Around,
        };
        for (number, [between, new]) in college.seat_steps(rng).into_iter().enumerate() {
            let [first, second] = match order {
                Seats::Around if college.style == Style::OneStatement => {
                    steps[0] =
                        steps[0].replacen("WITH", &format!("WITH seat{number} AS ({new}),"), 1);
                    continue;
                }
                Seats::First => [0, 1],
                Seats::Around => [1, 2],
                Seats::Last => [2, 3],
            };
            seats[first].push(between);
            seats[second].push(new);
        }
        classes.resize(classes.len().max(steps.len()), Round::new());
        classes.iter_mut().zip(steps).for_each(|(round, step)| round.push(step));
    }
    if let style @ (Style::TruncateAndLoad | Style::TruncateAndLoadNewIds) = wave[0].style {
        let mut export = "CREATE TABLE sheet (LIKE classes INCLUDING ALL);
                          INSERT INTO sheet TABLE classes;"
            .to_owned();
        export += &classes.concat().join(";");
        if style == Style::TruncateAndLoadNewIds {
            export += "; UPDATE sheet SET class_id = gen_random_uuid()";
        }
        let load = format!("{COPY}; DROP TABLE sheet");
        classes = vec![vec![export + "; TRUNCATE classes CASCADE"], vec![load]];
    }
    let (early, late) = seats.split_at(2);
    [early, &classes, late].concat().into_iter().filter(|round| !round.is_empty()).collect()
}

/// A college for each edit. They take the styles in turn.
fn wave(number: usize, edits: &[Edit], styles: &[Style], rng: &mut Rng) -> Vec<College> {
    let styles = styles.iter().cycle().skip(rng.usize(..styles.len()));
    let colleges = edits.iter().zip(styles).zip(100 * number..);
    colleges.map(|((&edit, &style), number)| College::new(number, edit, style, rng)).collect()
}

struct Play {
    clerk: Client,
    believer: Believer,
    /// How many pushes have been judged.
    judged: u64,
    world: World,
}

impl Play {
    fn start(builder: Builder, waves: &[Vec<College>]) -> Self {
        let world = builder.without_setup().start();
        world.add_batch();
        waves.iter().flatten().for_each(|college| college.create(&world));
        world.setup();
        world.connect_everyone();
        world.wait_until_idle();
        let mut clerk = world.new_session();
        let believer = Believer::new(&mut clerk).or_fail();
        Self { clerk, believer, judged: 0, world }
    }

    /// The round is recorded before its last commit, so that no push is earlier than its record.
    fn type_in(&mut self, round: &[String]) {
        let (last, others) = round.split_last().unwrap();
        others.iter().for_each(|step| self.execute(step));
        self.execute(&format!("BEGIN; {last}"));
        self.believer.record_classes(&mut self.clerk, "classes").or_fail();
        self.believer.record_seats(&mut self.clerk).or_fail();
        self.clerk.batch_execute("COMMIT").or_fail();
        if round.iter().any(|step| step.contains("DISABLE TRIGGER")) {
            self.world.sql("SELECT attendrix.sweep()");
        }
    }

    fn execute(&mut self, statements: &str) {
        let Some((before, after)) = statements.split_once(COPY) else {
            return self.clerk.batch_execute(statements).or_fail();
        };
        self.clerk.batch_execute(before).or_fail();
        let mut file = Vec::new();
        self.clerk.copy_out("COPY sheet TO STDOUT").or_fail().read_to_end(&mut file).or_fail();
        let mut copy = self.clerk.copy_in(COPY).or_fail();
        copy.write_all(&file).or_fail();
        copy.finish().or_fail();
        self.clerk.batch_execute(after).or_fail();
    }

    fn is_published(&self) -> bool {
        self.world.value(
            "SELECT attendrix_impl.due_sources() = '{}'
                    AND NOT EXISTS (SELECT FROM attendrix_impl.waiting)
                    AND NOT EXISTS (SELECT FROM attendrix_impl.waiting_seat)",
        )
    }

    fn news(&mut self, students: &[Uuid]) -> Vec<Vec<News>> {
        self.world.wait_until_idle();
        let onesignal = self.world.standins.onesignal();
        let phones =
            believer::delivered(&mut self.clerk, |student| onesignal.deliveries(student), students)
                .or_fail();
        students.iter().map(|student| phones[student].clone()).collect()
    }

    /// Checks what the wave's students believe and hold, and returns how many pushes each got.
    fn judge(&mut self, wave: &[College], is_brisk: bool) -> Vec<usize> {
        let students = Vec::from_iter(wave.iter().flat_map(|college| college.students));
        let phones = self.news(&students);
        let mut misses = Vec::new();
        for (place, (&student, phone)) in students.iter().zip(&phones).enumerate() {
            let College { edit, style, .. } = wave[place / 2];
            if edit == Edit::JoinCourse {
                self.believer.look_afresh(student);
            }
            let mut found = Findings::default();
            self.believer.judge(student, phone, &mut found);
            let most = match edit {
                Edit::JoinCourse => 0,
                _ if !is_brisk => usize::MAX,
                Edit::Split | Edit::LetterCase | Edit::NewCourseId(_) => 0,
                _ => 1,
            };
            if !found.misses().is_empty() || phone.len() > most {
                let bodies = Vec::from_iter(phone.iter().map(|news| &news.body));
                misses.push(format!("{edit:?}, {style:?}: {bodies:#?} {:#?}", found.misses()));
            }
            self.judged += phone.len() as u64;
        }
        assert!(misses.is_empty(), "brisk: {is_brisk}\n{}", misses.join("\n"));
        let delivered = self.world.standins.counts().onesignal.deliveries;
        assert_eq!(delivered, self.judged, "a push was no news, or went to another college");
        self.world.assert_calendars_match_timetable();
        phones.iter().map(Vec::len).collect()
    }
}

#[test]
fn with_every_default_a_brisk_edit_is_one_true_push() {
    let rng = &mut Rng::with_seed(1);
    let styles = [&STYLES[..4], &STYLES[..7], &[Style::TruncateAndLoadNewIds]];
    let waves = Vec::from_iter((0..).zip(styles).map(|(n, styles)| wave(n, &EDITS, styles, rng)));
    let mut play = Play::start(World::builder().with_defaults(), &waves);
    for wave in &waves {
        for round in rounds(wave, rng) {
            play.type_in(&round);
            // The clerk's own pause, in which the workers see half an edit.
            sleep(Duration::from_millis(rng.u64(100..700)));
        }
        eventually("the edits have settled", || play.is_published());
        play.judge(wave, true);
    }
}

/// The settle delay is a minute and the bulk delay in proportion, so that the time which the test
/// itself takes does not turn a short pause into a long one.
fn on_a_slow_clock() -> Builder {
    World::builder().set("attendrix.settle_delay", "60s").set("attendrix.bulk_delay", "720s")
}

#[test]
fn every_edit_in_every_style_is_one_true_push() {
    let rng = &mut Rng::with_seed(2);
    let waves = Vec::from_iter((0..).zip(STYLES).map(|(n, style)| wave(n, &EDITS, &[style], rng)));
    let mut play = Play::start(on_a_slow_clock(), &waves);
    for wave in &waves {
        for round in rounds(wave, rng) {
            play.type_in(&round);
            // The twelve rounds that there may be stay within six settle delays.
            play.world.let_pass(rng.u8(0..25).into());
        }
        // What looked like an accident on the way settles once as that, and once as an edit.
        (0..2).for_each(|_| play.world.let_pass(61_u8.into()));
        assert!(play.is_published(), "{:?} still waits", wave[0].style);
        play.judge(wave, true);
    }
}

#[test]
fn a_slow_edit_is_told_in_parts_that_add_up() {
    let rng = &mut Rng::with_seed(3);
    // Deleted all at once, the old rows would be an accident. A row at a time, a new course id
    // takes so long that its students leave the course.
    let (others, new_course_ids) = EDITS.split_at(17);
    let waves = [
        wave(0, &EDITS, &[Style::NewRowFirst], rng),
        wave(1, others, &[Style::OldRowFirst], rng),
        wave(2, new_course_ids, &[Style::OldRowFirst], rng),
        wave(3, others, &[Style::RowAtATime], rng),
    ];
    let mut play = Play::start(on_a_slow_clock(), &waves);
    for wave in &waves {
        for round in rounds(wave, rng) {
            play.type_in(&round);
            play.world.let_pass(rng.u8(65..120).into());
        }
        // A seat that was only lost waits for twelve settle delays.
        (0..3).for_each(|_| play.world.let_pass(250_u8.into()));
        assert!(play.is_published(), "{:?} still waits", wave[0].style);
        let pushes = play.judge(wave, false);
        assert!(pushes.iter().any(|&count| count > 1), "nothing was told in parts");
    }
}

#[test]
fn within_one_transaction_every_style_gives_the_same_pushes_and_writes() {
    // Under new ids, the other edits leave it open which event a row continues.
    let edits = &EDITS[..7];
    let alike = |(n, style)| wave(n, edits, &[style], &mut Rng::with_seed(4));
    let waves = Vec::from_iter((0..).zip(STYLES).map(alike));
    let mut play = Play::start(World::builder(), &waves);
    let mut plain = None;
    for wave in &waves {
        let earlier = play.world.standins.counts().google.writes;
        play.type_in(&[rounds(wave, &mut Rng::with_seed(4)).concat().join(";")]);
        let pushes = play.judge(wave, true);
        let outcome = (pushes, play.world.standins.counts().google.writes - earlier);
        assert_eq!(&outcome, plain.get_or_insert(outcome.clone()), "{:?}", wave[0].style);
    }
}

#[test]
fn the_believer_catches_a_lost_a_doubled_and_a_false_push() {
    let rng = &mut Rng::with_seed(5);
    let waves = [wave(0, &[Edit::GiveToOtherGroup], &[Style::OneStatement], rng)];
    let mut play = Play::start(World::builder(), &waves);
    play.type_in(&rounds(&waves[0], rng)[0]);
    let students = waves[0][0].students;
    let phones = play.news(&students);

    // The first student loses the class, and the second gains it.
    for (student, phone) in students.into_iter().zip(phones) {
        let [news] = &phone[..] else { panic!("expected one push, got {phone:#?}") };
        let lost_doubled_untrue = |phone: &[News]| {
            let mut found = Findings::default();
            play.believer.judge(student, phone, &mut found);
            [found.lost, found.doubled, found.untrue].map(|misses| !misses.is_empty())
        };
        assert_eq!(lost_doubled_untrue(&phone), [false, false, false]);
        assert_eq!(lost_doubled_untrue(&[]), [true, false, false]);
        assert_eq!(lost_doubled_untrue(&[news.clone(), news.clone()]), [false, true, false]);

        let in_doubt = News { doubts: news.changes.clone(), ..news.clone() };
        assert_eq!(lost_doubled_untrue(&[news.clone(), in_doubt]), [false, false, false]);

        let early = News { arrived: news.arrived - Duration::from_secs(3600), ..news.clone() };
        assert_eq!(lost_doubled_untrue(&[early]), [false, false, true]);

        let mut elsewhere = news.clone();
        let change = &mut elsewhere.changes[0];
        change.old.iter_mut().chain(&mut change.new).for_each(|class| class.room.push('0'));
        assert_eq!(lost_doubled_untrue(&[elsewhere]), [true, false, true]);
    }
}
