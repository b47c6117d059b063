//! `[destinations.*]`: the business logic that events go to.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use serde::Deserialize;

use super::{Glob, List, Name, Pem, Period, Secret};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub sources: List<Name>,
    pub types: Option<List<Glob>>,

    url: Option<Secret>,
    #[serde(default)]
    pub signing_secret: List<Secret>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    pub expect: Option<Expect>,
    pub ca: Option<Pem>,

    command: Option<Vec<String>>,
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,

    handler: Option<String>,
    postgres: Option<Postgres>,

    #[serde(default = "default_timeout")]
    pub timeout: Period,
    #[serde(default = "default_concurrency")]
    pub concurrency: usize,
    #[serde(default)]
    pub retry: Retry,
    #[serde(default)]
    pub on_unknown: OnUnknown,
}

fn default_timeout() -> Period {
    Period::secs(30)
}

fn default_concurrency() -> usize {
    32
}

pub enum Target<'a> {
    Url(&'a Secret),
    Command { program: &'a str, arguments: &'a [String] },
    Handler(&'a str),
    Postgres(&'a Postgres),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Postgres {
    pub url: Secret,
    pub sql: String,
    pub ca: Option<Pem>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    pub content_type: String,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    pub attempts: u32,
    pub initial: Period,
    pub max: Period,
}

impl Default for Retry {
    fn default() -> Self {
        Self { attempts: 25, initial: Period::secs(5), max: Period::secs(6 * 3600) }
    }
}

/// What to do when nobody can tell whether the work was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum OnUnknown {
    #[default]
    Retry,
    Hold,
}

impl TryFrom<String> for OnUnknown {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        match word.trim().to_lowercase().as_str() {
            "retry" => Ok(Self::Retry),
            "hold" => Ok(Self::Hold),
            _ => Err(format!(r#"expected "retry" or "hold", not {word:?}"#)),
        }
    }
}

impl Destination {
    pub fn wants(&self, source: &str, event_type: Option<&str>, action: Option<&str>) -> bool {
        let matches = |glob: &Glob| glob.matches_type(event_type, action);
        self.sources.iter().any(|name| **name == *source)
            && self.types.as_ref().is_none_or(|globs| globs.iter().any(matches))
    }

    pub fn target(&self) -> anyhow::Result<Target<'_>> {
        Ok(match (&self.url, self.command.as_deref(), &self.handler, &self.postgres) {
            (Some(url), None, None, None) => Target::Url(url),
            (None, Some([program, arguments @ ..]), None, None) => {
                Target::Command { program, arguments }
            }
            (None, Some([]), None, None) => {
                bail!(r#"`command` is empty; write it like ["./bill", "-v"]"#)
            }
            (None, None, Some(name), None) => Target::Handler(name),
            (None, None, None, Some(postgres)) => Target::Postgres(postgres),
            _ => bail!("set exactly one of `url`, `command`, `handler` and `postgres`"),
        })
    }

    pub(super) fn validate(&self) -> anyhow::Result<()> {
        self.target()?;
        for (key, is_set) in [
            ("signing_secret", !self.signing_secret.is_empty()),
            ("headers", !self.headers.is_empty()),
            ("expect", self.expect.is_some()),
            ("ca", self.ca.is_some()),
        ] {
            ensure!(!is_set || self.url.is_some(), "`{key}` goes with `url` only; remove it");
        }
        ensure!(
            self.env.is_empty() || self.command.is_some(),
            "`env` goes with `command` only; remove it"
        );
        ensure!(
            self.types.as_ref().is_none_or(|globs| !globs.is_empty()),
            "`types` is empty, so nothing would arrive; leave it out to get every type"
        );
        ensure!((1..=10_000).contains(&self.concurrency), "`concurrency` must be 1 to 10000");
        ensure!(
            self.retry.attempts > 0,
            "`retry.attempts` counts the first try, so it is at least 1"
        );
        ensure!(
            self.retry.initial <= self.retry.max,
            "`retry.initial` is above `retry.max`; raise `max`"
        );
        Ok(())
    }
}
