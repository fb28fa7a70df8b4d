//! The style sheet, the scripts and the icons, which are part of the program.

use std::sync::LazyLock;

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use crate::refusal::Refusal;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &[u8]); 6] = [
    ("style.css", "text/css; charset=utf-8", include_bytes!("static/style.css")),
    ("page.js", SCRIPT, include_bytes!("static/page.js")),
    ("manifest.json", "application/manifest+json", include_bytes!("static/manifest.json")),
    ("icon.svg", "image/svg+xml", include_bytes!("static/icon.svg")),
    ("icon-192.png", "image/png", include_bytes!("static/icon-192.png")),
    ("icon-512.png", "image/png", include_bytes!("static/icon-512.png")),
];

/// In each one's address, so that a browser may keep it.
pub static VERSION: LazyLock<String> = LazyLock::new(|| {
    let hash = FILES.iter().fold(Sha256::new(), |hash, (.., bytes)| hash.chain_update(bytes));
    HEXLOWER.encode(&hash.finalize()[..4])
});

pub async fn serve(Path(name): Path<String>) -> Result<Response, Refusal> {
    let (_, kind, bytes) = FILES.iter().find(|file| file.0 == name).ok_or(Refusal::NotFound)?;
    Ok(([(CONTENT_TYPE, *kind), (CACHE_CONTROL, "public, max-age=2592000")], *bytes)
        .into_response())
}

/// It must be at the root to serve every page, and changes with the files that it keeps.
pub async fn worker() -> Response {
    let script = include_str!("static/worker.js").replace("$VERSION", &VERSION);
    ([(CONTENT_TYPE, SCRIPT), (CACHE_CONTROL, "no-cache")], script).into_response()
}
