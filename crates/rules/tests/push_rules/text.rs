//! Cutting text to size.

use attendrix_rules::text::cut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::seeded;

/// What a reader sees as one character each.
const CHARACTERS: [&str; 8] = ["a", "{", "é", "e\u{301}", "കി", "🎒", "🇮🇳", "👨‍👩‍👧"];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_cut_keeps_as_many_whole_characters_as_fit(
        characters in vec(select(&CHARACTERS[..]), 0..40),
        bytes in 3..200_usize,
    ) {
        let whole = characters.concat();
        let shortened = (0..characters.len()).rev().map(|kept| characters[..kept].concat() + "…");
        let longest = std::iter::once(whole.clone()).chain(shortened).find(|text| text.len() <= bytes);
        prop_assert_eq!(Some(cut(&whole, bytes)), longest);
    }

    #[test]
    fn any_text_fits_after_a_cut(text in any::<String>(), bytes in 3..40_usize) {
        let short = cut(&text, bytes);
        prop_assert!(short.len() <= bytes && text.starts_with(short.trim_end_matches('…')));
    }
}
