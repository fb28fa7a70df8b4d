//! What a count of classes means against a target. `sql/code/timetable/attendance.sql` counts.

use serde::Serialize;

/// Whether attendance is under a percentage.
pub fn is_below(attended: i64, held: i64, target: i64) -> bool {
    100 * attended < target * held
}

/// One course, as the variables of a push.
#[derive(Debug, PartialEq, Serialize)]
pub struct Figures {
    pub attended: i64,
    pub held: i64,
    pub classes_left: i64,
    pub target: i64,
    /// Rounded down, so that a student just under 80 never reads "80%".
    pub percent: i64,
    /// If every class that is left is attended.
    pub best_percent: i64,
    pub below: bool,
    pub out_of_reach: bool,
    /// Classes that may be missed in a row, of those that are left.
    pub can_skip: i64,
    /// Classes to attend in a row to reach the target. None if too few are left.
    pub must_attend: Option<i64>,
}

impl Figures {
    /// None unless a class has been held and the target is above 0.
    pub fn new(attended: i64, held: i64, classes_left: i64, target: i64) -> Option<Self> {
        let below = is_below(attended, held, target);
        let out_of_reach = is_below(attended + classes_left, held + classes_left, target);
        let shortfall = target * held - 100 * attended;
        Some(Self {
            attended,
            held,
            classes_left,
            target,
            percent: (100 * attended).checked_div(held)?,
            best_percent: (100 * (attended + classes_left)).checked_div(held + classes_left)?,
            below,
            out_of_reach,
            can_skip: ((100 * attended).checked_div(target)? - held).max(0).min(classes_left),
            must_attend: match (below, out_of_reach) {
                (false, _) => Some(0),
                (true, false) => Some((shortfall + 99 - target) / (100 - target)),
                (true, true) => None,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_case_has_its_figures() {
        // attended, held, left, target => percent, best, can skip, must attend
        for ((attended, held, left, target), expected) in [
            ((8, 10, 20, 80), (80, 93, 0, Some(0))),
            ((10, 10, 20, 80), (100, 100, 2, Some(0))),
            ((10, 10, 1, 80), (100, 100, 1, Some(0))),
            ((7, 10, 20, 80), (70, 90, 0, Some(5))),
            ((7, 10, 5, 80), (70, 80, 0, Some(5))),
            ((7, 10, 4, 80), (70, 78, 0, None)),
            ((799, 1000, 9, 80), (79, 80, 0, Some(5))),
            ((9, 10, 900, 100), (90, 99, 0, None)),
            ((0, 1, 0, 1), (0, 0, 0, None)),
        ] {
            let got = Figures::new(attended, held, left, target).unwrap();
            let got = (got.percent, got.best_percent, got.can_skip, got.must_attend);
            assert_eq!(got, expected, "{attended} of {held}, {left} left, target {target}");
        }
        assert_eq!(Figures::new(0, 0, 5, 80), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

        #[test]
        fn the_advice_is_true_and_the_best_there_is(
            attended in 0..60i64, missed in 0..20i64, left in 0..60i64, target in 1..=100i64,
        ) {
            let held = attended + missed;
            let Some(figures) = Figures::new(attended, held, left, target) else { return Ok(()) };
            let needed = (0..=left).find(|more| !is_below(attended + more, held + more, target));
            let spare = (1..=left).take_while(|more| !is_below(attended, held + more, target));
            prop_assert_eq!((figures.must_attend, figures.can_skip), (needed, spare.count() as i64));
        }
    }
}
