//! The multipart framing of a batch. It is read by hand because multipart crates forgive the
//! mistakes that this is here to catch.

use std::{collections::HashSet, fmt::Write};

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode, header::HeaderName};

use super::{Google, GoogleError, errors::malformed, oauth};
use crate::{
    Reply, Route,
    http::{Answer, Request},
};

/// The lower of the two published limits.
const MAX_PARTS: usize = 50;

pub(crate) struct Part {
    content_id: Option<String>,
    pub request: Request,
    /// The call to make, or why it is not made.
    pub call: Answer<Route>,
}

fn bad(why: &str) -> Reply {
    malformed("badRequest", &format!("Invalid batch: {why}"))
}

/// The parts, in the order to run and answer them, which is not the order they were sent in.
pub(crate) fn split(google: &Google, outer: &Request) -> Answer<Vec<Part>> {
    let content_type = outer.header("content-type").filter(|_| outer.has_type("multipart/mixed"));
    let boundary = content_type
        .and_then(|value| value.split(';').find_map(|p| p.trim().strip_prefix("boundary=")));
    let boundary =
        boundary.ok_or_else(|| bad("not multipart/mixed with a boundary"))?.trim_matches('"');
    let text = format!("\r\n{}", str::from_utf8(&outer.body).map_err(|_| bad("not UTF-8"))?);
    let delimiter = format!("\r\n--{boundary}");
    let mut sections: Vec<&str> = text.split(&delimiter).skip(1).collect();
    if sections.pop().is_none_or(|last| last.trim_end() != "--") {
        return Err(bad("no closing boundary after a CRLF"));
    }
    if !(1..=MAX_PARTS).contains(&sections.len()) {
        return Err(bad(&format!("{} parts, where 1 to {MAX_PARTS} are allowed", sections.len())));
    }
    let mut parts =
        sections.iter().map(|section| read_part(section, outer)).collect::<Answer<Vec<Part>>>()?;

    let store = google.store.lock();
    if store.options.outer_401 {
        parts.iter().try_for_each(|part| oauth::authenticate(&store, &part.request).map(drop))?;
    }
    let (mut ids, mut events) = (HashSet::new(), HashSet::new());
    for part in &mut parts {
        if part.content_id.as_ref().is_some_and(|id| !ids.insert(id.clone())) {
            return Err(bad("two parts share a Content-ID"));
        }
        if part
            .request
            .event_id()
            .is_some_and(|id| !events.insert((part.request.segments[3].clone(), id)))
        {
            part.call =
                Err(GoogleError::conflict().violation("two calls for one event in a batch"));
        }
    }
    // Seeded, so that a run can be repeated; the first part never stays first.
    parts.rotate_left(1);
    fastrand::Rng::with_seed(parts.len() as u64).shuffle(&mut parts[1..]);
    Ok(parts)
}

fn read_part(section: &str, outer: &Request) -> Answer<Part> {
    let mime = section.strip_prefix("\r\n").and_then(|section| section.split_once("\r\n\r\n"));
    let (mime, call) = mime.ok_or_else(|| bad("a part has no blank line after its headers"))?;
    let mime_header = |wanted: &str| {
        let mut headers = mime.split("\r\n").filter_map(|line| line.split_once(':'));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    if mime_header("content-type") != Some("application/http") {
        return Err(bad("a part is not application/http"));
    }

    // A bodiless call may share its blank line with the boundary.
    let (head, body) = call.split_once("\r\n\r\n").unwrap_or((call.trim_end(), ""));
    let head = format!("{head}\r\n\r\n");
    let mut slots = [httparse::EMPTY_HEADER; 16];
    let mut parsed = httparse::Request::new(&mut slots);
    let complete = parsed.parse(head.as_bytes()) == Ok(httparse::Status::Complete(head.len()));
    let (true, Some(method), Some(target)) = (complete, parsed.method, parsed.path) else {
        return Err(bad("a part is not an HTTP request with CRLF line ends"));
    };
    let inherited = outer.headers.iter().filter(|(name, _)| !name.as_str().starts_with("content-"));
    let mut headers: HeaderMap =
        inherited.map(|(name, value)| (name.clone(), value.clone())).collect();
    for header in parsed.headers {
        let name =
            HeaderName::try_from(header.name).map_err(|_| bad("a header name is illegal"))?;
        headers
            .insert(name, header.value.try_into().map_err(|_| bad("a header value is illegal"))?);
    }

    let mut request =
        Request::new(method, target, headers, Bytes::copy_from_slice(body.as_bytes()));
    request.in_batch = true;
    for (name, value) in &outer.query.0 {
        if request.query.get(name).is_none() {
            request.query.0.push((name.clone(), value.clone()));
        }
    }
    let length = request.header("content-length").map(str::parse::<usize>);
    if length.is_some_and(|length| length != Ok(body.len()) && length != Ok(body.trim_end().len()))
    {
        return Err(bad("a part's Content-Length is wrong"));
    }
    let call = request.route.filter(|route| route.is_calendar());
    let call =
        call.ok_or_else(|| GoogleError::not_found().violation("not the path of a Calendar call"));
    Ok(Part { content_id: mime_header("content-id").map(String::from), request, call })
}

pub(crate) fn join(google: &Google, replies: &[(&Part, Reply)]) -> Reply {
    let end = if google.store.lock().options.equals_in_boundary { "=_AA-x=" } else { "" };
    let boundary = format!("batch_{}{end}", uuid::Uuid::new_v4().simple());
    let mut body = Vec::new();
    for (part, reply) in replies {
        let mut head = format!("--{boundary}\r\nContent-Type: application/http\r\n");
        if let Some(id) = &part.content_id {
            let (bracket, id) = id.strip_prefix('<').map_or(("", id.as_str()), |id| ("<", id));
            let _ = write!(head, "Content-ID: {bracket}response-{id}\r\n");
        }
        let reason =
            StatusCode::from_u16(reply.status).ok().and_then(|status| status.canonical_reason());
        let _ = write!(head, "\r\nHTTP/1.1 {} {}\r\n", reply.status, reason.unwrap_or("Unknown"));
        for (name, value) in &reply.headers {
            let _ = write!(head, "{name}: {value}\r\n");
        }
        for piece in [head.as_bytes(), b"Vary: Origin\r\n\r\n", &reply.body, b"\r\n"] {
            body.extend_from_slice(piece);
        }
    }
    body.extend_from_slice(format!("--{boundary}--\r\n").as_bytes());
    Reply::new(200, body).header("content-type", format!("multipart/mixed; boundary={boundary}"))
}
