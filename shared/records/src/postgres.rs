//! A pool of PostgreSQL connections.

use std::time::Duration;

use anyhow::{Context, anyhow};
use deadpool_postgres::{Manager, ManagerConfig, Pool, RecyclingMethod, Runtime};
use hookonce_core::config::{Pem, Secret};
use secrecy::ExposeSecret;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// Connects on first use, and waits up to `patience` for a connection. `key` names the setting in errors.
pub fn pool(
    key: &str,
    url: &Secret,
    ca: Option<&Pem>,
    size: usize,
    patience: Duration,
) -> anyhow::Result<Pool> {
    // TLS here always checks the certificate and the host, so libpq's stricter modes need no more.
    let url = (url.resolve(key)?.expose_secret().trim())
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    let mut config: tokio_postgres::Config = url.parse().map_err(|_| {
        anyhow!(
            "{key}: write the URL like postgres://user:password@host:5432/database?sslmode=require"
        )
    })?;
    let ca = Pem::certificates(ca, key)?;
    if ca.is_some() {
        config.ssl_mode(SslMode::Require);
    }
    let tls = MakeRustlsConnect::new(
        hookonce_core::tls::client_config(ca.as_deref()).context(key.to_owned())?,
    );
    let manager = Manager::from_config(
        config,
        tls,
        ManagerConfig { recycling_method: RecyclingMethod::Fast },
    );
    Ok(Pool::builder(manager)
        .max_size(size)
        .runtime(Runtime::Tokio1)
        .wait_timeout(Some(patience))
        .create_timeout(Some(patience))
        .build()?)
}

/// Runs `CREATE … IF NOT EXISTS` statements, which PostgreSQL does not make safe to race, unless
/// `table` exists. A role that may not create tables can then use one made for it.
pub async fn ensure_table(
    client: &tokio_postgres::Client,
    table: &str,
    create: &str,
) -> Result<(), tokio_postgres::Error> {
    if client.query_one("SELECT to_regclass($1) IS NOT NULL", &[&table]).await?.get(0) {
        return Ok(());
    }
    client
        .batch_execute(&format!("SELECT pg_advisory_xact_lock(hashtext('hookonce')); {create}"))
        .await
}
