//! Reads a PostgreSQL URL, with the options that libpq and the common ORMs put in one.

use std::error::Error;

use anyhow::{anyhow, bail};
use percent_encoding::percent_decode_str;
use tokio_postgres::{Config, config::SslMode};

const SHAPE: &str = "write the URL like postgres://user:password@host:5432/database?sslmode=require, and percent-encode the password";

/// They tune another client's pool or statement cache, so they mean nothing here.
const IGNORED: [&str; 20] = [
    "connection_limit",
    "default_query_exec_mode",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pgbouncer",
    "pool",
    "pool_max_conn_idle_time",
    "pool_max_conn_lifetime",
    "pool_max_conns",
    "pool_min_conns",
    "pool_mode",
    "pool_timeout",
    "prepareThreshold",
    "prepared_statement_cache_size",
    "prepared_statements",
    "socket_timeout",
    "statement_cache_capacity",
    "statement_cache_size",
    "supa",
    "uselibpqcompat",
];

pub struct Url {
    pub config: Config,
    /// The path in `sslrootcert`.
    pub ca_file: Option<String>,
}

/// Its errors quote nothing that could be part of a password.
pub fn parse(url: &str) -> anyhow::Result<Url> {
    // As the driver reads it, a password runs to the first `@` and may hold a `?`.
    let host = url.find('@').unwrap_or(0);
    let (base, query) = match url[host..].split_once('?').filter(|_| url.contains("://")) {
        Some((rest, query)) => (&url[..host + rest.len()], query),
        None => (url, ""),
    };
    let (mut kept, mut ca_file, mut needs_tls) = (Vec::new(), None, false);
    for option in query.split('&').filter(|option| !option.is_empty()) {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        match (name, &*percent_decode_str(value).decode_utf8_lossy()) {
            ("sslrootcert", path) => {
                (ca_file, needs_tls) = ((path != "system").then(|| path.into()), true);
            }
            ("ssl", "true" | "1" | "require") => needs_tls = true,
            ("sslmode", "allow") => kept.push("sslmode=prefer"),
            ("schema" | "currentSchema" | "search_path", "public")
            | ("sslaccept", "strict")
            | ("gssencmode", "disable" | "prefer")
            | ("client_encoding", "utf8" | "UTF8") => {}
            // A pooler refuses or drops a session's setting, and the SQL would find other tables.
            ("schema" | "currentSchema" | "search_path", _) => bail!(
                "the URL's option `{name}` can only be `public`; remove it, and run ALTER ROLE … SET search_path"
            ),
            _ if IGNORED.contains(&name) => {}
            _ => kept.push(option),
        }
    }
    let plain = if kept.is_empty() { base.into() } else { format!("{base}?{}", kept.join("&")) };
    // TLS here always checks the certificate and the host, so libpq's stricter modes need no more.
    let plain = plain
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = plain.parse().map_err(|error| explain(&error, url))?;
    if needs_tls && config.get_ssl_mode() != SslMode::Disable {
        config.ssl_mode(SslMode::Require);
    }
    Ok(Url { config, ca_file })
}

fn explain(error: &tokio_postgres::Error, url: &str) -> anyhow::Error {
    let cause = error.source().map(ToString::to_string).unwrap_or_default();
    let option = |start| cause.strip_prefix(start)?.strip_suffix('`');
    if let Some(name) = option("invalid value for option `") {
        return anyhow!("the URL's `{name}` has a value that is not supported; {SHAPE}");
    }
    // A password that is not encoded falls apart, and a piece of it can look like an option.
    let is_after_password = |name| {
        url.rsplit_once(name).is_none_or(|(before, after)| {
            before.replace(' ', "").contains("password=") || after.contains('@')
        })
    };
    let is_libpqs = |name: &str| ["sslcert", "sslkey", "sslrootcert", "sslcrl"].contains(&name);
    match option("unknown option `").filter(|name| is_libpqs(name) || !is_after_password(*name)) {
        Some(name) => anyhow!("the URL's option `{name}` is not supported; remove it"),
        None => anyhow!(SHAPE),
    }
}
