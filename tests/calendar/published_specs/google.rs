//! A request against Google's discovery document for Calendar.

use attendrix_standins::{RecordedRequest, Route};
use serde_json::Value;

use attendrix_tests::schema::{self, Verdict, elements, facets, require};

const SCOPE: &str = "https://www.googleapis.com/auth/calendar.app.created";

pub fn check(document: &Value, request: &RecordedRequest) -> Verdict {
    if request.route == Route::Batch {
        return require(document["batchPath"] == request.path[1..], "not the batch path");
    }
    let method = method(document, request).ok_or("no such method")?;
    require(elements(&method["scopes"]).any(|scope| scope == SCOPE), "not within our scope")?;
    for (name, text) in &request.query {
        let known = [&method["parameters"][name], &document["parameters"][name]];
        let parameter = known.into_iter().find(|parameter| parameter["location"] == "query");
        let parameter = parameter.ok_or(format!("{name} is unknown"))?;
        let value = match parameter["type"] == "string" {
            true => text.as_str().into(),
            false => text.parse().unwrap_or_default(),
        };
        schema::check(document, parameter, &value, name)?;
        if name == "fields" {
            check_selection(document, &method["response"], text)?;
        }
    }
    if method["request"].is_null() {
        return require(request.body.is_null(), "the method takes no body");
    }
    schema::check(document, &method["request"], &request.body, "body")?;
    let properties = facets(document, &method["request"])[0]["properties"].as_object();
    properties.into_iter().flatten().try_for_each(|(name, property)| {
        let needed = elements(&property["annotations"]["required"]).any(|id| *id == method["id"]);
        require(!needed || !request.body[name].is_null(), format!("{name} is missing"))
    })
}

fn method<'a>(document: &'a Value, request: &RecordedRequest) -> Option<&'a Value> {
    let path: Vec<_> =
        request.path.strip_prefix(document["basePath"].as_str()?)?.split('/').collect();
    let resources = document["resources"].as_object()?.values();
    resources
        .filter_map(|resource| resource["methods"].as_object())
        .flat_map(|all| all.values())
        .find(|method| {
            let template: Vec<_> = method["path"].as_str().unwrap_or_default().split('/').collect();
            method["httpMethod"] == request.method
                && template.len() == path.len()
                && template
                    .iter()
                    .zip(&path)
                    .all(|(part, sent)| part.starts_with('{') || part == sent)
        })
}

/// A selection such as `nextPageToken,items(id,status)`.
fn check_selection(document: &Value, response: &Value, selection: &str) -> Verdict {
    let mut within = vec![response];
    for piece in selection.split_inclusive([',', '(', ')']) {
        let name = piece.trim_end_matches([',', '(', ')']);
        let field = &facets(document, within[within.len() - 1])[0]["properties"][name];
        require(name.is_empty() || field.is_object(), format!("the reply has no field {name}"))?;
        if piece.ends_with('(') {
            within.push(field.get("items").unwrap_or(field));
        } else if piece.ends_with(')') {
            within.pop();
        }
    }
    Ok(())
}
