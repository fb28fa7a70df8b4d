//! When to make a pass, over which tables, and what to do about one that cannot be read.

use std::time::{Duration, Instant};

use super::pace::Pace;
use super::pass::Known;
use super::table::{Table, TableReport};
use super::{Answer, Cost, Glance, Pass, Plan, Probe, ReadError, Shape, Step};

// In poll intervals.
/// Between plans, which follow what is done on the companion.
const PLAN_EVERY: u32 = 10;
/// Between comparisons of a table's contents, and between surveys, when nothing calls for one.
const VERIFY_EVERY: u32 = 600;
/// The others of its group wait this long for a locked table, so that no transaction is split.
const LOCK_PATIENCE: u32 = 30;

/// A pass for news runs to its end unless it comes to owe this much.
const OVERDRAFT: Duration = Duration::from_secs(2);
/// The slow tables rest for this many times what a glance at them costs.
const SLOW_REST: u32 = 80;

/// The tables that are applied together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    News,
    Slow,
}

const GROUPS: [Group; 2] = [Group::News, Group::Slow];

#[derive(Debug)]
pub enum Next {
    /// Ask the source for its catalogue, and then plan.
    Survey,
    Plan,
    Probe,
    /// Drop what is staged for the group.
    Begin(Group),
    Step(Group, Step),
    /// See whether one table can be read. Nothing is staged.
    Try(Glance),
    Report(Report),
    Wait(Duration),
}

#[derive(Debug)]
pub struct Report {
    /// By group: its tables hold all that was committed before this.
    pub current: [Option<Instant>; 2],
    pub heard: Option<Instant>,
    pub tables: Vec<TableReport>,
}

#[derive(Default)]
struct Lane {
    /// With the probe that came before it.
    pass: Option<(Pass, Probe, Instant)>,
    /// The probe before the last pass that went through.
    settled: Option<Probe>,
    current: Option<Instant>,
    /// One pass begins, or one failed step is repeated, for each probe.
    has_turn: bool,
    is_held_up: bool,
    /// What an earlier pass staged may still be there.
    has_leftovers: bool,
    rests_until: Option<Instant>,
    /// Someone waits for the group to be current as of this.
    wanted: Option<Instant>,
}

pub struct Follower {
    pub poll: Duration,
    /// Nothing works until the first copy is whole, so it is not paced.
    pub is_copying: bool,
    catalogue: String,
    tables: Vec<Table>,
    lanes: [Lane; 2],
    pace: Pace,
    probe: Option<(Probe, Instant)>,
    /// Our latest transactions at the source that wrote to none of the app's tables.
    ours: Vec<u64>,
    survey_at: Instant,
    plan_at: Instant,
    probe_at: Instant,
    is_report_due: bool,
}

impl Follower {
    pub fn new(poll: Duration, now: Instant) -> Self {
        Self {
            poll,
            is_copying: false,
            catalogue: String::new(),
            tables: Vec::new(),
            lanes: Default::default(),
            pace: Pace::new(now),
            probe: None,
            ours: Vec::new(),
            survey_at: now,
            plan_at: now,
            probe_at: now,
            is_report_due: false,
        }
    }

    pub fn catalogue(&self) -> &str {
        &self.catalogue
    }

    pub fn needs_survey(&self, now: Instant) -> bool {
        self.survey_at <= now
    }

    pub fn next(&mut self, now: Instant) -> Next {
        self.pace.advance(now);
        if self.needs_survey(now) {
            return Next::Survey;
        } else if self.plan_at <= now {
            return Next::Plan;
        } else if self.probe_at <= now {
            return Next::Probe;
        } else if self.is_report_due {
            return Next::Report(self.report());
        } else if let Some(table) = self.on_trial(now) {
            return Next::Try(table.member().trial());
        }
        let work = GROUPS.into_iter().find_map(|group| self.work(group, now));
        work.unwrap_or_else(|| Next::Wait(self.probe_at - now))
    }

    /// Has the group brought up to date now. What that costs is owed.
    pub fn hurry(&mut self, group: Group, now: Instant) {
        self.lanes[group as usize].wanted = Some(now);
        self.probe_at = self.probe_at.min(now);
    }

    pub fn resurvey(&mut self, now: Instant) {
        self.survey_at = now;
    }

    pub fn note_own_transaction(&mut self, id: u64) {
        self.ours.insert(0, id);
        self.ours.truncate(16);
    }

    pub fn take_survey(&mut self, cost: Cost, now: Instant) {
        self.pace.spend(Group::News, cost.time);
        self.survey_at = now + self.poll * VERIFY_EVERY;
    }

