//! Seeded property tests of the rules that decide, word and group pushes.

mod calls;
mod cap;
mod clocks;
mod direction;
mod greetings;
mod routes;
mod templates;
mod text;

use attendrix_rules::Instant;
use attendrix_rules::push::Catalogue;
use attendrix_rules::push::route::{ChannelKind, Router};
use chrono::DateTime;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

const NOW: Instant = DateTime::from_timestamp(1_800_000_000, 0).expect("in range");

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

/// The type `news`, with one template for each tone, title, body and link given.
fn catalogue(templates: &[[&str; 4]]) -> Catalogue {
    let templates = templates.iter().map(|[tone, title, body, link]| {
        json!({"notification_type": "news", "tone": tone, "language": "en", "title": title, "body": body, "deep_link": link})
    });
    let rows = json!({
        "types": [{"notification_type": "news", "enabled": true, "urgent": false, "collapses": false, "quiet_hours": "hold", "channels": ChannelKind::ALL, "in_inbox": true}],
        "templates": Vec::from_iter(templates),
    });
    serde_json::from_value::<attendrix_rules::push::CatalogueRows>(rows).unwrap().into()
}

/// With the default channel alone.
fn router(catalogue: &Catalogue) -> Router<'_> {
    Router { catalogue, in_use: &[ChannelKind::OneSignal], addresses: Default::default() }
}
