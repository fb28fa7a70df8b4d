//! The name to greet a student by.

/// Titles, and short forms that stand before the name that a person goes by.
const TITLES: &[&str] = &[
    "adv",
    "capt",
    "col",
    "dr",
    "dra",
    "engr",
    "er",
    "fr",
    "km",
    "kum",
    "lt",
    "md",
    "mhd",
    "miss",
    "mohd",
    "mr",
    "mrs",
    "ms",
    "muhd",
    "mx",
    "prof",
    "professor",
    "rev",
    "shri",
    "sir",
    "sk",
    "smt",
    "sr",
    "sri",
    "डॉ",
    "श्री",
    "श्रीमती",
    "ഡോ",
];
const SUFFIXES: &[&str] =
    &["btech", "esq", "ii", "iii", "iv", "jr", "mba", "mbbs", "md", "msc", "mtech", "phd", "sr"];

/// The first word that is neither a title nor initials, after the comma in `SURNAME, Given`. None
/// where there is no such word or it cannot be told: no greeting is better than a wrong one.
pub fn first_name(full_name: &str) -> Option<&str> {
    let mut parts = full_name.split([',', '،', '，']).filter(|part| {
        let letters: String = part.chars().filter(|letter| letter.is_alphabetic()).collect();
        !is_among(SUFFIXES, &letters) && names(part).next().is_some()
    });
    match (parts.next()?, parts.next()) {
        (whole, None) => names(whole).next(),
        (surname, Some(given)) if names(surname).count() == 1 => names(given).next(),
        // "Garcia Lopez, Ana" has the shape of "Ana Lopez, Physics".
        _ => None,
    }
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    let has_lower_case = text.contains(char::is_lowercase);
    text.split_whitespace().filter_map(move |word| {
        let word = word
            .trim_matches(|mark| "\"'“”‘’()[];:\u{feff}\u{200b}\u{200e}\u{200f}".contains(mark));
        let is_short_form =
            |piece: &str| is_among(TITLES, piece) || is_initials(piece, has_lower_case);
        // Initials may be joined on at either end: K.S.Ravi, Ravi.K.
        let mut name = word;
        while let Some((_, rest)) = name.split_once('.').filter(|(first, _)| is_short_form(first)) {
            name = rest;
        }
        while let Some((rest, _)) =
            (name.trim_end_matches('.').rsplit_once('.')).filter(|(_, last)| is_short_form(last))
        {
            name = rest;
        }
        let count = |kind: fn(char) -> bool| name.chars().filter(|c| kind(*c)).count();
        // An address or a roll number is no name either.
        let is_word = !name.contains('@') && count(char::is_alphabetic) > count(char::is_numeric);
        (is_word && !name.ends_with('.') && !is_short_form(name)).then_some(name)
    })
}

fn is_among(list: &[&str], word: &str) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

/// `K`, `J-P`, `KSR`, or `AK` where the rest of the name is not in capitals.
fn is_initials(word: &str, has_lower_case: bool) -> bool {
    let is_one_letter = |piece: &str| {
        piece.chars().count() == 1 && piece.contains(|c: char| c.is_uppercase() || c.is_lowercase())
    };
    let is_capitals = word.bytes().all(|letter| letter.is_ascii_uppercase());
    word.split('-').all(is_one_letter)
        || is_capitals
            && (has_lower_case && word.len() <= 2 || !word.contains(['A', 'E', 'I', 'O', 'U', 'Y']))
}
