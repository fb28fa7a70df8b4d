//! The read-only page: one student's week and pushes.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, Days, NaiveDate, Timelike, Utc, Weekday};
use chrono_tz::Tz;
use serde_json::{Value, json};

use crate::{
    Account, Event, Reply,
    http::{Answer, Params},
    world::World,
};

const HUES: [u16; 10] = [218, 152, 28, 275, 345, 188, 48, 100, 312, 245];
const MAX_PUSHES: usize = 50;
/// A shorter event is drawn this long, so that its title fits.
const MIN_MINUTES: u32 = 30;

/// The account `ok-ID` pairs with the external id `ID`; any other account goes by its own name.
pub(crate) fn account_of<'a>(world: &'a World, student: &str) -> Account<'a> {
    let own = world.google.account(student);
    if own.calendars().is_empty() { world.google.account(format!("ok-{student}")) } else { own }
}

pub(crate) fn render(world: &World, query: &Params) -> Answer {
    let given = |name| query.get(name).map(str::trim).filter(|value| !value.is_empty());
    let refuse =
        |why: String| Reply::new(400, why).header("content-type", "text/plain; charset=utf-8");
    let zone = given("tz").unwrap_or("Asia/Kolkata");
    let zone = Tz::from_str_insensitive(zone)
        .map_err(|_| refuse(format!("{zone:?} is not an IANA time zone")))?;
    let week = given("week").map(|day| {
        let date = day.parse().ok().filter(|date: &NaiveDate| (1..=9999).contains(&date.year()));
        date.ok_or_else(|| refuse(format!("{day:?} is not a date such as 2027-01-04")))
    });

    let accounts = world
        .google
        .accounts()
        .into_iter()
        .map(|name| name.strip_prefix("ok-").unwrap_or(&name).into());
    let students: BTreeSet<String> = accounts.chain(world.onesignal.users()).collect();
    let student = given("student").or(students.first().map(String::as_str)).unwrap_or_default();
    let account = account_of(world, student);
    let events = account.events();

    let now = Utc::now();
    let today = now.with_timezone(&zone).date_naive();
    let upcoming = events.iter().find(|event| event.end > now).or(events.last());
    let day =
        week.transpose()?.or(upcoming.map(|event| event.start.with_timezone(&zone).date_naive()));
    let monday = day.unwrap_or(today).week(Weekday::Mon).first_day();
    let week = Week::new(&events, monday, zone);

    let pushes = world.onesignal.deliveries(student);
    let shown = pushes.iter().rev().take(MAX_PUSHES).map(|push| {
        let at = DateTime::<Utc>::from(push.arrived).with_timezone(&zone).format("%-d %b, %H:%M");
        let kind = push.data["type"].as_str().map(|kind| kind.replace('_', " "));
        json!({"title": push.title, "body": push.body, "url": push.url, "kind": kind, "at": at.to_string()})
    });
    let link = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("student", student), ("tz", zone.name())])
        .finish();
    let context = json!({
        "link": link,
        "students": students, "student": student, "zone": zone.name(), "counts": world.counts(),
        "calendar": account.calendars().last(), "event_count": events.len(),
        "monday": monday, "previous": monday - Days::new(7), "next": monday + Days::new(7),
        "title": format!("{} – {}", monday.format("%-d %b"), (monday + Days::new(6)).format("%-d %b %Y")),
        "hours": (week.first_hour..week.last_hour).map(|hour| format!("{hour:02}:00")).collect::<Vec<_>>(),
        "days": week.days.iter().map(|day| week.column(day, today)).collect::<Vec<_>>(),
        "pushes": shown.collect::<Vec<_>>(), "push_count": pushes.len(),
    });
    // The name's `.html` is what switches escaping on.
    let html = minijinja::Environment::new().render_named_str(
        "page.html",
        include_str!("page.html"),
        context,
    );
    Ok(Reply::new(200, html.map_err(|error| Reply::new(500, error.to_string()))?)
        .header("content-type", "text/html; charset=utf-8")
        .header(
            "content-security-policy",
            "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'",
        ))
}

