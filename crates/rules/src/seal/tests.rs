use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn keyring(current: [u8; 32], old: Option<[u8; 32]>) -> Keyring {
    let old = old.map(|key| BASE64.encode(&key)).unwrap_or_default();
    let file = format!("{CURRENT}={}\n{OLD}={old}\n", BASE64.encode(&current));
    Keyring::new(&Secrets::parse(&file).unwrap()).unwrap()
}

#[test]
fn a_key_of_the_wrong_form_is_named_and_not_quoted() {
    for key in ["hunter2", &BASE64.encode(&[7; 31]), &HEXLOWER.encode(&[7; 32])] {
        let secrets = Secrets::parse(&format!("{CURRENT}={key}")).unwrap();
        let fault = Keyring::new(&secrets).err().unwrap();
        assert!(fault.starts_with(CURRENT) && !fault.contains(key), "{fault}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn a_token_opens_for_its_owner_alone_and_never_looks_the_same(key: [u8; 32], owner: u128, token in ".{12,200}") {
        let (keys, token) = (keyring(key, None), Secret::new(token));
        let (owner, other) = (Uuid::from_u128(owner), Uuid::from_u128(owner ^ 1));
        let sealed = keys.seal(owner, &token);
        prop_assert!(!sealed.contains(token.expose()));
        prop_assert_ne!(&sealed, &keys.seal(owner, &token));
        prop_assert!(keys.open(other, &sealed).is_err());
        prop_assert_eq!(keys.open(owner, &sealed), Ok(token));
    }

    #[test]
    fn any_change_or_cut_is_noticed(key: [u8; 32], place: prop::sample::Index, with in "[ -~]") {
        let keys = keyring(key, None);
        let sealed = keys.seal(Uuid::nil(), &Secret::new("1//refresh-token"));
        let at = place.index(sealed.len());
        let changed = format!("{}{with}{}", &sealed[..at], &sealed[at + 1..]);
        prop_assert_eq!(keys.open(Uuid::nil(), &changed).is_ok(), changed == sealed);
        prop_assert!(keys.open(Uuid::nil(), &sealed[..at]).is_err());
    }

    #[test]
    fn a_rotation_opens_with_either_key_and_seals_with_the_new(old: [u8; 32], new: [u8; 32]) {
        let (before, during, after) = (keyring(old, None), keyring(new, Some(old)), keyring(new, None));
        let (owner, token) = (Uuid::nil(), Secret::new("1//refresh-token"));
        let sealed = before.seal(owner, &token);
        prop_assert!(after.open(owner, &sealed).unwrap_err().contains(OLD));
        let resealed = during.seal(owner, &during.open(owner, &sealed).unwrap());
        prop_assert!(resealed.starts_with(&during.prefixes()[0]));
        prop_assert_eq!(after.open(owner, &resealed), Ok(token));
    }
}
