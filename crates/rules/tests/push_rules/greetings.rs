//! A student is greeted by a name, or not at all.

use attendrix_rules::push::greeting::first_name;
use proptest::prelude::*;
use proptest::sample::select;

use crate::seeded;

#[test]
fn names_as_people_write_them() {
    for (full_name, greeted) in [
        ("Asha Nair", "Asha"),
        ("\u{feff} asha\u{a0}nair\r\n", "asha"),
        ("K. S. Ravi", "Ravi"),
        ("K S Ravi", "Ravi"),
        ("KS Ravi", "Ravi"),
        ("K.S.Ravi", "Ravi"),
        ("Ravi.K.S.", "Ravi"),
        ("Ravi, K. S.", "Ravi"),
        ("Md. Arif Example", "Arif"),
        ("MOHD ARIF", "ARIF"),
        ("Dr. Leela Example", "Leela"),
        ("Prof. (Dr.) Leela Example, Ph.D.", "Leela"),
        ("EXAMPLE, Nila", "Nila"),
        ("Example,Nila K", "Nila"),
        ("Example, Jr., Tom", "Tom"),
        ("B210123CS Nila", "Nila"),
        ("Jean-Luc Example", "Jean-Luc"),
        ("JO EXAMPLE", "JO"),
        ("Li Wei", "Li"),
        ("കെ. രവി", "രവി"),
        ("د. ليلى حسن", "ليلى"),
    ] {
        assert_eq!(first_name(full_name), Some(greeted), "{full_name}");
    }
    for nameless in ["", " , ", "K. S.", "Dr.", "-", "asha@example.edu", "Garcia Lopez, Ana"] {
        assert_eq!(first_name(nameless), None, "{nameless}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn titles_and_initials_change_nothing(
        before in "((Dr|MR|smt|Md|[A-Z])(\\. |\\.| )){0,3}",
        name in select(&["Ravi", "LEELA", "nila", "Éloi", "രവി", "ليلى"][..]),
        after in "( Example| K\\.| K S)?",
    ) {
        let full_name = format!("{before}{name}{after}");
        prop_assert_eq!(first_name(&full_name), Some(name));
    }

    #[test]
    fn any_text_gives_one_word_of_it_or_nothing(text in "(.|[., ]){0,20}") {
        if let Some(name) = first_name(&text) {
            prop_assert!(text.contains(name) && name.contains(char::is_alphabetic));
            prop_assert!(!name.ends_with('.') && !name.contains([' ', ',']));
        }
    }
}
