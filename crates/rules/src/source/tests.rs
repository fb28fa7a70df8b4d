use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const POLL: Duration = Duration::from_secs(1);

type Rows = BTreeMap<u32, u32>;

/// One table on both sides, with SQL's part played by maps. Its transactions commit in order.
struct Model {
    follower: Follower,
    now: Instant,
    shape: Shape,
    /// Each key's value, and the transaction that wrote it.
    source: BTreeMap<u32, (u32, u64)>,
    next_transaction: u64,
    mirror: Rows,
    staged: Vec<(Option<(u32, RowsQuestion)>, Rows)>,
    /// The source at the last glance.
    glanced: Rows,
    /// What reading a row costs the source, and all that has been spent.
    row_time: Duration,
    spent: Duration,
    rows_fetched: usize,
    is_locked: bool,
    report: Option<Report>,
}

fn hash(value: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as u32
}

fn is_in(key: u32, after: &Bound, until: &Bound) -> bool {
    let place = |bound: &Bound| bound.as_ref().map(|parts| parts[0].parse::<u32>().unwrap());
    place(after).is_none_or(|after| key > after) && place(until).is_none_or(|until| key <= until)
}

fn is_asked(key: u32, question: &RowsQuestion) -> bool {
    is_in(key, &question.after, &question.until)
        && question.differing.contains(&(hash(key) % question.buckets))
}

impl Model {
    fn new(rows: u32, is_slow: bool) -> Self {
        let now = Instant::now();
        let (has_xmin, is_keyed, is_ordered, needs_copy) = (true, true, true, true);
        let name = "classes".to_owned();
        let mut model = Self {
            follower: Follower::new(POLL, now),
            now,
            shape: Shape {
                name,
                is_slow,
                has_xmin,
                is_keyed,
                is_ordered,
                needs_copy,
                ..Shape::default()
            },
            source: (0..rows).map(|key| (2 * key, (0, 0))).collect(),
            next_transaction: 1,
            mirror: Rows::new(),
            staged: Vec::new(),
            glanced: Rows::new(),
            row_time: Duration::from_micros(1),
            spent: Duration::ZERO,
            rows_fetched: 0,
            is_locked: false,
            report: None,
        };
        model.run_for(POLL * 30);
        assert_eq!(model.mirror, model.contents());
        (model.spent, model.rows_fetched) = Default::default();
        model
    }

    fn contents(&self) -> Rows {
        self.source.iter().map(|(key, (value, _))| (*key, *value)).collect()
    }

