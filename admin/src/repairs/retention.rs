//! Changing how long the namespace keeps finished events.

use std::time::Duration;

use serde::Serialize;

use crate::Admin;

#[derive(Debug, Serialize)]
pub struct RetentionChange {
    pub from_seconds: u64,
    pub to_seconds: u64,
    /// Stored events that are older than the new retention. Those that are finished will be purged.
    pub older_events: u64,
    /// The config asks for more, so the next start or reload raises it again.
    pub is_below_config: bool,
    pub applied: bool,
}

impl Admin {
    /// To the config's, unless `to` says. It changes nothing unless told to `apply`.
    pub async fn change_retention(
        &self,
        to: Option<Duration>,
        apply: bool,
    ) -> anyhow::Result<RetentionChange> {
        let to = to.unwrap_or(*self.config.nats.retention);
        let (older_events, from) =
            (self.streams.count_older_than(to).await?, self.streams.retention());
        if apply {
            self.streams.change_retention(to).await?;
        }
        Ok(RetentionChange {
            from_seconds: from.as_secs(),
            to_seconds: to.as_secs(),
            older_events,
            is_below_config: to < *self.config.nats.retention,
            applied: apply,
        })
    }
}
