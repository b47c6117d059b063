//! A Rust [`Handler`].

use std::sync::Arc;

use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::outcome::{Outcome, Report};
use crate::{Error, Event, Handler};

type Start = dyn Fn(Event) -> JoinHandle<Result<(), Error>> + Send + Sync;

#[derive(Clone)]
pub struct Registered(Arc<Start>);

impl Registered {
    pub fn new(handler: impl Handler) -> Self {
        let handler = Arc::new(handler);
        Self(Arc::new(move |event| {
            let handler = handler.clone();
            // In a task of its own, so that a panic or a blocking call spares the lease renewal.
            tokio::spawn(async move { handler.handle(event).await }.in_current_span())
        }))
    }

    pub async fn run(&self, event: Event) -> Report {
        match AbortOnDropHandle::new((self.0)(event)).await {
            Ok(Ok(())) => Report::new(Outcome::Completed, ""),
            Ok(Err(error)) => Report::new(error.outcome, error.to_string()),
            Err(_) => Report::new(Outcome::Unknown, "the handler panicked"),
        }
    }
}
