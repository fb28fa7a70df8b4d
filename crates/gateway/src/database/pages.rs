//! The statements of the pages. The session is always the first argument, and alone says who asks.

use std::time::Duration;

use attendrix_import::File;
use attendrix_rules::Instant;
use serde_json::{Map, Value};
use tokio::time::Instant as Deadline;
use tokio_postgres::types::{FromSql, Type};
use uuid::Uuid;

use super::pool::Argument;
use super::{Database, column, flag, id, text};
use crate::refusal::Refusal;

/// Releasing or importing a university's semester takes about a minute.
const OFFICE_TIME: Duration = Duration::from_secs(240);

type Fields = Map<String, Value>;

fn call(session: &str, name: &str, fields: &Fields) -> Vec<Argument> {
    let fields = (Box::new(Value::Object(fields.clone())) as _, Type::JSONB);
    vec![text(Some(session)), text(Some(name)), fields]
}

impl Database {
    /// False if the server sends no mail.
    pub async fn ask_for_link(&self, address: &str) -> Result<bool, Refusal> {
        self.value("SELECT attendrix.ask_for_sign_in_link($1)", vec![text(Some(address))]).await
    }

    /// The new session's secret.
    pub async fn sign_in_by_link(
        &self,
        link: &str,
        browser: &str,
        replaced: Option<&str>,
    ) -> Result<Option<String>, Refusal> {
        let arguments = vec![text(Some(link)), text(Some(browser)), text(replaced)];
        self.value("SELECT attendrix.sign_in_by_link($1, $2, $3)", arguments).await
    }

    pub async fn sign_in_by_oidc(
        &self,
        address: &str,
        replaced: Option<&str>,
    ) -> Result<Option<String>, Refusal> {
        let arguments = vec![text(Some(address)), text(replaced)];
        self.value("SELECT attendrix.sign_in_by_oidc($1, $2)", arguments).await
    }

    pub async fn sign_out(&self, session: &str, everywhere: bool) -> Result<(), Refusal> {
        let arguments = vec![text(Some(session)), flag(everywhere)];
        self.pool.call("SELECT attendrix.sign_out($1, $2)", arguments).await.map(drop)
    }

    pub async fn own_page(
        &self,
        session: &str,
        page: &str,
        query: &Fields,
    ) -> Result<Value, Refusal> {
        self.value("SELECT attendrix.own_page($1, $2, $3)", call(session, page, query)).await
    }

    pub async fn own_action(
        &self,
        session: &str,
        action: &str,
        form: &Fields,
    ) -> Result<Value, Refusal> {
        self.value("SELECT attendrix.own_action($1, $2, $3)", call(session, action, form)).await
    }

    pub async fn office_page(
        &self,
        session: &str,
        page: &str,
        query: &Fields,
        changes: Option<String>,
    ) -> Result<Value, Refusal> {
        let mut arguments = call(session, page, query);
        arguments.push((Box::new(changes), Type::TEXT));
        self.of_office("SELECT attendrix.office_page($1, $2, $3, $4)", arguments).await
    }

    pub async fn office_action(
        &self,
        session: &str,
        action: &str,
        form: &Fields,
        changes: Option<String>,
    ) -> Result<Value, Refusal> {
        let mut arguments = call(session, action, form);
        arguments.push((Box::new(changes), Type::TEXT));
        self.of_office("SELECT attendrix.office_action($1, $2, $3, $4)", arguments).await
    }

    pub async fn keep_upload(&self, session: &str, files: Vec<File>) -> Result<Uuid, Refusal> {
        let each = files.into_iter().map(|file| (file.kind.to_string(), file.name, file.bytes));
        let (kinds, names, bytes): (Vec<_>, Vec<_>, Vec<_>) = each.collect();
        let arguments = vec![
            text(Some(session)),
            (Box::new(kinds) as _, Type::TEXT_ARRAY),
            (Box::new(names) as _, Type::TEXT_ARRAY),
            (Box::new(bytes) as _, Type::BYTEA_ARRAY),
        ];
        self.of_office("SELECT attendrix.office_upload($1, $2, $3, $4)", arguments).await
    }

    pub async fn uploaded_file(
        &self,
        session: &str,
        upload: Uuid,
        place: i32,
    ) -> Result<Vec<u8>, Refusal> {
        let arguments = vec![text(Some(session)), id(upload), (Box::new(place) as _, Type::INT4)];
        let kept: Option<_> =
            self.of_office("SELECT attendrix.office_file($1, $2, $3)", arguments).await?;
        kept.ok_or(Refusal::NotFound)
    }

    pub async fn college_rows(
        &self,
        session: &str,
        part: &str,
        at: Instant,
    ) -> Result<String, Refusal> {
        let arguments =
            vec![text(Some(session)), text(Some(part)), (Box::new(at) as _, Type::TIMESTAMPTZ)];
        self.of_office("SELECT attendrix.office_rows($1, $2, $3)", arguments).await
    }

    async fn of_office<T>(&self, sql: &'static str, arguments: Vec<Argument>) -> Result<T, Refusal>
    where
        T: for<'row> FromSql<'row>,
    {
        column(&self.pool.call_until(Deadline::now() + OFFICE_TIME, sql, arguments).await?, 0)
    }
}
