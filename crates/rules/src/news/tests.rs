use chrono::{DateTime, TimeDelta};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::burst::Burst;
use super::*;

const NOW: Instant = DateTime::from_timestamp(1_800_000_000, 0).expect("in range");
const WINDOW: TimeDelta = TimeDelta::minutes(1);

fn on(hours: i64, place: &str) -> Stance {
    let starts_at = Some(NOW + TimeDelta::hours(hours));
    Stance { is_on: true, is_mine: true, starts_at, place: place.into(), ..Stance::default() }
}

fn news(kind: Kind, is_extra: bool, told: Option<Stance>, now: Stance) -> Option<&'static str> {
    let item = Item { kind, is_extra, now, told: vec![told], ..Item::default() };
    item.news(NOW).map(|news| match news {
        News::Off(_) => "off",
        News::Back => "back",
        News::Moved(_) => "moved",
        News::Added => "added",
    })
}

#[test]
fn each_pair_of_what_was_told_and_what_is_true_has_its_news() {
    let class = on(5, "a");
    let off = Stance { is_on: false, ..class.clone() };
    let heard_off = Stance { is_heard: true, ..off.clone() };
    let anothers = Stance { is_mine: false, ..class.clone() };
    let respelt = Stance { venue: Some(" A".into()), ..class.clone() };
    let longer = Stance { ends_at: Some(NOW + TimeDelta::hours(9)), ..class.clone() };
    for (told, now, of_class, of_task) in [
        (Some(&class), &respelt, None, None),
        (Some(&class), &off, Some("off"), Some("off")),
        (Some(&class), &anothers, Some("off"), Some("off")),
        (Some(&class), &on(-5, "a"), Some("off"), Some("moved")),
        (Some(&class), &on(6, "a"), Some("moved"), Some("moved")),
        (Some(&class), &on(5, "b"), Some("moved"), Some("moved")),
        (Some(&class), &longer, Some("moved"), Some("moved")),
        (Some(&on(-5, "a")), &class, Some("moved"), Some("moved")),
        (Some(&on(-5, "a")), &off, None, None),
        (Some(&heard_off), &class, Some("back"), Some("back")),
        (Some(&heard_off), &off, None, None),
        (Some(&off), &class, None, Some("added")),
        (Some(&anothers), &class, Some("added"), Some("added")),
        (Some(&anothers), &off, None, None),
        (None, &class, None, Some("added")),
        (None, &off, None, None),
        (None, &anothers, None, None),
    ] {
        let heard = |kind| news(kind, false, told.cloned(), now.clone());
        assert_eq!(
            (heard(Kind::Class), heard(Kind::Task)),
            (of_class, of_task),
            "{told:?} {now:?}"
        );
    }
    assert_eq!(news(Kind::Class, true, None, class), Some("added"));
    assert_eq!(news(Kind::Class, true, None, off), None);
}

fn stance() -> impl Strategy<Value = Stance> {
    (any::<[bool; 3]>(), -1..3i64, "[ab]").prop_map(|([is_on, is_mine, is_heard], hours, place)| {
        Stance { is_on, is_mine, is_heard: is_heard && !is_on, ..on(hours * 2 + 1, &place) }
    })
}

/// Where and when a student who believes this turns up.
fn plan(stance: &Stance) -> Option<(Option<Instant>, &str)> {
    (stance.stands() && stance.is_ahead(NOW)).then_some((stance.starts_at, &stance.place))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_extra_class_is_news_exactly_when_a_possible_plan_is_wrong(
        told in vec(stance(), 1..4), now in stance(),
    ) {
        let is_wrong = told.iter().any(|told| plan(told) != plan(&now));
        let told = told.into_iter().map(Some).collect();
        let item = Item { is_extra: true, now, told, ..Item::default() };
        prop_assert_eq!(item.news(NOW).is_some(), is_wrong);
        prop_assert!(!is_wrong || matches!(item.news(NOW), Some(News::Off(_))) == plan(&item.now).is_none());
    }

    #[test]
    fn a_burst_gives_at_most_three_pushes_the_first_at_once_and_the_last_within_the_window(
        gaps in vec(prop_oneof![0..3_000i64, 0..53_000i64], 0..60),
    ) {
        let mut edits = vec![NOW];
        for gap in gaps {
            edits.push(edits[edits.len() - 1] + TimeDelta::milliseconds(gap));
        }
        let (mut earlier, mut first_owed, mut pushes) = (None, None, Vec::new());
        for (number, edit) in edits.iter().enumerate() {
            let burst = Burst::of(earlier, *first_owed.get_or_insert(*edit), *edit, WINDOW);
            let leaves = burst.wait(false, WINDOW, *edit).unwrap_or(*edit);
            if edits.get(number + 1).is_none_or(|next| leaves <= *next) {
                (earlier, first_owed) = (burst.pushed(false, WINDOW, leaves), None);
                pushes.push(leaves);
            }
        }
        let (end, last) = (edits[edits.len() - 1], pushes[pushes.len() - 1]);
        prop_assert!(pushes.len() <= 3 && pushes[0] == NOW && last >= end && last < end + WINDOW);
    }
}

#[test]
fn news_of_an_imminent_class_does_not_wait_for_the_end_of_a_burst_but_only_once() {
    let pushed = |burst: Burst, imminent| burst.pushed(imminent, WINDOW, NOW).unwrap();
    let burst = pushed(pushed(Burst::of(None, NOW, NOW, WINDOW), false), false);
    let seconds =
        |burst: Burst, imminent| (burst.wait(imminent, WINDOW, NOW).unwrap() - NOW).num_seconds();
    assert_eq!((seconds(burst, false), seconds(burst, true)), (54, 2));
    assert_eq!(seconds(pushed(burst, true), true), 54);
}
