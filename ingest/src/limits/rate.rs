//! A source's allowance of requests, which refills evenly and holds one period's worth.

use std::sync::{Mutex, PoisonError};

use hookonce_config::Rate;
use tokio::time::Instant;

use crate::refusal::Refusal;

pub struct RateLimiter {
    rate: Rate,
    /// When all that has been spent will have come back.
    full_at: Mutex<Instant>,
}

impl RateLimiter {
    pub fn new(rate: Rate) -> Self {
        Self { rate, full_at: Mutex::new(Instant::now()) }
    }

    pub fn spend(&self) -> Result<(), Refusal> {
        let Rate { count, period } = self.rate;
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let next = now.max(*full_at) + period / count.get();
        if next > now + period {
            return Err(Refusal::RateLimited { rate: self.rate, wait: next - (now + period) });
        }
        *full_at = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_allows_a_burst_refills_evenly_and_saves_up_no_more_than_a_burst() {
        let rate_limiter = RateLimiter::new("3/m".to_owned().try_into().unwrap());
        let spend_all = || (0..100).filter(|_| rate_limiter.spend().is_ok()).count();
        assert_eq!(spend_all(), 3);
        let Err(Refusal::RateLimited { wait, .. }) = rate_limiter.spend() else {
            panic!("allowed")
        };
        assert_eq!(wait, Duration::from_secs(20));
        advance(wait).await;
        assert_eq!(spend_all(), 1);
        advance(Duration::from_hours(1)).await;
        assert_eq!(spend_all(), 3);
    }
}
