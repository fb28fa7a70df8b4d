//! Chooses a template by type, language and tone, and renders it.

use std::collections::{HashMap, HashSet};

use minijinja::{Environment, Value};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::form_urlencoded::byte_serialize;

use super::vars::Vars;
use super::{Text, direction, template};

/// With the link and the data these stay well inside the 4 kB that Apple and Google deliver.
pub const MAX_TITLE_BYTES: usize = 200;
pub const MAX_BODY_BYTES: usize = 1000;
const MAX_LINK_BYTES: usize = 500;

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Direct,
    #[default]
    Playful,
    Roast,
    Motivational,
}

impl Tone {
    pub const ALL: [Self; 4] = [Self::Direct, Self::Playful, Self::Motivational, Self::Roast];

    /// Any letter case; anything unknown is the app's default.
    pub fn read(name: Option<&str>) -> Self {
        match name.unwrap_or_default().trim().to_ascii_lowercase().as_str() {
            "direct" => Self::Direct,
            "roast" => Self::Roast,
            "motivational" => Self::Motivational,
            _ => Self::default(),
        }
    }
}

/// A row of `attendrix.active_notification_templates`.
#[derive(Clone, Debug, Deserialize)]
pub struct TemplateRow {
    pub notification_type: String,
    pub tone: Tone,
    pub language: String,
    pub title: String,
    pub body: String,
    pub deep_link: Option<String>,
}

/// Which words are wanted.
pub struct Voice<'a> {
    pub notification_type: &'a str,
    pub tone: Tone,
    pub language: Option<&'a str>,
    /// Picks among variants; none picks the first. Equal seeds let equal pushes share a call.
    pub seed: Option<&'a str>,
}

#[derive(Default)]
pub struct Wording {
    /// Templates are named by their own source.
    env: Option<Environment<'static>>,
    by_type: HashMap<String, Vec<TemplateRow>>,
    /// The types with a template that names `first_name`.
    greeting: HashSet<String>,
}

impl Wording {
    /// Variants keep the order of `rows`.
    pub fn new(rows: Vec<TemplateRow>) -> Self {
        let mut env = template::environment();
        env.set_loader(|source| Ok(Some(source.to_owned())));
        let mut by_type: HashMap<String, Vec<TemplateRow>> = HashMap::new();
        let mut greeting = HashSet::new();
        for row in rows {
            let parts = [&row.title, &row.body, row.deep_link.as_deref().unwrap_or_default()];
            if parts.iter().any(|part| part.contains("first_name")) {
                greeting.insert(row.notification_type.clone());
            }
            by_type.entry(row.notification_type.clone()).or_default().push(row);
        }
        Self { env: Some(env), by_type, greeting }
    }

    pub fn greets(&self, notification_type: &str) -> bool {
        self.greeting.contains(notification_type)
    }

    pub fn render(&self, voice: &Voice<'_>, vars: &Vars) -> Result<Text, String> {
        // A reason may be a bereavement, and nothing light may stand beside it.
        let has_reason =
            vars.contains_key("reason") || vars.get("has_reasons") == Some(&true.into());
        let voice = &Voice { tone: if has_reason { Tone::Direct } else { voice.tone }, ..*voice };
        let (Some(env), Some(row)) = (&self.env, self.choose(voice)) else {
            return Err(format!(
                "notification type \"{}\" has no English template",
                voice.notification_type
            ));
        };
        let run = |source: &str, vars: &Value| {
            let compiled = env.get_template(source).map_err(template::describe)?;
            template::run(&compiled, vars).map_err(|why| format!("the template failed: {why}"))
        };
        let plain = Value::from_serialize(vars);
        let body = tidy(&run(&row.body, &plain)?, MAX_BODY_BYTES);
        if body.is_empty() {
            return Err("the template gave an empty body".into());
        }
        let deep_link = match &row.deep_link {
            Some(link) if link.contains('{') => {
                Some(run(link, &percent_encoded(vars))?.trim().to_owned())
            }
            link => link.clone(),
        };
        Ok(Text {
            title: tidy(&run(&row.title, &plain)?.replace('\n', " "), MAX_TITLE_BYTES),
            body,
            // A cut link would lead somewhere else; without one, a tap opens the app.
            deep_link: deep_link
                .filter(|link| link.len() <= MAX_LINK_BYTES && link.contains("://")),
        })
    }

    /// Language matters more than tone: region, then language, then English, each in the wanted
    /// tone or else the plainest there is.
    fn choose(&self, voice: &Voice<'_>) -> Option<&TemplateRow> {
        let rows = self.by_type.get(voice.notification_type)?;
        let tag = voice.language.unwrap_or_default().trim().to_ascii_lowercase().replace('_', "-");
        let tags = std::iter::successors(Some(tag.as_str()), |tag| Some(tag.rsplit_once('-')?.0));
        let number = voice.seed.map_or(0, |seed| usize::from(Sha256::digest(seed)[0]));
        tags.chain(["en"]).find_map(|tag| {
            std::iter::once(voice.tone).chain(Tone::ALL).find_map(|tone| {
                let variants: Vec<_> =
                    rows.iter().filter(|row| row.tone == tone && row.language == tag).collect();
                let pick = number.checked_rem(variants.len())?;
                Some(variants[pick])
            })
        })
    }
}

fn tidy(text: &str, bytes: usize) -> String {
    let printable = text.replace('\t', " ").replace(|c: char| c.is_control() && c != '\n', "");
    direction::finished(&printable, bytes)
}

/// In a link a variable can fill one segment or parameter, and never change the link's shape.
fn percent_encoded(vars: &Vars) -> Value {
    let encoded = vars.iter().map(|(name, value)| {
        // These are safe as they are, and as text 0 and false would be true in a condition.
        if value.is_i64() || value.is_boolean() {
            return (name.as_str(), Value::from_serialize(value));
        }
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let encoded: String = byte_serialize(text.as_bytes()).collect();
        (name.as_str(), encoded.replace('+', "%20").into())
    });
    encoded.collect()
}
