//! Connections to Postgres, and what its errors mean to a student.

use std::error::Error;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use deadpool_postgres::{Manager, Object, PoolError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use tracing::warn;

use crate::options::{DATABASE_URL, Options};
use crate::refusal::Refusal;
use crate::secrets;

pub type Argument = (Box<dyn ToSql + Send + Sync>, Type);

#[derive(Clone)]
pub struct Pool {
    connections: deadpool_postgres::Pool,
    tls: MakeRustlsConnect,
    timeout: Duration,
}

impl Pool {
    pub fn new(options: &Options) -> Result<Self> {
        let url = secrets::given(DATABASE_URL, options.database_url_file.as_deref())?
            .with_context(|| format!("set {DATABASE_URL} or --database-url-file"))?;
        // The parser's own message may quote a piece of the password.
        let mut config: Config = url.value.parse().ok().context(
            "the database URL is not like postgres://USER:PASSWORD@HOST:PORT/DATABASE \
             (sslmode, if given, is disable, prefer or require)",
        )?;
        if config.get_application_name().is_none() {
            config.application_name("attendrix-gateway");
        }
        let tls = tls(options.database_ca_file.as_deref())?;
        let connections = deadpool_postgres::Pool::builder(Manager::new(config, tls.clone()))
            .max_size(options.pool_size.get().into())
            .build()?;
        Ok(Self { connections, tls, timeout: options.timeout })
    }

    /// Runs a statement that returns one row, within the time limit.
    pub async fn call(&self, sql: &'static str, arguments: Vec<Argument>) -> Result<Row, Refusal> {
        self.call_until(Instant::now() + self.timeout, sql, arguments).await
    }

    pub async fn call_until(
        &self,
        deadline: Instant,
        sql: &'static str,
        arguments: Vec<Argument>,
    ) -> Result<Row, Refusal> {
        let connection = match timeout_at(deadline, self.connections.get()).await {
            Ok(Ok(connection)) => connection,
            Ok(Err(PoolError::Backend(error))) => return Err(unavailable(&cause(error))),
            Ok(Err(error)) => return Err(unavailable(&error.to_string())),
            Err(_) => return Err(unavailable("no connection within the time limit")),
        };
        // A task of its own: if the client hangs up, a busy connection must not rejoin the pool.
        let task = tokio::spawn(self.clone().run(connection, sql, arguments, deadline));
        task.await.map_err(|_| Refusal::Internal)?
    }

    async fn run(
        self,
        connection: Object,
        sql: &str,
        arguments: Vec<Argument>,
        deadline: Instant,
    ) -> Result<Row, Refusal> {
        let arguments: Vec<(&(dyn ToSql + Sync), Type)> =
            arguments.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
        // The server keeps the time too, in case this process or its cancel request is lost. At a
        // stricter level, a statement that waited for a lock would read the past.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {}",
            deadline.saturating_duration_since(Instant::now()).as_millis() + 1
        );
        // Sent together and unnamed, they take one round trip and pass a transaction pooler.
        let transaction = async {
            let (begun, rows, ended) = tokio::join!(
                biased;
                connection.batch_execute(&begin),
                connection.query_typed(sql, &arguments),
                connection.batch_execute("COMMIT"),
            );
            begun.and(rows).and_then(|rows| ended.map(|()| rows))
        };
        match timeout_at(deadline, transaction).await {
            Ok(rows) => rows.map_err(refusal)?.pop().ok_or(Refusal::Internal),
            Err(_) => {
                let cancel = Object::take(connection).cancel_token();
                tokio::spawn(
                    async move { timeout(self.timeout, cancel.cancel_query(self.tls)).await },
                );
                Err(unavailable("no answer within the time limit"))
            }
        }
    }
}

fn refusal(error: tokio_postgres::Error) -> Refusal {
    let code = error.code().map_or("", |code| code.code());
    let refusal = match code {
        "P0002" => return Refusal::UnknownStudent,
        "28000" => return Refusal::SignedOut,
        "0P000" => return Refusal::NotInOffice,
        // Our functions' words for a bad argument are meant for whoever passed it.
        "22023" => {
            let words = error.as_db_error().map_or("", |error| error.message());
            let words = words.trim_end_matches('.');
            return Refusal::BadBody(format!("The request is refused: {words}."));
        }
        "22021" | "22P05" => return Refusal::BadBody("The request holds a NUL character.".into()),
        "22P02" | "22003" | "22007" | "22008" | "22009" | "2201X" => {
            return Refusal::BadBody("The request holds a value that cannot be read.".into());
        }
        "54000" => return Refusal::TooManyAttempts,
        "55000" => Refusal::NotConfigured,
        // A lost connection; no extension, adapter or grant yet; a standby; a held lock.
        "" | "3F000" | "42883" | "42P01" | "42501" | "25006" | "55P03" => Refusal::Unavailable,
        // Connections, deadlocks, resources and shutdowns.
        _ if ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class)) => {
            Refusal::Unavailable
        }
        _ => Refusal::Internal,
    };
    warn!("the database refused a call: {}", cause(error));
    refusal
}

fn unavailable(cause: &str) -> Refusal {
    warn!("the database is not available: {cause}");
    Refusal::Unavailable
}

/// Leaves out a server error's DETAIL, which can quote a row.
fn cause(error: tokio_postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        return format!("{} (SQLSTATE {})", error.message(), error.code().code());
    }
    let error = anyhow::Error::new(error);
    let fix = if error.chain().any(is_refused_certificate) {
        "; give --database-ca-file and a host name that the certificate has, or use a Unix socket, \
         or sslmode=disable on a private network"
    } else {
        ""
    };
    format!("{error:#}{fix}")
}

fn is_refused_certificate(error: &(dyn Error + 'static)) -> bool {
    let inner = error.downcast_ref().and_then(io::Error::get_ref);
    matches!(
        inner.and_then(|inner| inner.downcast_ref()),
        Some(rustls::Error::InvalidCertificate(_))
    )
}

fn tls(ca_file: Option<&Path>) -> Result<MakeRustlsConnect> {
    let roots = match ca_file {
        Some(path) => authorities(path).with_context(|| format!("{}", path.display()))?,
        None => webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect(),
    };
    #[expect(deprecated, reason = "the project keeps to ring, which has no post-quantum exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

fn authorities(path: &Path) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    ensure!(!roots.is_empty(), "the file holds no PEM certificate");
    Ok(roots)
}
