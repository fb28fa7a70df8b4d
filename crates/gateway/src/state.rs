//! What every route shares.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;

use crate::database::Database;
use crate::landing::Landings;
use crate::limits::Limits;
use crate::options::Options;
use crate::pages::Pages;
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
    pub pages: Option<Arc<Pages>>,
}

impl Gateway {
    pub fn new(options: Options) -> Result<Self> {
        let pages = Pages::new(&options)?.map(Arc::new);
        let origins = options.origins.iter().chain(pages.as_ref().map(|pages| &pages.origin));
        Ok(Self {
            database: Database::new(&options)?,
            tokens: Tokens::new(&options)?,
            landings: Landings::new(origins),
            limits: Limits::new(&options),
            turns: Turns::new(&options),
            pages,
            options,
        })
    }
}
