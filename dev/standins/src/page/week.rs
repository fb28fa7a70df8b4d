//! Where a week's events stand on the page.

use std::collections::BTreeSet;

use chrono::{DateTime, Datelike, NaiveDate, Timelike, Utc};
use chrono_tz::Tz;
use serde_json::{Value, json};

use crate::Event;

const HUES: [u16; 10] = [218, 152, 28, 275, 345, 188, 48, 100, 312, 245];
/// A shorter event is drawn this long, so that its title fits.
const MIN_MINUTES: u32 = 30;

/// An event's stretch of one day, in minutes. Events that overlap stand in lanes side by side.
struct Block<'a> {
    event: &'a Event,
    from: u32,
    to: u32,
    lane: usize,
    lanes: usize,
}

pub struct Day<'a> {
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

pub struct Week<'a> {
    pub days: Vec<Day<'a>>,
    pub first_hour: u32,
    pub last_hour: u32,
    zone: Tz,
    /// Every title of the calendar, so that a course keeps its colour from week to week.
    titles: BTreeSet<&'a str>,
}

impl<'a> Week<'a> {
    pub fn new(events: &'a [Event], monday: NaiveDate, zone: Tz) -> Self {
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

    pub fn column(&self, day: &Day, today: NaiveDate) -> Value {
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
