//! Days of the week, by name in any of several languages.

use chrono::Weekday;

use super::{Reading, normal};
use crate::text::{is_number, tokens};

/// From Monday, without accents. A word that two of them read differently goes by the others in
/// its column.
const LANGUAGES: [&str; 14] = [
    "monday tuesday wednesday thursday friday saturday sunday",
    "lunes martes miercoles jueves viernes sabado domingo",
    "segunda terca quarta quinta sexta sabado domingo",
    "lundi mardi mercredi jeudi vendredi samedi dimanche",
    "montag dienstag mittwoch donnerstag freitag samstag sonntag",
    "lunedi martedi mercoledi giovedi venerdi sabato domenica",
    "luni marti miercuri joi vineri sambata duminica",
    "dilluns dimarts dimecres dijous divendres dissabte diumenge",
    "maandag dinsdag woensdag donderdag vrijdag zaterdag zondag",
    "δευτερα τριτη τεταρτη πεμπτη παρασκευη σαββατο κυριακη",
    "senin selasa rabu kamis jumat sabtu minggu",
    "poniedziałek wtorek sroda czwartek piatek sobota niedziela",
    "pondeli utery streda ctvrtek patek sobota nedele",
    "понедельник вторник среда четверг пятница суббота воскресенье",
];
/// As American registrars run them together, in MWF or TTh. The longer come first.
const LETTERS: [(&str, u8); 13] = [
    ("th", 3),
    ("tu", 1),
    ("sa", 5),
    ("su", 6),
    ("mo", 0),
    ("we", 2),
    ("fr", 4),
    ("m", 0),
    ("t", 1),
    ("w", 2),
    ("r", 3),
    ("f", 4),
    ("u", 6),
];

const UNKNOWN: &str = "expected a day such as Monday or Mon, or days such as Mon, Wed or Mon-Fri";

/// How one column names its days.
#[derive(Clone, Copy, Default)]
pub struct DayNames {
    language: usize,
    /// The day that a 1 means, if the user has said.
    first: Option<Weekday>,
    /// T is Tuesday only where Thursday is written otherwise.
    knows_thursday: bool,
}

impl DayNames {
    /// By the language that reads the most of the column's different cells.
    pub fn of(cells: &[&str], first: Option<Weekday>) -> Self {
        let score = |names: &Self| cells.iter().filter(|cell| names.read(cell).is_ok()).count();
        let each = (0..LANGUAGES.len()).rev();
        let each = each.map(|language| Self { language, first, knows_thursday: true });
        let best = each.max_by_key(score).unwrap_or_default();
        let has_thursday = |cell: &&str| best.read(cell).is_ok_and(|d| d.contains(&Weekday::Thu));
        Self { knows_thursday: cells.iter().any(has_thursday), ..best }
    }

    /// A day, a list, or a range such as Mon-Fri.
    pub fn read(self, cell: &str) -> Reading<Vec<Weekday>> {
        let text = normal(cell).replace("-feira", "").replace(" feira", "");
        let text = text.replace("weekdays", "mon-fri").replace(" to ", "-");
        let mut days = Vec::new();
        for part in text.split([',', ';', '/', '&', '+', '|', '\n']) {
            let ends: Reading<Vec<_>> = part.split('-').map(|end| self.words(end)).collect();
            match &ends?[..] {
                [from, to] if from.len() == 1 && to.len() == 1 => {
                    let count = to[0].days_since(from[0]) as usize + 1;
                    days.extend(from_day(from[0]).take(count));
                }
                [_, _] => return Err(UNKNOWN.into()),
                // Mon-Wed-Fri is a list.
                list => days.extend(list.concat()),
            }
        }
        days.sort_by_key(Weekday::num_days_from_monday);
        days.dedup();
        if days.is_empty() { Err(UNKNOWN.into()) } else { Ok(days) }
    }

    fn words(self, text: &str) -> Reading<Vec<Weekday>> {
        let mut days = Vec::new();
        for word in tokens(text) {
            if is_number(word) {
                let first = self.first.ok_or(
                    "which day is number 1? Write the days' names, or say so with --first-day mon",
                )?;
                let place = word.parse::<usize>().ok().filter(|place| (1..=7).contains(place));
                days.extend(from_day(first).nth(place.ok_or(UNKNOWN)? - 1));
            } else if let Some(day) = by_name(word, self.language) {
                days.push(day);
            } else if word == "t" && !self.knows_thursday {
                return Err("this could be Tuesday or Thursday; write Tue or Thu".into());
            } else if !["and", "every", "day"].contains(&word) {
                days.extend(by_letters(word).filter(|_| self.language == 0).ok_or(UNKNOWN)?);
            }
        }
        Ok(days)
    }
}

fn from_day(first: Weekday) -> impl Iterator<Item = Weekday> {
    std::iter::successors(Some(first), |day| Some(day.succ()))
}

/// The one day whose name begins so. "Mondays" and "Weds" have an s too many.
fn by_name(word: &str, language: usize) -> Option<Weekday> {
    let word = word.strip_suffix('s').filter(|rest| rest.len() > 2).unwrap_or(word);
    let names = LANGUAGES[language].split(' ').zip(from_day(Weekday::Mon));
    let mut fitting = names.filter(|(name, _)| name.starts_with(word));
    let (_, day) = fitting.next().filter(|_| word.chars().count() > 1)?;
    fitting.next().is_none().then_some(day)
}

/// Each must come after the one before, which keeps other words from being read as days.
fn by_letters(mut word: &str) -> Option<Vec<Weekday>> {
    let mut places = Vec::new();
    while !word.is_empty() {
        let (letters, place) = LETTERS.iter().find(|(letters, _)| word.starts_with(letters))?;
        places.push(*place);
        word = &word[letters.len()..];
    }
    places.is_sorted_by(|a, b| a < b).then_some(())?;
    places.into_iter().map(|place| Weekday::try_from(place).ok()).collect()
}

/// Of a word in lower case that has at least three letters.
pub fn named(word: &str) -> Option<Weekday> {
    word.chars().nth(2)?;
    (0..LANGUAGES.len()).find_map(|language| by_name(word, language))
}
