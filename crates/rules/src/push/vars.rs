//! Prepares a push's variables for one student.

use chrono::DateTime;
use serde_json::{Map, Value};

use crate::zone::Zone;

pub type Vars = Map<String, Value>;

/// A `timestamptz` cast to text, whose offset may lack its minutes.
const POSTGRES_TIMESTAMP: &str = "%Y-%m-%d %H:%M:%S%.f%#z";

/// How a student reads times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    pub zone: Zone,
    pub twelve_hour: bool,
}

impl Clock {
    /// `time_format` is the student's preference, such as `24h`.
    pub fn of(zone: Zone, time_format: Option<&str>) -> Self {
        Self { zone, twelve_hour: time_format.is_none_or(|form| !form.trim().starts_with("24")) }
    }

    /// How a time of day is written, for chrono's `format`.
    pub fn pattern(self) -> &'static str {
        if self.twelve_hour { "%-I:%M %p" } else { "%H:%M" }
    }
}

/// Drops null and blank values, so that templates have one kind of "missing", and gives each
/// instant named `x_at` the local forms `x_time` and `x_date` unless they are there already.
pub fn prepare(vars: &mut Vars, clock: Clock) {
    vars.retain(|_, value| {
        !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
    });
    let mut local = Vec::new();
    for (name, value) in vars.iter_mut() {
        match value {
            Value::String(text) => {
                if let Some(stem) = name.strip_suffix("_at")
                    && let Ok(at) = DateTime::parse_from_rfc3339(text)
                        .or_else(|_| DateTime::parse_from_str(text, POSTGRES_TIMESTAMP))
                {
                    let at = clock.zone.local(at.to_utc());
                    let time = at.format(clock.pattern());
                    local.push((format!("{stem}_time"), time));
                    local.push((format!("{stem}_date"), at.format("%a %-d %b")));
                }
            }
            Value::Array(items) => {
                items
                    .iter_mut()
                    .filter_map(Value::as_object_mut)
                    .for_each(|item| prepare(item, clock));
            }
            _ => {}
        }
    }
    for (name, text) in local {
        vars.entry(name).or_insert_with(|| text.to_string().into());
    }
}
