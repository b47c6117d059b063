//! The records of `Idempotency-Key`s, in Redis or PostgreSQL.
//!
//! Claiming, renewing, storing, holding and releasing are all one guarded write, [`IdempotencyStore::write`].
//! It goes through when the key:
//!
//! - has no record, or one that another owner released;
//! - is running under the writer's own token; or
//! - with `take_over`, is running the same request under a lease that is over.
//!
//! So every write is safe to repeat, a claim that the store forgot is made again by its next
//! renewal, and a write that arrives late cannot undo its owner's verdict.

mod postgres;
mod redis;

use std::time::Duration;

use anyhow::{bail, ensure};
use hookonce_core::id::Token;
use hookonce_core::secret::{Pem, Secret};
use jiff::Timestamp;
use serde::Serialize;

use self::{postgres::InPostgres, redis::InRedis};
use crate::{REDIS, Redis};

const VERSION: i32 = 1;

/// The keys of one proxy.
#[derive(Clone)]
pub struct IdempotencyStore(Backend);

#[derive(Clone)]
enum Backend {
    Redis(InRedis),
    Postgres(InPostgres),
}

/// One request's bid for a key.
#[derive(Clone, Debug)]
pub struct Owner {
    /// Names the record: a hash of the scope and the key.
    pub id: String,
    pub token: Token,
    pub fingerprint: String,
    /// More about the request, for its repeats to compare. It may be empty.
    pub note: String,
    /// As the client sent it. This and `request` are for the person who looks at held keys.
    pub key: String,
    pub request: String,
}

impl Owner {
    /// The note is stored behind the token. So it needs no new column, which a role may not be
    /// allowed to add, and a release that knows no notes shares these records as it always did.
    fn stored_token(&self) -> String {
        [self.token.as_str(), ".", &self.note].concat()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Step<'a> {
    /// Claims the key, or renews the claim.
    Run {
        lease: Duration,
        take_over: bool,
    },
    Store {
        response: &'a [u8],
    },
    Hold {
        cause: &'a str,
    },
    /// Leaves a mark, which keeps out this owner's own claim should it still be on its way.
    Release,
}

/// The record that stopped a write.
#[derive(Debug, PartialEq)]
pub struct Found {
    pub token: String,
    pub fingerprint: String,
    pub note: String,
    pub standing: KeyState,
}

impl Found {
    fn new(stored_token: &str, fingerprint: String, standing: KeyState) -> Self {
        let (token, note) = stored_token.split_once('.').unwrap_or((stored_token, ""));
        Self { token: token.into(), fingerprint, note: note.into(), standing }
    }
}

#[derive(Debug, PartialEq)]
pub enum KeyState {
    Running,
    /// The response is empty unless the fingerprints are alike.
    Stored(Vec<u8>),
    /// Its owner said so, or let the lease run out.
    Held,
    Released,
    /// Written in this format version, which a later release knows.
    Newer(i32),
}

/// A key whose request has an unknown outcome.
#[derive(Debug, Serialize)]
pub struct Held {
    pub id: String,
    pub key: String,
    pub request: String,
    pub cause: String,
    pub started_at: Timestamp,
    pub expires_at: Timestamp,
    #[serde(skip)]
    token: String,
}

/// A [`Step`], as both stores write it.
#[derive(Default)]
struct Columns<'a> {
    state: &'static str,
    lease: Duration,
    take_over: bool,
    cause: &'a str,
    response: &'a [u8],
}

impl<'a> From<Step<'a>> for Columns<'a> {
    fn from(step: Step<'a>) -> Self {
        let blank = Self::default();
        match step {
            Step::Run { lease, take_over } => Self { state: "running", lease, take_over, ..blank },
            Step::Store { response } => Self { state: "stored", response, ..blank },
            Step::Hold { cause } => Self { state: "held", cause, ..blank },
            Step::Release => Self { state: "released", ..blank },
        }
    }
}

impl KeyState {
    fn read(version: i32, state: &str, is_leased: bool, response: Vec<u8>) -> anyhow::Result<Self> {
        Ok(match state {
            _ if version != VERSION => Self::Newer(version),
            "running" if is_leased => Self::Running,
            "running" | "held" => Self::Held,
            "stored" => Self::Stored(response),
            "released" => Self::Released,
            _ => bail!("the key's record is damaged"),
        })
    }
}

impl IdempotencyStore {
    pub fn in_redis(redis: &Redis, namespace: &str, proxy: &str) -> Self {
        Self(Backend::Redis(InRedis::new(redis, space(namespace, proxy))))
    }

    /// Connects, and makes its table, on first use. `setting` names the URL in errors.
    pub fn in_postgres(
        setting: &str,
        url: &Secret,
        ca: Option<&Pem>,
        namespace: &str,
        proxy: &str,
    ) -> anyhow::Result<Self> {
        Ok(Self(Backend::Postgres(InPostgres::new(setting, url, ca, space(namespace, proxy))?)))
    }

    pub fn server(&self) -> &'static str {
        match &self.0 {
            Backend::Redis(_) => REDIS,
            Backend::Postgres(_) => "PostgreSQL",
        }
    }

    /// One round trip. Gives `None` if it went through; the record then lasts for `keep` past its
    /// lease. After an error it may have gone through, or may yet.
    pub async fn write(
        &self,
        owner: &Owner,
        step: Step<'_>,
        keep: Duration,
    ) -> anyhow::Result<Option<Found>> {
        match &self.0 {
            Backend::Redis(redis) => redis.write(owner, step.into(), keep).await,
            Backend::Postgres(postgres) => postgres.write(owner, step.into(), keep).await,
        }
    }

    /// What a record has stored, if anything. It claims nothing.
    pub async fn response(&self, id: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let response = match &self.0 {
            Backend::Redis(redis) => redis.response(id).await?,
            Backend::Postgres(postgres) => postgres.response(id).await?,
        };
        Ok(response.filter(|response| !response.is_empty()))
    }

    /// Oldest first.
    pub async fn held(&self) -> anyhow::Result<Vec<Held>> {
        let mut held = match &self.0 {
            Backend::Redis(redis) => redis.held().await?,
            Backend::Postgres(postgres) => postgres.held().await?,
        };
        for held in held.iter_mut().filter(|held| held.cause.is_empty()) {
            held.cause = "its process stopped, or lost the store".into();
        }
        held.sort_by_key(|held| held.started_at);
        Ok(held)
    }

    /// Lets a held key run again, unless its record has changed since it was listed.
    pub async fn release(&self, held: &Held) -> anyhow::Result<()> {
        let released = match &self.0 {
            Backend::Redis(redis) => redis.release(held).await?,
            Backend::Postgres(postgres) => postgres.release(held).await?,
        };
        ensure!(released, "the key is no longer held, so it was left as it is");
        Ok(())
    }

    /// Removes what has expired.
    pub async fn sweep(&self) -> anyhow::Result<()> {
        match &self.0 {
            Backend::Redis(redis) => redis.sweep().await,
            Backend::Postgres(postgres) => postgres.sweep().await,
        }
    }

    /// Fails unless the store takes writes. Gives the settings under which it can forget keys.
    pub async fn check(&self) -> anyhow::Result<Vec<&'static str>> {
        match &self.0 {
            Backend::Redis(redis) => redis.check().await,
            Backend::Postgres(postgres) => postgres.check().await,
        }
    }
}

/// No destination's name holds a dot, so this cannot be a destination's prefix.
fn space(namespace: &str, proxy: &str) -> String {
    format!("{namespace}:proxy.{proxy}")
}
