//! The settings that the `Idempotency-Key` proxy and layer share.

use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use http::HeaderName;

use crate::values::{Glob, OnUnknown, Period, Wait};

const RELEASE_ON: [u16; 5] = [307, 308, 401, 403, 429];

/// How keyed requests are treated, by the proxy and the layer alike.
#[derive(Clone, Debug)]
pub struct KeyRules {
    pub scope: Vec<HeaderName>,
    pub required: Vec<Glob>,
    pub ttl: Period,
    pub timeout: Period,
    /// `None` follows `timeout`.
    pub late_answer: Option<Duration>,
    pub wait: Duration,
    pub max_body: ByteSize,
    pub release_on: Vec<u16>,
    pub on_unknown: OnUnknown,
}

impl KeyRules {
    /// The defaults.
    pub fn new(scope: impl IntoIterator<Item = HeaderName>) -> Self {
        // Sorted, so that reordering the setting does not make every key new.
        let mut scope = Vec::from_iter(scope);
        scope.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        scope.dedup();
        Self {
            scope,
            required: Vec::new(),
            ttl: Period::secs(24 * 3600),
            timeout: Period::secs(60),
            late_answer: None,
            wait: Duration::ZERO,
            max_body: ByteSize::mib(1),
            release_on: RELEASE_ON.into(),
            on_unknown: OnUnknown::Hold,
        }
    }

    /// How long a request may go on after `timeout`.
    pub fn late_answer(&self) -> Duration {
        self.late_answer.unwrap_or(Wait::late_answer(self.timeout).0)
    }

    /// Whether a 503 with `Retry-After` frees the key. A user's own list says all that does.
    pub fn releases_on_retry_after(&self) -> bool {
        self.release_on == RELEASE_ON
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        for path in self.required.iter().map(Glob::to_string) {
            ensure!(
                path.starts_with(['/', '*']),
                "`required`: {path:?} would match no path; begin it with `/`"
            );
        }
        ensure!(
            (ByteSize(1)..=ByteSize::mib(64)).contains(&self.max_body),
            r#"`max_body` must be above zero and at most 64MiB; write it like "1MiB""#
        );
        ensure!(
            self.release_on.iter().all(|status| matches!(status, 307 | 308 | 400..600)),
            "`release_on` lets a request run again, so it takes only 307, 308 and statuses from 400 to 599"
        );
        Ok(())
    }
}
