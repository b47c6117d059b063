//! Waiting on conditions.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Only a broken test waits this long, even on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    until_some(what, async || holds().await.then_some(())).await;
}

pub async fn until_some<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            if let Some(found) = look().await {
                return found;
            }
            sleep(Duration::from_millis(25)).await;
        }
    };
    timeout(TIMEOUT, found).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}
