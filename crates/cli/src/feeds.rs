//! `attendrix feeds`: calendar addresses, for the office to hand out.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use attendrix_report::spreadsheet::{self, inert};
use serde::Deserialize;

use crate::database::{self, Server, tables};

#[derive(Deserialize)]
struct Feed {
    number: Option<String>,
    name: String,
    email: Option<String>,
    secret: String,
}

const NEW_FEEDS: &str = "
    SELECT number, name, email, attendrix.create_calendar_feed(id) AS secret
    FROM attendrix_timetable.people WHERE NOT has_left AND";

pub fn run(url: Option<&str>, public_url: Option<&str>, renewed: &[String]) -> Result<()> {
    let mut db = database::connect(url)?;
    tables::take_turn(&mut db)?;
    let server = Server::of(&mut db)?;
    ensure!(server.has_tables && server.extension.is_some(), "nothing has been imported here yet");
    let setting = db.value("SELECT current_setting('attendrix.public_url', true)", &[])?;
    let base = public_url.or(setting.as_deref()).and_then(|base| url::Url::parse(base).ok());
    let base = base.filter(|base| ["http", "https"].contains(&base.scheme())).context(
        "where is the gateway? Set attendrix.public_url, or say so as in --public-url \
         https://timetable.example.edu",
    )?;

    let mut feeds: Vec<Feed> = Vec::new();
    if renewed.is_empty() {
        let lacking = "id NOT IN (SELECT user_id FROM attendrix_impl.feed) ORDER BY number, name";
        feeds = database::rows(&mut db, &format!("{NEW_FEEDS} {lacking}"), &[])?;
    }
    for person in std::collections::BTreeSet::from_iter(renewed) {
        let named = format!("{NEW_FEEDS} lower($1) IN (lower(number), email)");
        let own = database::rows(&mut db, &named, &[person.trim()])?;
        ensure!(own.len() == 1, "expected one person for \"{person}\", and found {}", own.len());
        feeds.extend(own);
    }
    let mut sheet = spreadsheet::writer();
    sheet.write_record(["id", "name", "email", "calendar"])?;
    for Feed { number, name, email, secret } in feeds {
        let texts = [number, Some(name), email].map(|text| inert(&text.unwrap_or_default()));
        let address = format!("{}/calendar/{secret}.ics", base.as_str().trim_end_matches('/'));
        sheet.write_record(texts.into_iter().chain([address]))?;
    }
    // Only a hash is kept, so an address that could not be printed must not be made.
    let mut out = std::io::stdout();
    out.write_all(&sheet.into_inner()?)
        .and_then(|()| out.flush())
        .context("no address was made")?;
    db.run("COMMIT").context("the addresses above may not work")
}