    /// A value of `None` deletes.
    fn commit(&mut self, writes: impl IntoIterator<Item = (u32, Option<u32>)>) {
        for (key, value) in writes {
            match value {
                Some(value) => self.source.insert(key, (value, self.next_transaction)),
                None => self.source.remove(&key),
            };
        }
        self.next_transaction += 1;
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.turn();
        }
    }

    fn turn(&mut self) {
        let now = self.now;
        match self.follower.next(now) {
            Next::Wait(pause) => self.now += pause,
            Next::Survey | Next::Plan => {
                self.follower.take_survey(Cost::default(), now);
                let tables = vec![self.shape.clone()];
                self.follower.take_plan(Plan { tables, ..Plan::default() }, now);
            }
            Next::Probe => {
                let probe = Probe::parse(&format!("{0}:{0}:", self.next_transaction), false);
                self.follower.take_probe(probe.unwrap(), now);
            }
            Next::Report(report) => {
                self.report = Some(report);
                self.follower.take_reported();
            }
            Next::Begin(group) => {
                if self.shape.is_slow == (group == Group::Slow) {
                    self.staged.clear();
                }
                self.follower.take_begun(group);
            }
            Next::Try(_) => {
                let failure = self.is_locked.then_some(ReadError::Locked);
                self.follower.take_trial("classes", failure, now);
            }
            Next::Step(group, Step::Glance(glance))
                if self.is_locked && !glance.parts.is_empty() =>
            {
                self.follower.take_failure(group, None, ReadError::Locked, now);
            }
            Next::Step(group, step) => {
                let (answer, rows_read) = self.answer(step);
                let time = self.row_time * rows_read as u32 + Duration::from_micros(100);
                (self.now, self.spent) = (self.now + time, self.spent + time);
                self.follower.take_answer(group, answer, Cost { time, bytes: 0 });
            }
        }
    }

    fn answer(&mut self, step: Step) -> (Answer, usize) {
        match step {
            Step::Glance(glance) => {
                let tallies = glance.parts.iter().map(|part| self.tally(part)).collect();
                let snapshot = self.next_transaction.to_string();
                let read = glance.parts.len() * self.source.len() / 10;
                (Answer::Glance { snapshot, tallies, has_calls: false }, read)
            }
            Step::Digests { question, .. } => {
                let mut later =
                    self.mirror.keys().filter(|key| is_in(**key, &question.after, &None));
                let until = later.nth(question.rows as usize - 1).map(|key| vec![key.to_string()]);
                let mut mine = self.mirror.clone();
                let recent = self.staged.iter().filter(|(slice, _)| slice.is_none());
                mine.extend(recent.flat_map(|(_, rows)| rows.clone()));
                let digests = |rows: Rows, most: usize| {
                    let mut digests = Digests::default();
                    let slice =
                        rows.into_iter().filter(|(key, _)| is_in(*key, &question.after, &until));
                    for (key, value) in slice.take(most) {
                        let hashed = (key, (question.depth == Depth::Contents).then_some(value));
                        *digests.sums.entry(hash(key) % question.buckets).or_default() +=
                            i64::from(hash(hashed));
                        digests.rows += 1;
                    }
                    digests
                };
                let (mine, theirs) =
                    (digests(mine, usize::MAX), digests(self.contents(), question.most as usize));
                let read = theirs.rows as usize;
                (Answer::Digests { until, mine, theirs }, read)
            }
            Step::Rows { comparison, question, .. } => {
                let asked =
                    self.contents().into_iter().filter(|(key, _)| is_asked(*key, &question));
                let rows: Rows = asked.take(question.most as usize).collect();
                let is_full = rows.len() == question.most as usize;
                let last = rows.keys().last().filter(|_| is_full).map(|key| vec![key.to_string()]);
                let covered =
                    RowsQuestion { until: last.clone().or(question.until.clone()), ..question };
                let read = rows.len();
                self.rows_fetched += read;
                self.staged.push((Some((comparison, covered)), rows));
                (Answer::Rows { last }, read)
            }
            Step::Apply(apply) => (Answer::Applied(self.apply(&apply)), 0),
        }
    }

    fn tally(&mut self, part: &pass::Part) -> Tally {
        let since = part.since.as_ref().map_or(u64::MAX, |since| since.parse().unwrap());
        let recent = self.source.iter().filter(|(_, (_, writer))| *writer >= since);
        let recent: Rows = recent.map(|(key, (value, _))| (*key, *value)).collect();
        let tally =
            Tally { rows: self.source.len() as u64, recent: recent.len() as u64, digest: None };
        if tally.recent <= part.most {
            self.rows_fetched += recent.len();
            self.staged.push((None, recent));
        }
        self.glanced = self.contents();
        tally
    }

    fn apply(&mut self, apply: &Apply) -> Applied {
        let (change, mut mirror) = (&apply.tables[0], self.mirror.clone());
        for (slice, rows) in &self.staged {
            match slice {
                Some((comparison, _)) if *comparison != change.comparison => continue,
                Some((_, question)) => mirror.retain(|key, _| !is_asked(*key, question)),
                None => {}
            }
            mirror.extend(rows.clone());
        }
        let differs = mirror.len() as u64 != change.summary.rows;
        if !differs && apply.is_exact {
            assert!(mirror == self.glanced, "the mirror is of no one instant");
        }
        let is_done = !differs || change.may_differ;
        if is_done {
            (self.mirror, self.shape.needs_copy) = (mirror, false);
        }
        let differing = Vec::from_iter(differs.then(|| change.table.clone()));
        Applied { is_done, differing, verified: Vec::new() }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// `Model::apply` checks each instant on the way.
    #[test]
    fn whatever_is_committed_between_any_two_looks_the_mirror_comes_to_equal_the_source(
        rows in prop::sample::select(vec![0, 40, 10_000]),
        is_slow: bool,
        edits in prop::collection::vec(
            (0..20_000u32, prop::sample::select(vec![1, 1, 9, 6000]), prop::option::of(0..3u32), 0..9),
            1..25),
    ) {
        let mut model = Model::new(rows, is_slow);
        for (first, count, value, turns) in edits {
            model.commit((first..first + count).map(|key| (key, value)).chain([(first / 2, None)]));
            (0..turns).for_each(|_| model.turn());
        }
        model.run_for(POLL * 60);
        prop_assert!(model.mirror == model.contents());
    }
}

