//! A worker's side of the schedule: taking entries, and saying how each went.

use std::time::Duration;

use hookonce_core::id::{EventId, Token};
use serde::{Deserialize, Serialize};

use super::{EntryName, TenantLimits};
use crate::Records;
use crate::deliveries::script::millis;

pub struct Take<'a> {
    pub done: &'a [Done],
    /// Entries that the worker still has.
    pub renew: &'a [(EntryName, Token)],
    pub want: usize,
    /// The start of the schedule's fingerprint, or it gives nothing.
    pub rules: &'a str,
    /// After this, an entry that is not renewed goes to another worker.
    pub lease: Duration,
    pub limits: TenantLimits,
}

#[derive(Deserialize)]
pub struct Took {
    #[serde(default)]
    pub taken: Vec<Taken>,
    /// Every event up to this sequence has started, or has been passed over as it cannot start yet.
    pub front: u64,
    /// Until a tenant's `rate_limit` allows a start.
    pub wait_ms: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Taken {
    pub name: EntryName,
    #[serde(skip, default = "Token::random")]
    pub owner: Token,
    /// Above 0, the event is to be looked for outside Events.
    pub moved: u32,
    pub size: usize,
    /// It was filtered out, or an expression failed on it.
    pub is_free: bool,
    pub in_line: bool,
    /// An event with a higher version has completed.
    pub superseded_by: Option<EventId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Waiting {
    /// Or it may be, so no other event of its key can have the turn.
    Running,
    Failing,
    /// It holds its key.
    Dead,
    /// It has a message in Retries that is yet to be looked at.
    Again,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ending {
    /// `None` ends the entry.
    pub wait: Option<(Waiting, Duration)>,
    /// Set if it completed: how long its version is remembered.
    pub keep: Option<Duration>,
    /// The destination was tried.
    pub was_called: bool,
}

#[derive(Serialize)]
pub struct Done {
    pub name: EntryName,
    pub owner: Token,
    moved: u32,
    was_called: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    why: Option<Waiting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keep_ms: Option<u64>,
}

impl Taken {
    pub fn done(self, Ending { wait, keep, was_called }: Ending) -> Done {
        let (why, wait_ms) = wait.map(|(why, wait)| (why, wait.as_millis() as u64)).unzip();
        let Self { name, owner, moved, .. } = self;
        Done { name, owner, moved, was_called, why, wait_ms, keep_ms: keep.map(millis) }
    }
}

impl Records {
    /// Has a worker look at an entry now, if it is waiting or has only just begun to.
    pub async fn wake(&self, name: EntryName) -> anyhow::Result<()> {
        self.schedule("wake", &serde_json::json!({ "name": name })).await
    }

    /// If the answer is lost, what it gave comes back when the lease ends. Repeating `done` is safe.
    pub async fn take(
        &self,
        Take { done, renew, want, rules, lease, limits }: Take<'_>,
    ) -> anyhow::Result<Took> {
        #[derive(Serialize)]
        struct Held<'a> {
            name: EntryName,
            owner: &'a Token,
        }
        #[derive(Serialize)]
        struct Request<'a> {
            token: &'a Token,
            done: &'a [Done],
            renew: Vec<Held<'a>>,
            want: usize,
            rules: &'a str,
            lease_ms: u64,
            #[serde(flatten)]
            limits: TenantLimits,
        }
        let (token, lease_ms) = (&Token::random(), millis(lease));
        let renew = renew.iter().map(|(name, owner)| Held { name: *name, owner }).collect();
        let request = Request { token, done, renew, want, rules, lease_ms, limits };
        let mut took: Took = self.schedule("take", &request).await?;
        took.taken.iter_mut().for_each(|taken| taken.owner = token.clone());
        Ok(took)
    }
}
