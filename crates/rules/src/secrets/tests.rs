use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Secret, Secrets};

const CLEAN: &str = "NASA_API_KEY=k3y/+=\nONESIGNAL_API_KEY=os_v2\n";

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = Secrets::parse(CLEAN).unwrap();
    assert_eq!(clean.require("NASA_API_KEY").unwrap().expose(), "k3y/+=");
    for text in [
        "\u{feff}NASA_API_KEY=k3y/+=\r\nONESIGNAL_API_KEY=os_v2\r\n",
        "NASA_API_KEY=k3y/+=\rONESIGNAL_API_KEY=os_v2",
        "NASA_API_KEY=k3y/+=\n\u{feff}ONESIGNAL_API_KEY=os_v2\n\n\n",
        "export NASA_API_KEY=\"k3y/+=\"\r\nexport\tONESIGNAL_API_KEY='os_v2'\r\n",
        "  NASA_API_KEY = k3y/+=\u{a0}\n\tonesignal_api_key=\u{a0}\" os_v2 \"\t\n",
        "# NASA's key\nNASA_API_KEY=k3y/+= # it's $5\n#NASA_API_KEY=old\nONESIGNAL_API_KEY=os_v2",
        "NASA_API_KEY='k3y/+='  # don't share\nONESIGNAL_API_KEY=os_v2 \t # the \"REST key",
        "NASA_API_KEY=\nNASA_API_KEY=k3y/+=\nONESIGNAL_API_KEY=os_v2\nONESIGNAL_API_KEY=os_v2",
        &format!("SENDER=My App's $mail\nPEM=\"-----BEGIN\nMIIB\n-----END\"\n{CLEAN}"),
    ] {
        assert_eq!(Secrets::parse(text).as_ref(), Ok(&clean), "{text:?}");
    }
}

#[test]
fn a_value_is_read_as_it_is_typed() {
    for (written, value) in [
        ("#abcd", Some("#abcd")),
        ("#abcd # the key", Some("#abcd")),
        ("ab#cd", Some("ab#cd")),
        ("ab'c'd", Some("ab'c'd")),
        ("ab\"c\"", Some("ab\"c\"")),
        ("it's", Some("it's")),
        ("\"it's #1\"", Some("it's #1")),
        (r"'a\b$c'", Some(r"a\b$c")),
        ("`abcd`", Some("abcd")),
        (" # to be filled in", None),
        ("''", None),
    ] {
        let secrets = Secrets::parse(&format!("NASA_API_KEY={written}")).unwrap();
        assert_eq!(secrets.get("NASA_API_KEY").map(Secret::expose), value, "{written}");
    }
}

#[test]
fn a_doubtful_line_is_named_and_never_quoted() {
    for (line, reason) in [
        ("NASA_API_KEY=marker$PATH", "has a $"),
        ("NASA_API_KEY=\"marker${UNSET}\"", "has a $"),
        ("NASA_API_KEY=marker$", "has a $"),
        ("NASA_API_KEY=marker two", "has a space"),
        ("NASA_API_KEY=\"marker", "has an unclosed quote"),
        ("NASA_API_KEY=marker\"", "ends with a quote that nothing opens"),
        ("NASA_API_KEY='marker's'", "has text after its closing quote"),
        ("NASA_API_KEY='marker'#2", "has text after its closing quote"),
        ("NASA_API_KEY='marker' two # three", "has text after its closing quote"),
        ("NASA_API_KEY=\"marker$cd\"", "has a $"),
        ("NASA_API_KEY=marker\\n", "has a backslash"),
        ("NASA_API_KEY = #marker", "has a # that may begin a comment or the value"),
        ("NASA_API_KEY=“marker”", "has a character that is not plain ASCII"),
        ("NASA_API_KEY=marker\u{200b}", "has a character that is not plain ASCII"),
        ("NASA_API_KEY: marker", "is not followed by ="),
        ("ONESIGNAL_API_KEY=marker", "has another value above"),
    ] {
        let refusal =
            Secrets::parse(&format!("ONESIGNAL_API_KEY=a\r\n\r\n{line}\r\n")).unwrap_err();
        assert!(refusal.starts_with("line 3: ") && refusal.contains(reason), "{line}: {refusal}");
        assert!(!refusal.contains("marker"), "{refusal}");
    }
    assert!(Secrets::parse("N\0A\0").unwrap_err().contains("UTF-16"));
}

#[test]
fn an_echo_is_blanked_in_each_spelling() {
    let echo = r#"1//0g token=1%2F%2F0g {"token": "1\/\/0g"}"#;
    let blanked = r#"[secret] token=[secret] {"token": "[secret]"}"#;
    assert_eq!(Secret::new("1//0g").blank_in(echo), blanked);
    assert_eq!(Secret::new("").blank_in(echo), echo);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn single_quotes_keep_any_value(value in r"[!-&(-~]{1,40}( #x)?") {
        let secrets = Secrets::parse(&format!("NASA_API_KEY='{value}'")).unwrap();
        prop_assert_eq!(secrets.get("NASA_API_KEY").map(Secret::expose), Some(&*value));
    }

    #[test]
    fn a_bare_value_is_kept_as_it_is_or_refused(value in r"[!#-&(-_a-~][!-~]{0,12}") {
        match Secrets::parse(&format!("NASA_API_KEY={value}")) {
            Ok(read) => prop_assert_eq!(read.get("NASA_API_KEY").map(Secret::expose), Some(&*value)),
            Err(_) => prop_assert!(value.contains(['$', '\\']) || value.ends_with(['\'', '"', '`'])),
        }
    }
}
