//! The timetable office's pages. `sheets.rs` and `upload.rs` have those that import.

use std::sync::Arc;

use attendrix_import::limits;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use serde_json::Value;

use super::visit::{Fields, Posted, Visit, field, go_to};
use super::{sheets, upload};
use crate::refusal::Refusal;
use crate::state::Gateway;

const TO_READ: [&str; 5] = ["week", "announcements", "person", "history", "health"];
const WITH_FORMS: [&str; 7] =
    ["class", "add", "close", "action", "waiting", "announce", "announcement"];

pub fn routes() -> Router<Arc<Gateway>> {
    let page =
        |name| get(async move |visit: Visit| answer(&visit, show(&visit, name, Value::Null)).await);
    let receive = async |visit: Visit, files| answer(&visit, sheets::receive(&visit, files)).await;
    let preview = async |visit: Visit| answer(&visit, upload::serve(visit.clone())).await;
    let largest = DefaultBodyLimit::max(sheets::UPLOAD_BYTES + limits::ROW_BYTES);
    let mut router = Router::new()
        .route("/office", page("find"))
        .route("/office/", get(async || go_to("/office")))
        .route("/office/sheets", page("sheets").post(receive).layer(largest))
        .route(
            "/office/upload",
            get(preview).post(async move |Posted(visit, _)| preview(visit).await),
        );
    for name in TO_READ {
        router = router.route(&format!("/office/{name}"), page(name));
    }
    for name in WITH_FORMS {
        let act = async move |Posted(visit, form)| answer(&visit, act(&visit, name, &form)).await;
        router = router.route(&format!("/office/{name}"), page(name).post(act));
    }
    router
}

/// A member whose sign-in is too old for the office, or of the wrong kind, is offered a link.
async fn answer(visit: &Visit, page: impl Future<Output = Result<Response, Refusal>>) -> Response {
    let page = page.await;
    if let (Err(Refusal::NotInOffice), Some(session)) = (&page, &visit.session)
        && let Ok(own) = visit.gateway.database.own_page(session, "visitor", &Fields::new()).await
        && own["visitor"]["is_member"] == true
    {
        return visit.answer(visit.render(StatusCode::FORBIDDEN, "office/renew", own));
    }
    visit.answer(page)
}

/// What the database has for a page.
pub async fn fetch(visit: &Visit, name: &str) -> Result<Value, Refusal> {
    let shown =
        visit.gateway.database.office_page(visit.session()?, name, &visit.query, None).await?;
    if shown["page"].is_null() && shown["closed"].is_null() {
        Err(Refusal::NotFound)
    } else {
        Ok(shown)
    }
}

pub fn show_as(
    visit: &Visit,
    name: &str,
    shown: Value,
    answer: Value,
) -> Result<Response, Refusal> {
    let is_closed = shown["closed"].is_string();
    visit.show(&if is_closed { "sorry".into() } else { format!("office/{name}") }, shown, answer)
}

pub async fn show(visit: &Visit, name: &str, answer: Value) -> Result<Response, Refusal> {
    show_as(visit, name, fetch(visit, name).await?, answer)
}

async fn act(visit: &Visit, name: &str, form: &Fields) -> Result<Response, Refusal> {
    // Only an upload's own page can say what an import changes.
    let action =
        Some(field(form, "action")).filter(|action| *action != "import").unwrap_or_default();
    let answer = visit.gateway.database.office_action(visit.session()?, action, form, None).await?;
    let Some(done) = answer["done"].as_i64() else { return show(visit, name, answer).await };
    let announcement = answer["subject"].as_str().and_then(|of| of.strip_prefix("announcement "));
    Ok(go_to(&match announcement {
        Some(id) => format!("/office/announcement?id={id}"),
        None if name == "waiting" => format!("/office/waiting?done={action}"),
        None => format!("/office/action?id={done}"),
    }))
}
