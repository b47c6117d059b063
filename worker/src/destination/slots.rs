//! A destination's `concurrency`. It outlives a reload, so that the handlers of the old and the new
//! settings together stay within the limit.

use parking_lot::Mutex;
use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

pub struct Slots {
    permits: Semaphore,
    counts: Mutex<Counts>,
}

struct Counts {
    limit: usize,
    /// Permits above a lowered limit, which are thrown away as they come free.
    excess: usize,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self { permits: Semaphore::new(limit), counts: Mutex::new(Counts { limit, excess: 0 }) }
    }

    pub async fn acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        loop {
            let permit = self.permits.acquire().await?;
            let mut counts = self.counts.lock();
            if counts.excess == 0 {
                return Ok(permit);
            }
            counts.excess -= 1;
            permit.forget();
        }
    }

    pub fn resize(&self, limit: usize) {
        let mut counts = self.counts.lock();
        let permits = counts.limit + counts.excess;
        self.permits.add_permits(limit.saturating_sub(permits));
        *counts = Counts { limit, excess: permits.saturating_sub(limit) };
    }

    pub fn running(&self) -> usize {
        let counts = self.counts.lock();
        counts.limit + counts.excess - self.permits.available_permits()
    }

    pub fn has_free(&self) -> bool {
        self.permits.available_permits() > self.counts.lock().excess
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_lowered_limit_counts_what_is_still_running() {
        let slots = Slots::new(3);
        let take = || slots.acquire().now_or_never().map(Result::unwrap);
        let (first, second) = (take().unwrap(), take().unwrap());
        slots.resize(1);
        assert!(take().is_none() && !slots.has_free());
        drop(first);
        assert!(take().is_none());
        assert_eq!(slots.running(), 1);
        slots.resize(2);
        let _third = take().unwrap();
        assert!(take().is_none());
        drop(second);
        assert!(slots.has_free() && take().is_some());
    }
}
