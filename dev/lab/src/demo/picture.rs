//! NASA's HTML becomes a row that the phone can show.

use anyhow::{Result, ensure};
use attendrix_standins::Nasa;
use serde_json::json;

use super::{Demo, show};

const PICTURE: &str = "https://assets.example.com/dynamicimage/apod/pillars.jpg";
const EXPLANATION: &str = "<b>Explanation:</b> New stars form in <a href=\"/m16\">these columns</a> \
                           of cold gas.<br><br><b>Tomorrow's picture:</b> more dust";

pub fn fetch(demo: &mut Demo) -> Result<()> {
    let today = Nasa::today();
    demo.sandbox.standins.nasa().publish(json!({
        "date": today, "title": "Pillars of Gas &amp; Dust", "media_type": "image",
        "explanation": EXPLANATION, "url": "https://science.example.com/apod/pillars/",
        "hdurl": format!("{PICTURE}?w=6000&h=4000&fit=clip"),
    }));
    demo.sql("SELECT attendrix.fetch_apod();  -- pg_cron does this every night")?;
    demo.wait_until_idle()?;

    let stored = "SELECT ARRAY[title, description, image_url], (SELECT count(*) FROM apod)
                  FROM apod WHERE apod_date::text = $1";
    let row = demo.db.query_one(stored, &[&today.to_string()])?;
    let (shown, days): (Vec<String>, i64) = (row.get(0), row.get(1));
    let expected = [
        "Pillars of Gas & Dust",
        "New stars form in these columns of cold gas.",
        &format!("{PICTURE}?w=1600&fit=clip"),
    ];
    ensure!(shown == expected && days >= 7, "apod has {days} rows, and for {today} {shown:?}");

    show::line(format!("The app's apod table has the last {days} days. For {today}:"));
    for (column, value) in ["title", "description", "image_url"].iter().zip(&shown) {
        show::line(format!("  {column:<12} {value}"));
    }
    println!();
    show::checked("NASA's HTML became plain text, and its picture one of a phone's size");
    Ok(())
}
