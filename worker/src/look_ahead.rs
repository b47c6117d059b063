//! While a destination is down, tries waiting events of the sources and types that have not failed.
//!
//! The lanes' probes take the queue in order, so a run of events that an app cannot take would
//! keep out one that it can. Each source and type gets one try here, which is few for an app that
//! is wholly down.

use std::time::{Duration, Instant};

use hookonce_core::text::causes;
use hookonce_core::values::OnUnknown;
use hookonce_records::REDIS;
use hookonce_streams::{Envelope, Stream, first_unfinished, sources_of};
use tokio::time::sleep;
use tracing::debug;

use crate::delivery::probe_ahead;
use crate::outcome::Outcome;
use crate::pull::Position;
use crate::route::Route;

const GAP: Duration = Duration::from_secs(2);
/// What has failed gets another try after this long, and then after twice as long.
const FIRST_ROUND: Duration = Duration::from_mins(1);
const LONGEST: Duration = Duration::from_mins(10);

/// How far in Events each search has come.
#[derive(Default)]
struct Cursors {
    sources: u64,
    types: u64,
}

/// Ends when the worker stops, but not in the middle of a try.
pub async fn run(route: &Route) {
    let (mut cursors, mut gap) = (Cursors::default(), GAP);
    let (mut round, mut began) = (FIRST_ROUND, Instant::now());
    while route.shared.stop.run_until_cancelled(rest(route, gap)).await.is_some() {
        if !route.health().is_down() {
            (cursors, gap, round, began) = (Cursors::default(), GAP, FIRST_ROUND, Instant::now());
            continue;
        }
        if began.elapsed() >= round {
            route.health().forget_failing();
            (cursors, round, began) =
                (Cursors::default(), (round * 2).min(LONGEST), Instant::now());
        }
        // No event can be the cause of a connect error.
        if route.health().last_outcome() == Outcome::Unreachable {
            continue;
        }
        match try_one(route, &mut cursors).await {
            // Each such try leaves an event for a person to sort out.
            Ok(true)
                if route.policy.on_unknown == OnUnknown::Hold
                    && route.health().last_outcome().is_unknown() =>
            {
                gap = (gap * 2).min(LONGEST)
            }
            Ok(_) => {}
            Err(error) => {
                debug!(destination = %route.name, "cannot look ahead: {}", causes(&error))
            }
        }
    }
}

/// For `gap`, or less if the destination is up again.
async fn rest(route: &Route, gap: Duration) {
    let began = Instant::now();
    sleep(GAP).await;
    while began.elapsed() < gap && route.health().is_down() {
        sleep(GAP).await;
    }
    route.shared.readiness.wait_for(REDIS).await;
}

/// Gives whether there was a try.
async fn try_one(route: &Route, cursors: &mut Cursors) -> anyhow::Result<bool> {
    let consumer = route.streams.consumer(Stream::Events, &route.name).await?;
    let Some(consumer) = consumer.filter(|consumer| !consumer.paused) else { return Ok(false) };
    let (from, sources) = (first_unfinished(&consumer), sources_of(&consumer).unwrap_or_default());
    let (failing, others): (Vec<_>, Vec<_>) =
        sources.into_iter().partition(|source| route.health().is_source_failing(source));
    // Other sources first, which NATS finds by their subjects.
    for (sources, cursor) in [(others, &mut cursors.sources), (failing, &mut cursors.types)] {
        *cursor = from.max(*cursor);
        if !sources.is_empty() && search(route, &sources, cursor).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn search(route: &Route, sources: &[&str], cursor: &mut u64) -> anyhow::Result<bool> {
    let streams = &route.streams;
    let subjects = sources.iter().map(|source| streams.subject(Stream::Events, source)).collect();
    let mut scan = streams.scan(Stream::Events, subjects, *cursor).await?;
    let is_new = |event: &Envelope| route.is_owed(event) && !route.health().is_type_failing(event);
    while route.health().is_down() && !route.shared.stop.is_cancelled() {
        let page = scan.page().await?;
        if page.is_empty() {
            break;
        }
        for scanned in page {
            *cursor = scanned.sequence + 1;
            if scanned.message.is_ok_and(|message| is_new(&message.envelope))
                && let Some(message) = streams.event_at(scanned.sequence).await?
            {
                let (sequence, stored_at) = (scanned.sequence, scanned.stored_at);
                let event = message.envelope.clone();
                probe_ahead(
                    route,
                    Position { stream: Stream::Events, sequence, stored_at },
                    message,
                )
                .await;
                // Otherwise it was finished, or not due.
                if !is_new(&event) || !route.health().is_down() {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}