    /// Forgets all about a table that may have changed without a row being written.
    pub fn take_plan(&mut self, mut plan: Plan, now: Instant) {
        (self.catalogue, self.plan_at) = (plan.catalogue, now + self.poll * PLAN_EVERY);
        let mut earlier = std::mem::take(&mut self.tables);
        for shape in plan.tables {
            let traits = |shape: &Shape| (shape.is_slow, shape.is_stopped, shape.needs_copy);
            let same = earlier.iter().position(|Table { shape: old, .. }| {
                (&old.name, &old.signature, traits(old))
                    == (&shape.name, &shape.signature, traits(&shape))
            });
            let kept = same.map(|at| earlier.remove(at));
            self.is_report_due |= kept.is_none();
            let known = Known { since: plan.since.remove(&shape.name), summary: None };
            let mut table = kept.unwrap_or_else(|| Table::knowing(known));
            table.shape = shape;
            self.tables.push(table);
        }
        earlier.iter().for_each(|gone| self.abandon(gone.group()));
    }

    /// `asked` is when the question left.
    pub fn take_probe(&mut self, probe: Probe, asked: Instant) {
        (self.probe, self.probe_at) = (Some((probe, asked)), asked + self.poll);
        for group in GROUPS {
            let is_quiet = self.is_quiet(group);
            let lane = &mut self.lanes[group as usize];
            (lane.has_turn, lane.is_held_up) = (true, false);
            if is_quiet {
                lane.settled = self.probe.as_ref().map(|(probe, _)| probe.clone());
                (lane.current, lane.wanted) = (Some(asked), None);
            }
        }
        self.is_report_due = true;
    }

    pub fn take_reported(&mut self) {
        self.is_report_due = false;
        self.tables.iter_mut().for_each(|table| table.is_verification_new = false);
    }

    pub fn take_begun(&mut self, group: Group) {
        self.lanes[group as usize].has_leftovers = false;
    }

    pub fn take_answer(&mut self, group: Group, answer: Answer, cost: Cost) {
        if !self.is_copying {
            self.pace.spend(group, cost.time);
        }
        let lane = &mut self.lanes[group as usize];
        if group == Group::Slow && matches!(answer, Answer::Glance { .. }) {
            lane.rests_until = lane.rests_until.map(|until| until + cost.time * SLOW_REST);
        }
        let Some((pass, ..)) = &mut lane.pass else { return };
        pass.answer(answer, cost);
        if pass.step().is_none() {
            self.finish(group);
        }
    }

    /// A step failed. With no culprit, each table of a glance is tried alone.
    pub fn take_failure(
        &mut self,
        group: Group,
        culprit: Option<&str>,
        why: ReadError,
        now: Instant,
    ) {
        let lane = &mut self.lanes[group as usize];
        let Some((pass, ..)) = &mut lane.pass else { return };
        let is_too_much = matches!(why, ReadError::TooMuch(_));
        lane.is_held_up = true;
        if is_too_much && pass.shrink() {
            return;
        }
        if why != ReadError::Locked {
            self.resurvey(now);
        }
        match (pass_step(&self.lanes[group as usize]), culprit) {
            (_, Some(table)) => self.blame(table, why, now),
            (Some(Step::Glance(glance)), _) => {
                let is_suspect = |table: &&mut Table| {
                    glance.parts.iter().any(|part| part.table == table.shape.name)
                };
                for table in self.tables.iter_mut().filter(is_suspect) {
                    table.trial_at = Some(now);
                    if is_too_much {
                        // It may have been the recent rows, which a comparison fetches in parts.
                        table.known = Known::default();
                    }
                }
                if is_too_much {
                    self.abandon(group);
                }
            }
            _ => {}
        }
    }

    /// The companion could not take a step now, which is nobody's fault.
    pub fn hold_up(&mut self, group: Group) {
        self.lanes[group as usize].is_held_up = true;
    }

    /// Failed looks and trials are at the slow tables' cost, so that one bad table starves no news.
    pub fn take_waste(&mut self, time: Duration) {
        self.pace.spend(Group::Slow, time);
    }

    pub fn take_trial(&mut self, table: &str, failure: Option<ReadError>, now: Instant) {
        match failure {
            Some(why) => self.blame(table, why, now),
            None => self.named(table).for_each(|table| table.trial_at = None),
        }
    }

    fn named(&mut self, name: &str) -> impl Iterator<Item = &mut Table> {
        self.tables.iter_mut().filter(move |table| table.shape.name == name)
    }

    fn blame(&mut self, name: &str, why: ReadError, now: Instant) {
        let poll = self.poll;
        self.named(name).for_each(|table| table.blame(why.clone(), poll, now));
        self.is_report_due = true;
    }

    fn abandon(&mut self, group: Group) {
        let lane = &mut self.lanes[group as usize];
        lane.has_turn |= lane.pass.take().is_some();
    }

