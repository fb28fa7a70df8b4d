//! Which new row of the timetable is which vanished one, so that a reload under new ids keeps its
//! calendar events. `sql/code/timetable/identity.sql` says what makes rows alike.

use std::collections::{HashMap, VecDeque};

/// Hashes of what a row may be known by, the surest first. None matches nothing.
pub type Likeness = [Option<i64>];

/// Pairs of an index of `gone` and one of `come`. A surer hash wins, and among rows that are
/// equally alike the nth that went is the nth that came.
pub fn pair_up(gone: &[&Likeness], come: &[&Likeness]) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    let mut is_taken = vec![false; gone.len()];
    let mut unpaired = Vec::from_iter(0..come.len());
    for tier in 0..gone.first().map_or(0, |likeness| likeness.len()) {
        let mut alike: HashMap<i64, VecDeque<usize>> = HashMap::new();
        for (old, likeness) in gone.iter().enumerate() {
            if let Some(hash) = likeness[tier].filter(|_| !is_taken[old]) {
                alike.entry(hash).or_default().push_back(old);
            }
        }
        unpaired.retain(|&new| {
            let found = come[new][tier].and_then(|hash| alike.get_mut(&hash)?.pop_front());
            if let Some(old) = found {
                is_taken[old] = true;
                pairs.push((old, new));
            }
            found.is_none()
        });
    }
    pairs
}

#[cfg(test)]
mod tests {
    /// A row is a word, with a letter for each hash and `-` for none.
    fn pair_up(gone: &str, come: &str) -> Vec<(usize, usize)> {
        let hashes = |word: &str| word.bytes().map(|b| (b != b'-').then_some(b.into())).collect();
        let [gone, come]: [Vec<Vec<_>>; 2] =
            [gone, come].map(|rows| rows.split_whitespace().map(hashes).collect());
        let [gone, come] =
            [&gone, &come].map(|rows| Vec::from_iter(rows.iter().map(Vec::as_slice)));
        super::pair_up(&gone, &come)
    }

    #[test]
    fn each_case_has_its_pairs() {
        for (case, gone, come, pairs) in [
            ("nothing went", "", "ax", vec![]),
            ("nothing came", "ax", "", vec![]),
            ("unlike", "ax", "by", vec![]),
            ("no hash is no match", "a-", "b-", vec![]),
            ("tiers do not mix", "ab", "ba", vec![]),
            ("a weaker hash will do", "ax", "bx", vec![(0, 0)]),
            ("the surer row wins, though it is later", "ax", "bx ax", vec![(0, 1)]),
            ("a row pairs once", "ax bx", "bx cx dx", vec![(1, 0), (0, 1)]),
            ("twins keep their order", "ax ax ax", "ax ax", vec![(0, 0), (1, 1)]),
        ] {
            assert_eq!(pair_up(gone, come), pairs, "{case}");
        }
    }
}
