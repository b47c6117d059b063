//! The kinds of business logic that a destination can be.

mod command;
mod handler;
mod postgres;
mod url;

use std::collections::BTreeMap;
use std::time::Duration;

use hookonce_config::{DestinationPlan, ExecutorPlan};
use hookonce_streams::Streams;
use tokio::time::{Instant, timeout_at};

use crate::Event;
use crate::outcome::{Outcome, Report};

pub use handler::Registered;

pub enum Executor {
    Url(Box<url::Url>),
    Command(command::Command),
    Postgres(postgres::Postgres),
    Handler(Registered),
}

impl Executor {
    /// `None` for a Rust handler that is not among `handlers`.
    pub fn new(
        plan: &DestinationPlan,
        handlers: &BTreeMap<String, Registered>,
    ) -> anyhow::Result<Option<Self>> {
        Ok(match &plan.executor {
            ExecutorPlan::Url(url) => Some(Self::Url(Box::new(url::Url::new(url, plan.timeout)?))),
            ExecutorPlan::Command { program, arguments, env } => {
                Some(Self::Command(command::Command::new(program, arguments, env)))
            }
            ExecutorPlan::Postgres(settings) => {
                Some(Self::Postgres(postgres::Postgres::new(settings, plan)?))
            }
            ExecutorPlan::Handler(name) => handlers.get(name).cloned().map(Self::Handler),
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

    /// Whatever it has to do between events.
    pub async fn housekeeping(&self, streams: &Streams) {
        if let Self::Postgres(postgres) = self {
            match postgres.keep_pruning(streams).await {}
        }
    }
}
