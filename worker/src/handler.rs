use crate::{Error, Event};

/// Business logic in Rust. Any `async fn(Event) -> Result<(), Error>` is one.
///
/// The future is dropped at the destination's `timeout`. That and a panic are unknown outcomes,
/// which the destination's `on_unknown` decides.
pub trait Handler: Send + Sync + 'static {
    /// `Ok` marks the event `COMPLETED`.
    fn handle(&self, event: Event) -> impl Future<Output = Result<(), Error>> + Send;
}

impl<F, Fut> Handler for F
where
    F: Fn(Event) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), Error>> + Send,
{
    fn handle(&self, event: Event) -> impl Future<Output = Result<(), Error>> + Send {
        self(event)
    }
}
