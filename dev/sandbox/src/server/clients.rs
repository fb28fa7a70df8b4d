//! Ways to talk to a server.

use std::process::Command;

use anyhow::Result;
use postgres::{Client, Config, NoTls};

use super::{HOST, Server};
use crate::{DATABASE, Profile, SUPERUSER, programs};

impl Server {
    /// A superuser's session in the app's database.
    pub fn connect(&self) -> Result<Client> {
        self.connect_to(DATABASE)
    }

    pub fn connect_to(&self, database: &str) -> Result<Client> {
        Ok(self.client_config().dbname(database).connect(NoTls)?)
    }

    /// For a session with another user, or a notice callback. No user needs a password.
    pub fn client_config(&self) -> Config {
        let mut config = Config::new();
        config.host(HOST).port(self.port).user(SUPERUSER).dbname(DATABASE);
        config
    }

    pub fn url(&self, user: &str) -> String {
        format!("postgres://{user}@{HOST}:{}/{DATABASE}", self.port)
    }

    /// The variables that aim libpq at the app's database.
    pub fn client_env(&self) -> [(&'static str, String); 4] {
        [
            ("PGHOST", HOST.to_owned()),
            ("PGPORT", self.port.to_string()),
            ("PGUSER", SUPERUSER.to_owned()),
            ("PGDATABASE", DATABASE.to_owned()),
        ]
    }

    /// One of Postgres's client programs, aimed at the app's database.
    pub fn client_program(&self, name: &str) -> Command {
        let mut command = self.prefix.program(name);
        command.envs(self.client_env());
        command
    }

    /// The program `attendrix`, aimed at the app's database.
    pub fn attendrix(&self, profile: Profile) -> Command {
        let mut command = Command::new(programs::path(programs::IMPORTER, profile));
        command.envs(self.client_env());
        command
    }

    /// Stops at the first error, and prints bare rows.
    pub fn psql(&self) -> Command {
        let mut psql = self.client_program("psql");
        psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-vON_ERROR_STOP=1"]);
        psql
    }

    pub fn pg_dump(&self) -> Command {
        self.client_program("pg_dump")
    }

    pub fn pg_restore(&self) -> Command {
        self.client_program("pg_restore")
    }

    pub fn pgbench(&self) -> Command {
        self.client_program("pgbench")
    }
}
