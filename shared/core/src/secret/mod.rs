//! Values that may live outside the config file. A process resolves only the ones it uses.

mod placeholder;

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tracing::warn;

pub use self::placeholder::Unexpanded;

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = r#"expected text in quotes, {{ env = "NAME" }} or {{ file = "PATH" }}"#)]
pub enum Secret {
    Text(SecretString),
    Env { env: String },
    File { file: PathBuf },
}

impl Secret {
    /// `key` names the setting in messages, which never show the value.
    pub fn resolve(&self, key: &str) -> anyhow::Result<SecretString> {
        let value = match self {
            Self::Text(text) => text.expose_secret().to_owned(),
            Self::Env { env } => std::env::var(env)
                .map_err(|_| anyhow!("{key}: set the environment variable {env}"))?,
            Self::File { file } => std::fs::read_to_string(file)
                .with_context(|| format!("{key}: cannot read {}", file.display()))?
                .trim_start_matches('\u{feff}')
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        };
        ensure!(!value.trim().is_empty(), "{key} is empty; give it a value");
        ensure!(!placeholder::is_in(&value), Unexpanded(key.to_owned()));
        if value.trim() != value {
            warn!("{key} begins or ends with white space, which counts as part of it");
        }
        Ok(value.into())
    }

    pub fn resolve_all(secrets: &[Self], key: &str) -> anyhow::Result<Vec<SecretString>> {
        secrets.iter().map(|secret| secret.resolve(key)).collect()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// A certificate or credentials file: its path, or its text given like a [`Secret`].
#[derive(Clone, Debug, Deserialize)]
pub struct Pem(Secret);

impl Pem {
    pub fn resolve(&self, key: &str) -> anyhow::Result<SecretString> {
        match &self.0 {
            Secret::Text(path) if !path.expose_secret().contains("-----BEGIN") => {
                Secret::File { file: path.expose_secret().into() }.resolve(key)
            }
            text => text.resolve(key),
        }
    }

    /// The text of an optional `ca`, which is no secret.
    pub fn certificates(ca: Option<&Self>, key: &str) -> anyhow::Result<Option<Vec<u8>>> {
        ca.map(|ca| Ok(ca.resolve(key)?.expose_secret().into())).transpose()
    }
}