/// An event's stretch of one day, in minutes. Events that overlap stand in lanes side by side.
struct Block<'a> {
    event: &'a Event,
    from: u32,
    to: u32,
    lane: usize,
    lanes: usize,
}

struct Day<'a> {
    date: NaiveDate,
    all_day: Vec<&'a Event>,
    blocks: Vec<Block<'a>>,
}

impl<'a> Day<'a> {
    fn new(events: &'a [Event], date: NaiveDate, zone: Tz) -> Self {
        let covers =
            |event: &&Event| (event.start.date_naive()..event.end.date_naive()).contains(&date);
        let all_day = events.iter().filter(|event| event.all_day).filter(covers).collect();
        let minute = |at: DateTime<Utc>| match at.with_timezone(&zone) {
            at if at.date_naive() < date => 0,
            at if at.date_naive() > date => 1440,
            at => at.num_seconds_from_midnight() / 60,
        };
        let (mut blocks, mut lane_ends, mut cluster) = (Vec::<Block>::new(), Vec::<u32>::new(), 0);
        for event in
            events.iter().filter(|event| !event.all_day && minute(event.start) < minute(event.end))
        {
            let from = minute(event.start).min(1440 - MIN_MINUTES);
            let to = minute(event.end).max(from + MIN_MINUTES);
            if lane_ends.iter().all(|end| *end <= from) {
                lane_ends.clear();
                cluster = blocks.len();
            }
            let lane = lane_ends.iter().position(|end| *end <= from).unwrap_or(lane_ends.len());
            lane_ends.resize(lane_ends.len().max(lane + 1), 0);
            lane_ends[lane] = to;
            blocks.push(Block { event, from, to, lane, lanes: 1 });
            blocks[cluster..].iter_mut().for_each(|block| block.lanes = lane_ends.len());
        }
        Day { date, all_day, blocks }
    }
}

struct Week<'a> {
    days: Vec<Day<'a>>,
    first_hour: u32,
    last_hour: u32,
    zone: Tz,
    /// Every title of the calendar, so that a course keeps its colour from week to week.
    titles: BTreeSet<&'a str>,
}

impl<'a> Week<'a> {
    fn new(events: &'a [Event], monday: NaiveDate, zone: Tz) -> Self {
        let mut days: Vec<Day> =
            monday.iter_days().take(7).map(|date| Day::new(events, date, zone)).collect();
        // An empty weekend gives its room to the other days.
        while days.len() > 5
            && days.pop_if(|day| day.blocks.is_empty() && day.all_day.is_empty()).is_some()
        {
        }
        let blocks = || days.iter().flat_map(|day| &day.blocks);
        Week {
            first_hour: blocks().map(|block| block.from / 60).fold(8, u32::min),
            last_hour: blocks().map(|block| block.to.div_ceil(60)).fold(17, u32::max),
            titles: events.iter().map(|event| event.summary.as_str()).collect(),
            days,
            zone,
        }
    }

    fn column(&self, day: &Day, today: NaiveDate) -> Value {
        let hue = |event: &Event| {
            HUES[self.titles.iter().take_while(|title| **title != event.summary).count()
                % HUES.len()]
        };
        let clock = |at: DateTime<Utc>| at.with_timezone(&self.zone).format("%H:%M");
        let blocks = day.blocks.iter().map(|Block { event, from, to, lane, lanes }| {
            json!({
                "summary": event.summary, "location": event.location, "hue": hue(event),
                "time": format!("{}–{}", clock(event.start), clock(event.end)),
                "from": from - self.first_hour * 60, "minutes": to - from, "lane": lane, "lanes": lanes,
            })
        });
        let all_day =
            day.all_day.iter().map(|event| json!({"summary": event.summary, "hue": hue(event)}));
        json!({
            "name": day.date.weekday().to_string(), "number": day.date.day(), "today": day.date == today,
            "all_day": all_day.collect::<Vec<_>>(), "blocks": blocks.collect::<Vec<_>>(),
        })
    }
}
