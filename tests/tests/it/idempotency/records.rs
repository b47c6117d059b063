//! The guarded write, in the orders that are hard to stage through a proxy.

use std::time::Duration;

use futures_util::future::join_all;
use hookonce_core::id::Token;
use hookonce_records::idempotency::{IdempotencyStore, KeyState, Owner, Step};
use hookonce_tests::until;

use crate::idempotency::store::Store;

on_both_stores!(
    one_of_many_racing_claims_wins,
    a_late_write_cannot_undo_its_owners_verdict,
    only_the_owner_can_store_hold_or_release,
    a_lease_is_taken_over_only_when_over_and_asked,
    a_person_cannot_release_a_key_that_has_moved_on,
    an_expired_record_stops_nothing,
);

const HOUR: Duration = Duration::from_hours(1);
const RUN: Step = Step::Run { lease: HOUR, take_over: false };
const RUN_AND_DIE: Step = Step::Run { lease: Duration::ZERO, take_over: false };
const TAKE_OVER: Step = Step::Run { lease: HOUR, take_over: true };
const STORE: Step = Step::Store { response: b"\0\xff" };
const HOLD: Step = Step::Hold { cause: "a timeout" };

fn owner(id: &str) -> Owner {
    let (id, key, request) = (id.into(), "k".into(), "POST /".into());
    Owner { id, token: Token::random(), fingerprint: "f".into(), note: "a.b".into(), key, request }
}

fn stored() -> Option<KeyState> {
    Some(KeyState::Stored(b"\0\xff".into()))
}

/// What stopped the write, if anything did.
async fn write(keys: &IdempotencyStore, owner: &Owner, step: Step<'_>) -> Option<KeyState> {
    keys.write(owner, step, HOUR).await.unwrap().map(|found| found.key_state)
}

async fn one_of_many_racing_claims_wins(store: Store) {
    let keys = store.keys();
    assert_eq!(write(&keys, &owner("released"), Step::Release).await, None);
    assert_eq!(write(&keys, &owner("abandoned"), RUN_AND_DIE).await, None);
    for id in ["new", "released", "abandoned"] {
        let claims =
            join_all((0..8).map(async |_| write(&keys, &owner(id), TAKE_OVER).await)).await;
        assert_eq!(claims.iter().filter(|stopped| stopped.is_none()).count(), 1, "{id}");
    }
}

async fn a_late_write_cannot_undo_its_owners_verdict(store: Store) {
    let keys = store.keys();
    let held = Some(KeyState::Held);
    for (id, verdict, key_state) in
        [("a", STORE, stored()), ("b", HOLD, held), ("c", Step::Release, Some(KeyState::Released))]
    {
        let owner = owner(id);
        for step in [RUN, RUN, verdict] {
            assert_eq!(write(&keys, &owner, step).await, None);
        }
        for late in [TAKE_OVER, verdict, Step::Release] {
            assert_eq!(write(&keys, &owner, late).await, key_state);
        }
    }
    let overtaken = owner("d");
    assert_eq!(write(&keys, &overtaken, Step::Release).await, None);
    assert_eq!(write(&keys, &overtaken, RUN).await, Some(KeyState::Released));
    assert_eq!(write(&keys, &owner("d"), RUN).await, None);
}

async fn only_the_owner_can_store_hold_or_release(store: Store) {
    let (keys, first, successor) = (store.keys(), owner("a"), owner("a"));
    assert_eq!(write(&keys, &first, RUN_AND_DIE).await, None);
    assert_eq!(write(&keys, &successor, TAKE_OVER).await, None);
    let steps = [RUN, Step::Store { response: b"stale" }, HOLD, Step::Release];
    for step in steps {
        assert_eq!(write(&keys, &first, step).await, Some(KeyState::Running));
    }
    assert_eq!(write(&keys, &successor, STORE).await, None);
    for step in steps {
        assert_eq!(write(&keys, &first, step).await, stored());
    }
}

async fn a_lease_is_taken_over_only_when_over_and_asked(store: Store) {
    let (keys, first) = (store.keys(), owner("a"));
    assert_eq!(write(&keys, &first, RUN_AND_DIE).await, None);
    assert_eq!(write(&keys, &owner("a"), RUN).await, Some(KeyState::Held));
    let other_request = Owner { fingerprint: "g".into(), ..owner("a") };
    assert_eq!(write(&keys, &other_request, TAKE_OVER).await, Some(KeyState::Held));

    assert_eq!(write(&keys, &first, RUN).await, None);
    assert_eq!(write(&keys, &owner("a"), TAKE_OVER).await, Some(KeyState::Running));
    assert!(keys.held().await.unwrap().is_empty());
    assert_eq!(write(&keys, &first, HOLD).await, None);
    assert_eq!(write(&keys, &owner("a"), TAKE_OVER).await, Some(KeyState::Held));
}

async fn a_person_cannot_release_a_key_that_has_moved_on(store: Store) {
    let (keys, thawed, successor) = (store.keys(), owner("a"), owner("b"));
    write(&keys, &thawed, RUN_AND_DIE).await;
    write(&keys, &owner("b"), RUN_AND_DIE).await;
    let listed = keys.held().await.unwrap();
    assert_eq!(listed.len(), 2);

    for (owner, step) in [(&thawed, STORE), (&successor, TAKE_OVER), (&successor, HOLD)] {
        assert_eq!(write(&keys, owner, step).await, None);
    }
    for held in &listed {
        assert!(keys.release(held).await.unwrap_err().to_string().contains("no longer held"));
    }
    assert_eq!(write(&keys, &owner("a"), RUN).await, stored());
    assert_eq!(write(&keys, &owner("b"), RUN).await, Some(KeyState::Held));
}

async fn an_expired_record_stops_nothing(store: Store) {
    let keys = store.keys();
    for id in ["a", "b"] {
        keys.write(&owner(id), HOLD, Duration::from_millis(1)).await.unwrap();
    }
    until("both expire", async || keys.held().await.unwrap().is_empty()).await;
    assert_eq!(write(&keys, &owner("a"), STORE).await, None);
    let sweep = async || keys.sweep().await.is_ok() && store.size().await == 1;
    until("only the live record is left", sweep).await;
    assert_eq!(write(&keys, &owner("a"), RUN).await, stored());
}
