//! How a destination is doing, as one worker sees it.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use hookonce_core::values::{Name, OnUnknown};
use hookonce_streams::Envelope;
use tracing::{info, warn};

use crate::breaker::Breaker;
use crate::outcome::{Outcome, Report};

/// Senders choose the types. Past this many from one source, all of them count as failing.
const MOST_TYPES: usize = 1000;

pub struct Health {
    pub breaker: Breaker,
    /// Cleared by a success.
    last_failure: Option<(Instant, Report)>,
    /// The last success on any worker, as the heartbeat heard.
    pub any_success: Option<Instant>,
    /// The types that have met an outage since the last success, by source.
    failing: HashMap<Name, HashSet<Option<String>>>,
}

impl Health {
    pub fn new(on_unknown: OnUnknown) -> Self {
        let breaker = Breaker::new(on_unknown);
        Self { breaker, last_failure: None, any_success: None, failing: HashMap::new() }
    }

    pub fn observe(&mut self, event: &Envelope, report: &Report, is_probe: bool) {
        let (now, was_down) = (Instant::now(), self.is_down());
        self.last_failure = (report.outcome != Outcome::Completed).then(|| (now, report.clone()));
        if report.outcome == Outcome::Completed {
            self.failing.clear();
        } else if report.is_outage() {
            let types = self.failing.entry(event.source.clone()).or_default();
            if types.len() < MOST_TYPES {
                types.insert(event.event_type.clone());
            }
        }
        self.breaker.observe(event.id, report, is_probe, now);
        match (was_down, self.is_down()) {
            (false, true) => {
                warn!(error = report.summary, "the destination is down; probing until it answers")
            }
            (true, false) => info!("the destination is up again"),
            _ => {}
        }
    }

    pub fn is_down(&self) -> bool {
        self.breaker.is_down()
    }

    pub fn is_probe_due(&self) -> bool {
        self.is_down() && !self.breaker.is_resting(Instant::now())
    }

    pub fn last_outcome(&self) -> Outcome {
        self.last_failure.as_ref().map_or(Outcome::Completed, |(_, report)| report.outcome)
    }

    /// Unless any worker has succeeded since.
    pub fn last_error(&self) -> Option<String> {
        let is_news =
            |(at, _): &&(Instant, _)| self.any_success.is_none_or(|success| success < *at);
        self.last_failure.as_ref().filter(is_news).map(|(_, report)| report.summary.clone())
    }

    pub fn is_source_failing(&self, source: &str) -> bool {
        self.failing.contains_key(source)
    }

    pub fn is_type_failing(&self, event: &Envelope) -> bool {
        let types = self.failing.get(&event.source);
        types.is_some_and(|types| types.len() == MOST_TYPES || types.contains(&event.event_type))
    }

    pub fn forget_failing(&mut self) {
        self.failing.clear();
    }
}
