//! The templates. Each name ends in `.html`, which has all that is written into it escaped.

use minijinja::value::{Kwargs, merge_maps};
use minijinja::{Environment, Error, Output, State, UndefinedBehavior, Value, context};
use tracing::error;

use super::{assets, times};
use crate::refusal::Refusal;

macro_rules! templates {
    ($($name:literal)+) => {
        [$((concat!($name, ".html"), include_str!(concat!("templates/", $name, ".html")))),+]
    };
}

pub struct Templates(Environment<'static>);

impl Templates {
    pub fn new() -> Result<Self, Error> {
        let mut env = Environment::new();
        env.set_trim_blocks(true);
        env.set_lstrip_blocks(true);
        env.set_undefined_behavior(UndefinedBehavior::Chainable);
        env.set_formatter(write);
        for (name, source) in templates! {
            "layout" "sign-in" "sign-in-link" "sorry" "leaving"
            "own/today" "own/day" "own/week" "own/inbox" "own/attendance"
            "own/report" "own/settings" "office/find" "office/week" "office/class"
            "office/add" "office/close" "office/action" "office/waiting" "office/announce"
            "office/announcement" "office/announcements" "office/person" "office/history" "office/health"
            "office/sheets" "office/upload" "office/renew" "parts/entry" "parts/days"
            "parts/field" "parts/hidden" "parts/when" "parts/confirm" "parts/steps"
            "parts/messages" "parts/actions" "parts/announcing"
        } {
            env.add_template(name, source)?;
        }
        env.add_global("version", assets::VERSION.as_str());
        env.add_function("part", part);
        env.add_function("link", link);
        env.add_filter("counted", |number: i64, one: &str, several: Option<&str>| match number {
            1 => format!("1 {one}"),
            _ => several
                .map_or_else(|| format!("{number} {one}s"), |many| format!("{number} {many}")),
        });
        env.add_filter("sentence", sentence);
        // The log's reason names a switch by its column.
        env.add_filter("reason", |words: &str| {
            let words = words.replace("notifications_enabled", "all messages, or has left");
            let words = words.replace("capped: ", "").replace("many pushes", "many messages");
            sentence(&words.replace("notif_", "news of the kind ").replace('_', " "))
        });
        times::add_filters(&mut env);
        Ok(Self(env))
    }

    /// The template sets its `title`, and is put into the layout.
    pub fn page(&self, name: &str, context: &serde_json::Value) -> Result<String, Refusal> {
        let context = Value::from_serialize(context);
        let whole = || {
            let template = self.0.get_template(&format!("{name}.html"))?;
            let (main, state) = template.render_and_return_state(&context)?;
            let (title, main) = (state.lookup("title"), Value::from_safe_string(main));
            self.0
                .get_template("layout.html")?
                .render(context! { name, title, main, ..context.clone() })
        };
        whole().map_err(|cause| {
            error!("cannot write the page {name}: {cause}");
            Refusal::Internal
        })
    }
}

/// SQL's NULL is nothing, and not the word "none".
fn write(out: &mut Output<'_>, state: &State<'_, '_>, value: &Value) -> Result<(), Error> {
    if value.is_none() { Ok(()) } else { minijinja::escape_formatter(out, state, value) }
}

/// Stands for MiniJinja's macros. Cargo would switch those on for a team's wording too.
fn part(state: &State<'_, '_>, name: &str, given: Kwargs) -> Result<Value, Error> {
    let shared = ["now", "zone", "visitor", "path", "query", "token", "once"];
    let shared =
        Value::from_iter(shared.map(|name| (name, state.lookup(name).unwrap_or_default())));
    let template = state.env().get_template(&format!("parts/{name}.html"))?;
    template.render(merge_maps([shared, given.into()])).map(Value::from_safe_string)
}

/// An address of ours. A parameter that has no value is left out.
fn link(path: &str, base: Option<Value>, given: Kwargs) -> Result<String, Error> {
    let mut query = std::collections::BTreeMap::new();
    for fields in base.into_iter().chain([given.into()]) {
        for name in fields.try_iter()? {
            query.insert(name.to_string(), fields.get_item(&name)?);
        }
    }
    query.retain(|_, value| !value.is_none() && !value.is_undefined());
    let pairs = query.iter().map(|(name, value)| (name, value.to_string()));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    Ok(if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") })
}

/// An error's words, which begin in lower case and have no full stop.
fn sentence(words: &str) -> String {
    let mut letters = words.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}
