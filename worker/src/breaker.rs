//! Notices that a destination is down, so that an outage does not use up every event's attempts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use hookonce_core::id::EventId;
use hookonce_core::values::OnUnknown;

use crate::outcome::{Outcome, Report};

/// Fewer could be the events' own fault.
const WITNESSES: usize = 3;
/// So many unknown outcomes in a row do not wait for quiet, as each may cost an event.
const UNKNOWN_WITNESSES: usize = 8;
const QUIET: Duration = Duration::from_secs(2);
const PROBE_EVERY: Duration = Duration::from_secs(2);
/// Probes that go on failing this long after another worker's success outweigh it.
const STALE_SUCCESS: Duration = Duration::from_secs(30);
const LONGEST_PROBE_GAP: Duration = Duration::from_mins(10);

pub struct Breaker {
    on_unknown: OnUnknown,
    last_success: Option<Instant>,
    state: State,
}

enum State {
    Up { witnesses: HashSet<EventId> },
    Down { since: Instant, last_probe: Instant, gap: Duration },
}

impl Breaker {
    pub fn new(on_unknown: OnUnknown) -> Self {
        Self { on_unknown, last_success: None, state: State::Up { witnesses: HashSet::new() } }
    }

    pub fn is_down(&self) -> bool {
        matches!(self.state, State::Down { .. })
    }

    pub fn last_success(&self) -> Option<Instant> {
        self.last_success
    }

    /// Whether people should hear that it is down, given the last success on any worker. This
    /// worker goes on probing either way, as its own link may be at fault.
    pub fn looks_down(&self, any_success: Option<Instant>) -> bool {
        let State::Down { since, last_probe, .. } = self.state else { return false };
        any_success.is_none_or(|success| success < since || success + STALE_SUCCESS < last_probe)
    }

    /// Whether nothing at all should be tried for now.
    pub fn is_resting(&self, now: Instant) -> bool {
        matches!(self.state, State::Down { last_probe, gap, .. } if now < last_probe + gap)
    }

    pub fn observe(&mut self, id: EventId, report: &Report, is_probe: bool, now: Instant) {
        let (outcome, answered) = (report.outcome, !report.is_outage());
        if outcome == Outcome::Completed {
            self.last_success = Some(now);
        }
        match &mut self.state {
            _ if outcome == Outcome::Completed || (is_probe && answered) => {
                self.state = State::Up { witnesses: HashSet::new() };
            }
            State::Up { witnesses } if !answered => {
                if witnesses.len() < UNKNOWN_WITNESSES {
                    witnesses.insert(id);
                }
                let is_quiet = self.last_success.is_none_or(|at| now - at >= QUIET);
                if witnesses.len() >= WITNESSES && is_quiet
                    || witnesses.len() == UNKNOWN_WITNESSES && outcome.is_unknown()
                {
                    self.state = State::Down { since: now, last_probe: now, gap: PROBE_EVERY };
                }
            }
            State::Down { last_probe, gap, .. } if is_probe => {
                *last_probe = now;
                // Each such probe leaves an event for a person to sort out.
                if outcome.is_unknown() && self.on_unknown == OnUnknown::Hold {
                    *gap = (*gap * 2).min(LONGEST_PROBE_GAP);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use hookonce_core::id::DedupKey;

    use super::*;

    struct Scene(Breaker, Instant);

    impl Scene {
        fn new(on_unknown: OnUnknown) -> Self {
            Self(Breaker::new(on_unknown), Instant::now())
        }

        fn at(&self, second: u64) -> Instant {
            self.1 + Duration::from_secs(second)
        }

        /// One try of each event named by a letter. Returns whether the destination is then down.
        fn tries(&mut self, events: &str, outcome: Outcome, second: u64) -> bool {
            for event in events.chars() {
                let is_probe = self.0.is_down();
                self.0.observe(
                    EventId::new("s", &DedupKey::Id(event.into())),
                    &Report::new(outcome, ""),
                    is_probe,
                    self.at(second),
                );
            }
            self.0.is_down()
        }
    }

    #[test]
    fn it_takes_several_different_events_and_an_outage() {
        let mut scene = Scene::new(OnUnknown::Retry);
        assert!(!scene.tries("abcdef", Outcome::Failed, 0));
        assert!(!scene.tries("aaabbb", Outcome::Unavailable, 0));
        assert!(scene.tries("c", Outcome::Unreachable, 0));
    }

    #[test]
    fn a_recent_success_keeps_it_up() {
        let mut scene = Scene::new(OnUnknown::Retry);
        scene.tries("a", Outcome::Completed, 0);
        assert!(!scene.tries("bcde", Outcome::BadGateway, 1));
        assert!(scene.tries("f", Outcome::BadGateway, 2));
    }

    #[test]
    fn having_no_answer_trips_it_and_a_run_of_that_does_so_at_once() {
        assert!(Scene::new(OnUnknown::Hold).tries("abc", Outcome::Unknown, 0));
        let mut scene = Scene::new(OnUnknown::Hold);
        scene.tries("a", Outcome::Completed, 0);
        assert!(!scene.tries("bcdefgh", Outcome::Unknown, 0));
        assert!(scene.tries("i", Outcome::Unknown, 0));
    }

    #[test]
    fn another_workers_success_clears_what_people_see_until_probes_outweigh_it() {
        let mut scene = Scene::new(OnUnknown::Retry);
        scene.tries("abc", Outcome::Unavailable, 5);
        assert!(scene.0.looks_down(Some(scene.at(4))) && !scene.0.looks_down(Some(scene.at(6))));
        assert!(scene.tries("d", Outcome::Unavailable, 37));
        assert!(scene.0.looks_down(Some(scene.at(6))));
    }

    #[test]
    fn a_probe_that_gets_any_real_answer_brings_it_up() {
        for answer in [Outcome::Completed, Outcome::Failed, Outcome::Refused] {
            let mut scene = Scene::new(OnUnknown::Retry);
            assert!(scene.tries("abcd", Outcome::Unreachable, 0));
            assert!(scene.tries("e", Outcome::Unknown, 2));
            assert!(!scene.tries("f", answer, 4));
        }
    }

    #[test]
    fn under_hold_each_unknown_probe_doubles_the_gap() {
        for (on_unknown, gap) in [(OnUnknown::Retry, 2), (OnUnknown::Hold, 8)] {
            let mut scene = Scene::new(on_unknown);
            scene.tries("abcde", Outcome::BadGateway, 0);
            assert!(scene.0.is_resting(scene.at(gap - 1)));
            assert!(!scene.0.is_resting(scene.at(gap)));
        }
    }
}
