//! What waits to be published, and the two ways in which it leaves.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use attendrix_sandbox::wait::{PATIENCE, until};

use super::{Demo, show};

const PENDING: &str = "SELECT change, students, why, publishes_at - now() AS leaves_in\n\
                       FROM attendrix.pending_changes ORDER BY change;";

/// Shows what waits, and fails unless it is these changes, of so many students each, all settling.
pub fn show_settling(demo: &mut Demo, expected: &[(&str, usize)]) -> Result<()> {
    show::sql(PENDING);
    let query = PENDING.trim_end_matches(';');
    let query = format!("SELECT *, extract(epoch FROM leaves_in)::float8 FROM ({query}) AS shown");
    let rows = demo.db.query(&query, &[])?;
    let mut found = Vec::new();
    for row in &rows {
        let (change, students, why): (&str, i64, &str) = (row.get(0), row.get(1), row.get(2));
        ensure!(why == "settling", "a class that is {change} waits for: {why}");
        let seconds: f64 = row.get(4);
        show::line(format!("  {change:<10} {students:>2} students   {why}   {seconds:.1} s"));
        found.push((change, students as usize));
    }
    println!();
    ensure!(found == expected, "{found:?} is pending, and not {expected:?}");
    Ok(())
}

pub fn require_no_news(demo: &Demo, since: SystemTime) -> Result<()> {
    let early: usize = demo.students.iter().map(|&student| demo.news(student, since).len()).sum();
    ensure!(early == 0, "{early} pushes left early");
    Ok(())
}

/// Lets what is pending leave by itself.
pub fn wait(demo: &mut Demo) -> Result<()> {
    until("nothing is pending", PATIENCE, || {
        Ok(demo.db.query("SELECT FROM attendrix.pending_changes", &[])?.is_empty())
    })?;
    demo.wait_until_idle()
}

pub fn release(demo: &mut Demo) -> Result<()> {
    demo.sql("SELECT attendrix.release_changes();  -- or wait ten seconds")?;
    demo.wait_until_idle()
}
