//! From one entry of a reply to one row of the app's table.

use chrono::NaiveDate;
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::{Api, html};

const FIRST_DAY: NaiveDate = NaiveDate::from_ymd_opt(1995, 6, 16).expect("a date");
/// Originals run to 8,000 pixels.
const PHONE_WIDTH: u32 = 1600;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Media {
    Image,
    Video,
    Other,
}

/// The fields are named after the app's columns.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Picture {
    pub apod_date: NaiveDate,
    pub title: String,
    pub description: String,
    pub media_type: Media,
    /// The picture, or a still of the video.
    pub image_url: Option<String>,
    pub hd_image_url: Option<String>,
    /// The video, or else the article.
    pub share_url: Option<String>,
    pub copyright: Option<String>,
}

/// The row for an entry, or why it must not be stored.
pub fn read(api: Api, entry: &Value, today: NaiveDate) -> Result<Picture, String> {
    let field = |name: &str| entry[name].as_str().unwrap_or_default();
    let line = |name| match api {
        Api::Current => html::line(field(name)),
        Api::Legacy => html::tidy(field(name)),
    };
    let date: NaiveDate = field("date").parse().map_err(|_| "an entry has no readable date")?;
    // The app shows the newest row, so one from the future would stay on show.
    if date < FIRST_DAY || (date - today).num_days() > 1 {
        return Err(format!("an entry is dated {date}, which cannot be"));
    }
    if ["url", "hdurl"].iter().any(|name| field(name).contains("/nasa-logo")) {
        return Err(format!("the entry for {date} is a placeholder with NASA's logo"));
    }
    let title = line("title");
    if title.is_empty() {
        return Err(format!("the entry for {date} has no title"));
    }

    let is_video = matches!(field("media_type"), "video" | "iframe");
    let still =
        |name| address(field(name)).filter(|url| !url.path().ends_with("/news-thumbnail.png"));
    let (image, hd_image, share) = match api {
        Api::Current => {
            let video = is_video.then(|| html::video_source(field("basic_html"))).flatten();
            let links = [video.as_deref().unwrap_or_default(), field("permalink"), field("url")];
            (still("hdurl").map(smaller), still("hdurl"), links.into_iter().find_map(address))
        }
        Api::Legacy if field("media_type") == "image" => {
            (still("url").or_else(|| still("hdurl")), still("hdurl"), None)
        }
        Api::Legacy => (still("thumbnail_url"), None, address(field("url"))),
    };
    let explanation = match api {
        Api::Current => html::prose(field("explanation")),
        Api::Legacy => html::tidy(field("explanation")),
    };
    Ok(Picture {
        apod_date: date,
        title,
        description: without_label_and_teaser(&explanation).to_owned(),
        media_type: match (is_video, &image) {
            (true, _) => Media::Video,
            (false, Some(_)) => Media::Image,
            (false, None) => Media::Other,
        },
        image_url: image.map(String::from),
        hd_image_url: hd_image.map(String::from),
        share_url: share.map(String::from),
        copyright: ["copyright", "credit"].into_iter().map(line).find(|text| !text.is_empty()),
    })
}

/// A web address; embedded players come without a scheme.
fn address(text: &str) -> Option<Url> {
    let scheme = if text.trim().starts_with("//") { "https:" } else { "" };
    let url = Url::parse(&format!("{scheme}{}", text.trim())).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn smaller(mut url: Url) -> Url {
    let width = url.query_pairs().find(|(name, _)| name == "w").and_then(|(_, w)| w.parse().ok());
    if url.path().contains("/dynamicimage/") && width.is_none_or(|w: u32| w > PHONE_WIDTH) {
        url.set_query(Some(&format!("w={PHONE_WIDTH}&fit=clip")));
    }
    url
}

fn without_label_and_teaser(text: &str) -> &str {
    let text = text.strip_prefix("Explanation:").unwrap_or(text);
    let teaser = ["Tomorrow's picture:", "Tomorrow’s picture:"].iter().find_map(|t| text.find(t));
    text[..teaser.unwrap_or(text.len())].trim()
}
