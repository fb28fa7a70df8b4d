//! The job worker.

use crate::error::Result;
use crate::worker::{Done, Feature, Kind, Report, Turn};

#[derive(Default)]
pub struct Jobs;

impl Feature for Jobs {
    const KIND: Kind = Kind::Job;
    const PROVIDERS: &'static [&'static str] = &[];
    type Call = ();
    type Outcome = ();

    fn threads() -> usize {
        1
    }

    fn plan(&mut self, _: &mut Turn<Self>) -> Result<()> {
        Ok(())
    }

    fn call(_: &()) -> Report<()> {
        Report::done(())
    }

    fn settle(&mut self, _: &[&Done<Self>]) -> Result<()> {
        Ok(())
    }
}
