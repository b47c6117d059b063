//! Rates, from the last few looks at the lag.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use hookonce_admin::Lag;

use crate::output::duration;

/// Enough to smooth out a burst, and few enough to show a change within seconds.
const LOOKS: usize = 8;

struct Look {
    at: Instant,
    received: u64,
    unfinished: HashMap<String, u64>,
}

#[derive(Default)]
pub struct Trend(VecDeque<Look>);

impl Trend {
    pub fn note(&mut self, at: Instant, lag: &Lag) {
        let unfinished =
            lag.destinations.iter().map(|lag| (lag.name.clone(), lag.queued + lag.retrying));
        self.0.push_front(Look {
            at,
            received: lag.stream.received,
            unfinished: unfinished.collect(),
        });
        self.0.truncate(LOOKS);
    }

    /// Events stored a second.
    pub fn arrivals(&self) -> Option<f64> {
        self.rate(|look| Some(look.received))
    }

    /// How fast a destination's backlog grows or, below zero, shrinks.
    pub fn change(&self, destination: &str) -> Option<f64> {
        self.rate(|look| look.unfinished.get(destination).copied())
    }

    fn rate(&self, count: impl Fn(&Look) -> Option<u64>) -> Option<f64> {
        let (new, old) = (self.0.front()?, self.0.back()?);
        let (grown, took) = (count(new)? as f64 - count(old)? as f64, new.at - old.at);
        (!took.is_zero()).then(|| grown / took.as_secs_f64())
    }
}

pub fn drains_in(unfinished: u64, change: f64) -> String {
    match unfinished {
        0 => "-".into(),
        _ if change < 0.0 => duration((unfinished as f64 / -change).ceil() as u64),
        _ => "not draining".into(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_shrinking_backlog_has_a_time_to_drain() {
        let start = Instant::now();
        let look = |seconds, received, unfinished| Look {
            at: start + Duration::from_secs(seconds),
            received,
            unfinished: [("app".into(), unfinished)].into(),
        };
        assert_eq!(Trend([look(0, 0, 1000)].into()).change("app"), None);
        let trend = Trend([look(10, 50, 900), look(0, 0, 1000)].into());
        assert_eq!((trend.arrivals(), trend.change("app")), (Some(5.0), Some(-10.0)));
        assert_eq!([drains_in(900, -10.0), drains_in(900, 0.0)], ["1m 30s", "not draining"]);
    }
}
