//! The statements of `/me/`. The student is always the first argument, and always the token's.

use attendrix_rules::Instant;
use chrono::NaiveDate;
use serde_json::Value;
use tokio::time::Instant as Deadline;
use tokio_postgres::types::Type;
use uuid::Uuid;

use super::{Database, Document, flag, id, text};
use crate::refusal::Refusal;

impl Database {
    pub async fn week(&self, student: Uuid, day: Option<NaiveDate>) -> Result<Value, Refusal> {
        let arguments = vec![id(student), (Box::new(day) as _, Type::DATE)];
        self.value("SELECT attendrix.student_week($1, $2)", arguments).await
    }

    /// One part of it.
    pub async fn account(&self, student: Uuid, part: &str) -> Result<Value, Refusal> {
        let arguments = vec![id(student), text(Some(part))];
        self.value("SELECT attendrix.student_account($1) -> $2", arguments).await
    }

    /// An array, newest first.
    pub async fn inbox(
        &self,
        student: Uuid,
        before: Option<Instant>,
        most: i32,
    ) -> Result<Value, Refusal> {
        let sql = "SELECT to_json(ARRAY(SELECT entry FROM attendrix.inbox($1, $2, $3) AS entry))";
        let arguments = vec![
            id(student),
            (Box::new(before) as _, Type::TIMESTAMPTZ),
            (Box::new(most) as _, Type::INT4),
        ];
        self.value(sql, arguments).await
    }

    pub async fn mark_read(&self, student: Uuid, dedup_key: Option<&str>) -> Result<i64, Refusal> {
        self.value("SELECT attendrix.mark_read($1, $2)", vec![id(student), text(dedup_key)]).await
    }

    pub async fn add_device(
        &self,
        student: Uuid,
        channel: &str,
        address: Value,
    ) -> Result<i64, Refusal> {
        let arguments =
            vec![id(student), text(Some(channel)), (Box::new(address) as _, Type::JSONB)];
        self.value("SELECT attendrix.add_device($1, $2, $3)", arguments).await
    }

    pub async fn remove_device(&self, student: Uuid, device: i64) -> Result<bool, Refusal> {
        let arguments = vec![id(student), (Box::new(device) as _, Type::INT8)];
        self.value("SELECT attendrix.remove_device($1, $2)", arguments).await
    }

    pub async fn set_news_email(&self, student: Uuid, is_wanted: bool) -> Result<(), Refusal> {
        let arguments = vec![id(student), flag(is_wanted)];
        self.pool.call("SELECT attendrix.set_news_email($1, $2)", arguments).await.map(drop)
    }

    /// With no period, their list.
    pub async fn reports(
        &self,
        student: Uuid,
        period: Option<&str>,
        deadline: Deadline,
    ) -> Result<Document, Refusal> {
        let sql = "SELECT attendrix.student_reports($1, $2)";
        self.pool.call_until(deadline, sql, vec![id(student), text(period)]).await.map(Document)
    }

    pub async fn export(&self, student: Uuid, deadline: Deadline) -> Result<Document, Refusal> {
        let sql = "SELECT attendrix.export_student($1)";
        self.pool.call_until(deadline, sql, vec![id(student)]).await.map(Document)
    }
}
