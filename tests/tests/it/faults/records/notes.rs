//! The notes of which copy came first, and what counts on them, when Redis loses them.

use std::time::Duration;

use hookonce_core::arrival::{Arrival, Window};
use hookonce_records::{Claim, ClaimRequest, Placing, Records};
use hookonce_tests::*;
use jiff::Timestamp;

use super::marks::{insist, request, restored};

const HOUR: Duration = Duration::from_hours(1);

/// Gives what Redis then says.
async fn note_until(records: &Records, until: Timestamp) -> Option<Timestamp> {
    let before = insist(|| records.noted()).await.unwrap();
    assert!(insist(|| records.set_noted(before, until)).await);
    insist(|| records.noted()).await.unwrap().until
}

fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap()
}

#[tokio::test]
async fn a_copy_is_not_judged_without_the_notes_that_it_needs() {
    let redis = Redis::start().await;
    let (records, id, needed) = (restored(&redis).await, event_id("a"), now() - HOUR);
    let plain = request(id, 1);
    let window = Some(Window { length: HOUR, opens: id.into() });
    let copy = Arrival { needs_noted: Some(needed), window, ..plain.arrival.clone().unwrap() };
    let claim = ClaimRequest { arrival: Some(copy.clone()), ..plain };

    note_until(&records, needed - Duration::from_millis(1)).await;
    assert!(matches!(insist(|| records.place(&copy)).await, Placing::Forgotten));
    insist(|| records.note_firsts(std::slice::from_ref(&copy))).await;
    assert!(insist(|| records.claim_ahead(id.into(), &claim)).await.is_none());
    assert!(matches!(insist(|| records.claim(id.into(), &claim)).await, Claim::Forgotten));
    assert!(insist(|| records.get(id)).await.is_none());

    note_until(&records, needed).await;
    assert!(matches!(insist(|| records.place(&copy)).await, Placing::In(_)));
    assert!(matches!(insist(|| records.claim(id.into(), &claim)).await, Claim::Won(_)));
}

#[tokio::test]
async fn notes_that_a_wipe_took_are_not_counted() {
    let redis = Redis::start().await;
    let records = restored(&redis).await;
    let before = insist(|| records.noted()).await.unwrap();
    redis.command::<()>(&["FLUSHALL"]).await;
    assert!(!insist(|| records.set_noted(before, now())).await);
    restored(&redis).await;
    assert!(!insist(|| records.set_noted(before, now())).await);
    let after = insist(|| records.noted()).await.unwrap();
    assert_eq!(after.until, None);

    let id = event_id("a");
    let page = Vec::from_iter(request(id, 1).arrival);
    for (began, is_noted) in [(before, false), (after, true)] {
        insist(|| records.note_page(began, &page)).await;
        assert_eq!(insist(|| records.get(id)).await.is_some(), is_noted);
    }
}

#[tokio::test]
async fn the_noted_time_goes_back_only_from_the_future() {
    let redis = Redis::start().await;
    let (records, now) = (restored(&redis).await, now());
    assert_eq!(note_until(&records, now + HOUR).await, Some(now + HOUR));
    assert_eq!(note_until(&records, now).await, Some(now));
    assert_eq!(note_until(&records, now - HOUR).await, Some(now));
}
