//! Whether a student gets a push, in which words, by which channel, and with whom it shares a call.

pub mod batch;
pub mod cap;
pub mod decide;
pub mod device;
mod direction;
pub mod greeting;
pub mod group;
pub mod quiet;
pub mod route;
pub mod template;
pub mod vars;
pub mod wording;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// What a phone shows and does.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Text {
    pub title: String,
    pub body: String,
    pub deep_link: Option<String>,
}

/// A row of `attendrix.active_notification_types`.
#[derive(Clone, Debug, Deserialize)]
pub struct NotificationType {
    pub notification_type: String,
    pub enabled: bool,
    pub urgent: bool,
    pub collapses: bool,
    pub quiet_hours: quiet::Policy,
    pub channels: Vec<route::ChannelKind>,
    pub in_inbox: bool,
}

/// All types and their templates.
#[derive(Default)]
pub struct Catalogue {
    pub types: HashMap<String, NotificationType>,
    pub wording: wording::Wording,
}

/// The catalogue as the database hands it over.
#[derive(Deserialize)]
pub struct CatalogueRows {
    pub types: Vec<NotificationType>,
    pub templates: Vec<wording::TemplateRow>,
}

impl From<CatalogueRows> for Catalogue {
    fn from(rows: CatalogueRows) -> Self {
        Self {
            types: rows.types.into_iter().map(|row| (row.notification_type.clone(), row)).collect(),
            wording: wording::Wording::new(rows.templates),
        }
    }
}
