//! What every route shares.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;

use crate::database::Database;
use crate::landing::Landings;
use crate::limits::Limits;
use crate::options::Options;
use crate::tokens::Tokens;
use crate::turns::Turns;

pub type Shared = State<Arc<Gateway>>;

pub struct Gateway {
    pub options: Options,
    pub database: Database,
    pub tokens: Tokens,
    pub landings: Landings,
    pub limits: Limits,
    pub turns: Turns,
}

impl Gateway {
    pub fn new(options: Options) -> Result<Self> {
        Ok(Self {
            database: Database::new(&options)?,
            tokens: Tokens::new(&options)?,
            landings: Landings::new(&options.origins),
            limits: Limits::new(&options),
            turns: Turns::new(&options),
            options,
        })
    }
}