#[test]
fn an_update_fetches_its_row_and_a_deletion_one_bucket() {
    let mut model = Model::new(20_000, false);
    model.commit([(600, Some(1))]);
    model.run_for(POLL * 2);
    assert_eq!((model.mirror[&600], model.rows_fetched), (1, 1));
    model.commit([(600, None)]);
    model.run_for(POLL * 2);
    assert!(model.mirror == model.contents() && model.rows_fetched < 80, "{}", model.rows_fetched);
}

#[test]
fn while_nothing_is_committed_only_the_rotation_looks_and_it_mends_a_mirror() {
    let mut model = Model::new(20_000, false);
    model.mirror.insert(30_000, 7);
    model.run_for(POLL * 500);
    assert_eq!(model.spent, Duration::ZERO);
    assert!(model.report.as_ref().unwrap().current[0].unwrap() >= model.now - POLL);
    model.run_for(POLL * 100);
    assert!(model.mirror == model.contents());
}

#[test]
fn however_costly_and_busy_a_table_is_the_looks_take_under_a_twentieth_of_the_time() {
    for is_slow in [false, true] {
        let mut model = Model::new(2000, is_slow);
        model.row_time = Duration::from_micros(900);
        let began = model.now;
        for key in 0..1500 {
            model.commit([(2 * key, None), (2 * key + 1, Some(1))]);
            model.run_for(POLL);
        }
        let share = model.spent.div_duration_f64(model.now - began);
        assert!((0.02..0.05).contains(&share), "{share}");
        assert!(model.mirror.contains_key(&2001), "it has fallen behind for good");
    }
}

#[test]
fn a_locked_table_is_waited_for_then_named_and_left_out_and_then_taken_up_again() {
    let mut model = Model::new(40, false);
    model.commit([(1, Some(1))]);
    let locked_at = model.now;
    model.is_locked = true;
    model.run_for(POLL * 20);
    let report = model.report.take().unwrap();
    assert!(report.current[0].unwrap() < locked_at);
    assert_eq!(report.tables[0].fault.as_deref(), Some("is locked at the source"));

    model.run_for(POLL * 20);
    let report = model.report.take().unwrap();
    assert!(report.current[0].unwrap() > locked_at && !report.tables[0].is_current);

    model.is_locked = false;
    model.run_for(POLL * 3);
    let report = model.report.take().unwrap();
    assert!(model.mirror == model.contents() && report.tables[0].is_current);
    assert_eq!(report.tables[0].fault, None);
}

#[test]
fn a_probe_is_quiet_only_if_no_transaction_but_ours_has_ended() {
    for (earlier, later, is_quiet) in [
        ("10:10:", "10:10:", true),
        ("10:10:", "11:11:", false),
        ("50:50:", "51:51:", true),
        ("49:49:", "49:51:49", true),
        ("49:49:", "51:51:", false),
        ("7:10:7,8", "7:10:7,8", true),
        ("7:10:7,8", "7:10:7", false),
        ("10:10:", "9:9:", false),
        ("10:10: standby", "10:10: standby", true),
        ("7:10: standby", "7:10: standby", false),
        ("10:10:", "4000000000000:4000000000000:", false),
    ] {
        let [before, after] = [earlier, later].map(|probe| {
            Probe::parse(probe.trim_end_matches(" standby"), probe.ends_with("standby")).unwrap()
        });
        assert_eq!(after.is_quiet_since(&before, &[50]), is_quiet, "{earlier} and {later}");
    }
    assert_eq!(Probe::parse("10:x:", false), None);
}

#[test]
fn only_an_address_on_this_machine_may_leave_out_its_sslmode() {
    for (options, lacks) in [
        ("dbname=app", false),
        ("host=/run/postgresql", false),
        ("host=LocalHost,127.0.0.2,::1", false),
        ("host=db.example.com", true),
        ("host=localhost,db.example.com", true),
        ("host=localhost hostaddr=192.0.2.1", true),
        ("host=localhost.example.com sslmode=", true),
        ("service=production", true),
        ("host=db.example.com sslmode=require", false),
    ] {
        let pairs = options.split(' ').filter_map(|pair| pair.split_once('='));
        let options = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        assert_eq!(lacks_sslmode(&options), lacks, "{options:?}");
    }
}
