//! The table, and `target/bench.json`.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use attendrix_sandbox::workspace;

/// One figure from each round.
#[derive(Clone, Default)]
pub struct Rounds(pub Vec<f64>);

impl Rounds {
    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    /// The value that this share of the others are at most.
    pub fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[((sorted.len() - 1) as f64 * share).round() as usize]
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// Round by round, so that a slow minute on the machine touches both sides.
    pub fn over(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect())
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
    keys: BTreeMap<&'static str, f64>,
}

impl Report {
    pub fn figure(&mut self, what: &str, rounds: &Rounds) {
        self.line(&format!("  {what}"), rounds, "");
    }

    pub fn single(&mut self, what: &str, value: f64) {
        self.figure(what, &Rounds(vec![value]));
    }

    /// Reports the worst of `candidates` under a key of the JSON file.
    pub fn key(&mut self, key: &'static str, candidates: &[Rounds], target: Target) {
        let badness = |rounds: &&Rounds| match target {
            Target::AtLeast(_) => -rounds.median(),
            Target::AtMost(_) => rounds.median(),
        };
        let worst = candidates
            .iter()
            .max_by(|a, b| badness(a).total_cmp(&badness(b)))
            .expect("a key has a measure");
        let (words, met) = match target {
            Target::AtLeast(bound) => (format!("at least {bound}"), worst.median() >= bound),
            Target::AtMost(bound) => (format!("at most {bound}"), worst.median() <= bound),
        };
        self.keys.insert(key, worst.median());
        self.line(key, worst, &format!("{words}: {}", if met { "met" } else { "MISSED" }));
    }

    fn line(&mut self, what: &str, rounds: &Rounds, verdict: &str) {
        let show = |value: f64| format!("{value:.*}", if value < 100.0 { 2 } else { 0 });
        let spread = match rounds.0.len() {
            1 => String::new(),
            _ => format!("{} to {}", show(rounds.quantile(0.0)), show(rounds.quantile(1.0))),
        };
        let line = format!("{what:<62}{:>9}  {spread:<18}{verdict}", show(rounds.median()));
        eprintln!("{}", line.trim_end());
        self.lines.push(line);
    }

    pub fn print(&self) {
        println!("\n{:<62}{:>9}  {:<18}Target", "Measure", "Median", "Spread");
        self.lines.iter().for_each(|line| println!("{}", line.trim_end()));
    }

    pub fn save(&self) -> Result<()> {
        if !self.keys.is_empty() {
            let path = workspace::target_dir().join("bench.json");
            fs::write(&path, serde_json::to_string_pretty(&self.keys)? + "\n")?;
            println!("\nThe keys are in {}", path.display());
        }
        Ok(())
    }
}
