//! The part of JSON Schema that the providers' documents use for requests. A validator for the
//! standard would let a misspelt field through, since none of them forbids other properties.

use chrono::{DateTime, NaiveDate};
use serde_json::Value;

pub type Verdict = Result<(), String>;

pub fn require(holds: bool, otherwise: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

pub fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A schema, and all that it refers to or is composed of.
pub fn facets<'a>(document: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().map(|name| match name.strip_prefix('#') {
        Some(pointer) => document.pointer(pointer).expect("a reference that resolves"),
        None => &document["schemas"][name],
    });
    let parts = elements(&schema["allOf"]).chain(elements(&schema["anyOf"])).chain(referred);
    parts.flat_map(|part| facets(document, part)).chain([schema]).collect()
}

pub fn check(document: &Value, schema: &Value, value: &Value, at: &str) -> Verdict {
    let facets = facets(document, schema);
    for facet in &facets {
        check_itself(facet, value, at)?;
        for element in elements(value).filter(|_| facet["items"].is_object()) {
            check(document, &facet["items"], element, &format!("{at}[]"))?;
        }
    }
    let closed = facets.iter().any(|facet| facet["properties"].is_object());
    for (name, value) in value.as_object().into_iter().flatten() {
        let at = format!("{at}.{name}");
        let candidates =
            facets.iter().flat_map(|f| [&f["properties"][name], &f["additionalProperties"]]);
        match candidates.into_iter().find(|schema| schema.is_object()) {
            Some(schema) => check(document, schema, value, &at)?,
            None => require(!closed, format!("{at} is unknown"))?,
        }
    }
    Ok(())
}

fn check_itself(schema: &Value, value: &Value, at: &str) -> Verdict {
    let kind = schema["type"].as_str().unwrap_or("any");
    let fits = match kind {
        "string" => value.is_string(),
        "integer" => value.is_i64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => true,
    };
    require(fits, format!("{at} is not of type {kind}"))?;
    let text = value.as_str().unwrap_or_default();
    let format = schema["format"].as_str().unwrap_or_default();
    let well_formed = match format {
        "date-time" => DateTime::parse_from_rfc3339(text).is_ok(),
        "date" => text.parse::<NaiveDate>().is_ok(),
        _ => true,
    };
    require(well_formed, format!("{at} is not a {format}"))?;
    let allowed = &schema["enum"];
    let listed = allowed.is_null() || elements(allowed).any(|one| one == value);
    require(listed, format!("{at} is not one of {allowed}"))?;
    require(schema["readOnly"] != true, format!("{at} is read-only"))?;
    elements(&schema["required"])
        .filter_map(Value::as_str)
        .try_for_each(|name| require(!value[name].is_null(), format!("{at}.{name} is missing")))
}
