//! The kinds of business logic that a destination can be.

mod command;
mod handler;
mod postgres;
mod url;

use std::collections::BTreeMap;
use std::time::Duration;

use hookonce_config::Config;
use hookonce_core::values::Name;
use hookonce_streams::Streams;
use tokio::time::{Instant, timeout_at};

pub use handler::Registered;

use crate::Event;
use crate::outcome::{Outcome, Report};

pub enum Target {
    Url(Box<url::Url>),
    Command(command::Command),
    Postgres(postgres::Postgres),
    Handler(Registered),
}

impl Target {
    /// `None` for a Rust handler that is not among `handlers`.
    pub fn new(
        config: &Config,
        name: &Name,
        handlers: &BTreeMap<String, Registered>,
    ) -> anyhow::Result<Option<Self>> {
        let destination = &config.destinations[name];
        Ok(match destination.target()? {
            hookonce_config::Target::Url(url) => {
                Some(Self::Url(Box::new(url::Url::new(url, destination, config)?)))
            }
            hookonce_config::Target::Command { program, arguments } => {
                Some(Self::Command(command::Command::new(program, arguments, &destination.env)?))
            }
            hookonce_config::Target::Postgres(settings) => {
                Some(Self::Postgres(postgres::Postgres::new(settings, name, config)?))
            }
            hookonce_config::Target::Handler(name) => {
                handlers.get(name).cloned().map(Self::Handler)
            }
        })
    }

    /// Tries the event once, and waits until `late` after the deadline.
    /// Dropping the future stops the try as far as that is possible.
    pub async fn run(&self, event: Event, deadline: Instant, late: Duration) -> Report {
        // If the process stood still since the claim, another worker may have finished the event.
        if Instant::now() >= deadline {
            return Report::new(Outcome::Unreachable, "no time was left to start it");
        }
        let deadline = deadline + late;
        let run = async {
            match self {
                // Boxed, so that every delivery's task is not as large as the largest of these.
                Self::Url(url) => Box::pin(url.run(&event, deadline)).await,
                Self::Command(command) => Box::pin(command.run(&event, deadline)).await,
                Self::Postgres(postgres) => Box::pin(postgres.run(&event)).await,
                Self::Handler(handler) => handler.run(event).await,
            }
        };
        timeout_at(deadline, run).await.unwrap_or_else(|_| Report::timed_out())
    }

    /// Whatever the target has to do between events.
    pub async fn housekeeping(&self, streams: &Streams) {
        if let Self::Postgres(postgres) = self {
            match postgres.keep_pruning(streams).await {}
        }
    }
}
