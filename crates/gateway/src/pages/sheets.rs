//! Receiving the office's files. They are kept as they are, and `upload.rs` reads them.

use std::time::Duration;

use attendrix_import::{File, Kind, limits};
use attendrix_rules::text::{cut, one_line};
use axum::extract::Multipart;
use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::response::Response;
use serde_json::json;
use tokio::time::timeout;

use super::office;
use super::visit::{Visit, go_to};
use crate::refusal::Refusal;

/// Of all the files of one upload.
pub const UPLOAD_BYTES: usize = 2 * limits::FILE_BYTES;
const FILES: usize = 50;
const TIME: Duration = Duration::from_secs(200);

pub async fn receive(
    visit: &Visit,
    form: Result<Multipart, MultipartRejection>,
) -> Result<Response, Refusal> {
    // Nothing is read from anyone else.
    let shown = office::fetch(visit, "sheets").await?;
    let mut form = form.map_err(|_| Refusal::Forged)?;
    let received = timeout(TIME, async {
        let mut token = form.next_field().await.ok().flatten().ok_or(Refusal::Forged)?;
        let mut given = Vec::new();
        while let Some(part) = token.chunk().await.ok().flatten().filter(|_| given.len() < 100) {
            given.extend_from_slice(&part);
        }
        drop(token);
        visit.require_token(&String::from_utf8_lossy(&given))?;
        let _turn = visit.pages.sheets_turn.acquire().await;
        Ok(match files(&mut form).await {
            _ if shown["page"]["is_imported"] != true => Err("This timetable is an app's.".into()),
            Ok(files) => Ok(visit.gateway.database.keep_upload(visit.session()?, files).await?),
            Err(why) => {
                // A browser that is still sending would show a broken connection, and not the page.
                while let Ok(Some(_)) = form.next_field().await {}
                Err(why)
            }
        })
    });
    match received.await.unwrap_or(Err(Refusal::SlowBody))? {
        Ok(id) => Ok(go_to(&format!("/office/upload?id={id}"))),
        Err(why) => office::show_as(visit, "sheets", shown, json!({ "refused": why })),
    }
}

async fn files(form: &mut Multipart) -> Result<Vec<File>, String> {
    let unread = |error: MultipartError| match error.status().as_u16() {
        413 => format!("The files have over {} MB in all.", UPLOAD_BYTES >> 20),
        _ => "The files did not arrive whole. Choose them again.".to_owned(),
    };
    let mut files = Vec::new();
    while let Some(mut field) = form.next_field().await.map_err(unread)? {
        let kind = Kind::ALL.into_iter().find(|kind| field.name() == Some(&kind.to_string()));
        let name = field.file_name().filter(|name| !name.is_empty());
        let Some((kind, name)) = kind.zip(name.map(|name| cut(&one_line(name), 200))) else {
            continue;
        };
        let mut bytes = Vec::new();
        while let Some(part) = field.chunk().await.map_err(unread)? {
            bytes.extend_from_slice(&part);
            if bytes.len() > limits::FILE_BYTES {
                return Err(format!("{name} has over {} MB.", limits::FILE_BYTES >> 20));
            }
        }
        files.push(File { kind, name, part: None, bytes });
        if files.len() > FILES {
            return Err(format!("Choose at most {FILES} files."));
        }
    }
    if files.is_empty() { Err("Choose at least one file.".into()) } else { Ok(files) }
}
