//! A connection pooler in front of PostgreSQL.

use tempfile::TempDir;

use crate::{Postgres, Process, free_port, servers::listening};

pub struct PgBouncer {
    pub port: u16,
    pub process: Process,
    _folder: TempDir,
}

impl PgBouncer {
    /// `settings` are lines for its config, such as `pool_mode = transaction`.
    pub async fn before(postgres: &Postgres, settings: &str) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let config = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\nmax_client_conn = 500\n{settings}\n",
            postgres.port
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), config).unwrap();
        let mut process = Process::start("pgbouncer", |pgbouncer| {
            // It refuses to run as root, and changes user once it has read its config.
            if rustix::process::getuid().is_root() {
                pgbouncer.args(["-u", "nobody"]);
            }
            pgbouncer.arg("pgbouncer.ini").current_dir(&folder)
        });
        listening(&mut process, port).await;
        Self { port, process, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }
}