    fn on_trial(&self, now: Instant) -> Option<&Table> {
        let may_waste = self.pace.allows(Group::Slow, Duration::ZERO);
        self.tables.iter().find(|table| {
            let is_costly = matches!(table.fault, Some((ReadError::TooMuch(_), _)));
            table.trial_at.is_some_and(|at| at <= now) && (may_waste || !is_costly)
        })
    }

    fn is_quiet(&self, group: Group) -> bool {
        let (Some((probe, _)), Some(settled)) = (&self.probe, &self.lanes[group as usize].settled)
        else {
            return false;
        };
        let mut readable = self.tables.iter().filter(|table| table.is_readable_in(group));
        probe.is_quiet_since(settled, &self.ours)
            && readable.all(|table| table.is_current && table.known.summary.is_some())
    }

    fn work(&mut self, group: Group, now: Instant) -> Option<Next> {
        let mut out = self.tables.iter().filter(|t| t.group() == group && t.trial_at.is_some());
        let is_briefly_locked = |table: &Table| matches!(table.fault, Some((ReadError::Locked, since)) if now < since + self.poll * LOCK_PATIENCE);
        let lane = &self.lanes[group as usize];
        if lane.is_held_up || out.clone().any(is_briefly_locked) {
            return None;
        }
        let is_in = |pass: &Pass, table: &Table| {
            pass.members.iter().any(|member| member.shape.name == table.shape.name)
        };
        if lane.pass.as_ref().is_some_and(|(pass, ..)| out.any(|table| is_in(pass, table))) {
            self.abandon(group);
        }
        let lane = &self.lanes[group as usize];
        let is_urgent = self.is_copying || lane.wanted.is_some();
        if lane.has_leftovers {
            return Some(Next::Begin(group));
        } else if let Some(step) = pass_step(lane) {
            let overdraft = if group == Group::News { OVERDRAFT } else { Duration::ZERO };
            let may_go_on =
                is_urgent || matches!(step, Step::Apply(_)) || self.pace.allows(group, overdraft);
            return may_go_on.then_some(Next::Step(group, step));
        }
        let is_rested = lane.rests_until.is_none_or(|until| until <= now);
        let may_begin = is_urgent || is_rested && self.pace.allows(group, Duration::ZERO);
        (lane.has_turn && may_begin).then(|| self.begin(group, now)).flatten()
    }

    fn begin(&mut self, group: Group, now: Instant) -> Option<Next> {
        let (probe, asked) = self.probe.clone()?;
        let is_wanted = self.lanes[group as usize].wanted.is_some();
        let readable = || self.tables.iter().filter(|table| table.is_readable_in(group));
        let is_overdue = |table: &&Table| {
            let is_due = table.verified.is_none_or(|at| at + self.poll * VERIFY_EVERY <= now);
            is_due && table.is_current && !is_wanted
        };
        let rotating = readable().filter(is_overdue).min_by_key(|table| table.verified);
        let is_quiet = self.is_quiet(group);
        if rotating.is_none() && is_quiet {
            return None;
        }
        let member = |table: &Table| match rotating {
            Some(chosen) if chosen.shape.name == table.shape.name => table.rotating_member(),
            _ => table.member(),
        };
        let pass = Pass::new(readable().map(member).collect(), group == Group::News, is_quiet);
        let lane = &mut self.lanes[group as usize];
        (lane.pass, lane.has_turn, lane.has_leftovers) = (Some((pass, probe, asked)), false, true);
        lane.rests_until = (group == Group::Slow).then(|| asked + self.poll * 2);
        Some(Next::Begin(group))
    }

    fn finish(&mut self, group: Group) {
        let lane = &mut self.lanes[group as usize];
        let Some((pass, probe, began)) = lane.pass.take() else { return };
        // More calls may wait, or these may have had to stay.
        lane.settled = Some(probe).filter(|_| !pass.has_calls);
        lane.current = lane.current.max(Some(began));
        lane.wanted = lane.wanted.filter(|wanted| *wanted > began);
        for table in self.tables.iter_mut().filter(|table| table.group() == group) {
            let member = pass.members.iter().find(|member| member.shape.name == table.shape.name);
            table.is_current = member.is_some();
            let Some(member) = member else { continue };
            if std::mem::take(&mut table.shape.needs_copy) {
                self.plan_at = began;
            }
            table.take_pass(member, began);
        }
        self.is_report_due = true;
    }

    fn report(&self) -> Report {
        Report {
            current: self.lanes.each_ref().map(|lane| lane.current),
            heard: self.probe.as_ref().map(|(_, asked)| *asked),
            tables: self.tables.iter().map(Table::report).collect(),
        }
    }
}

fn pass_step(lane: &Lane) -> Option<Step> {
    lane.pass.as_ref().and_then(|(pass, ..)| pass.step())
}
