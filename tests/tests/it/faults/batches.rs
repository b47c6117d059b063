//! Events that share an fsync each still get their own true answer.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use hookonce_streams::{Message, Stream};
use hookonce_tests::*;

/// An ingest whose connection to NATS a test can interfere with.
struct Busy {
    app: Pipeline,
    ingest: Service,
    link: Link,
}

impl Busy {
    async fn start(config: &str) -> Self {
        let app = Pipeline::new(config).await;
        let link = Link::to(app.nats.port).await;
        let url = format!("nats://127.0.0.1:{}", link.port);
        let ingest =
            app.spawn("hookonce-ingest", &[], &[("HOOKONCE__NATS__URL", &url)]).ready().await;
        Self { app, ingest, link }
    }

    /// Posts all at once. Gives each one's id, status, and whether it was called a duplicate.
    async fn burst(&self, ids: impl Iterator<Item = u32>, size: usize) -> Vec<(String, u16, bool)> {
        join_all(ids.map(async |id| {
            let answer =
                self.ingest.offer(format!(r#"{{"id":"{id}","pad":"{}"}}"#, "x".repeat(size))).await;
            (id.to_string(), answer.status, answer.json()["duplicate"] == true)
        }))
        .await
    }

    async fn stored(&self) -> Vec<String> {
        let stored = self.app.stored(Stream::Events).await;
        stored.into_iter().map(|message| message.envelope.provider_id.unwrap()).collect()
    }

    /// Repeats `scene` with fresh ids until a batch has formed, which depends on timing.
    async fn until_batched(&self, scene: impl AsyncFn(u32)) {
        let events = self.app.streams().await.handle(Stream::Events).await.unwrap();
        let (mut base, mut sequence) = (0, 1);
        until("a batch has formed", async || {
            scene(base).await;
            base += 1000;
            while let Ok(message) = events.get_raw_message(sequence).await {
                if message.headers.get("Nats-Batch-Id").is_some() {
                    return true;
                }
                sequence += 1;
            }
            false
        })
        .await;
    }
}

#[tokio::test]
async fn duplicates_in_a_batch_or_stored_by_another_ingest_are_each_named() {
    let busy = Busy::start("").await;
    let other = busy.app.ingest().await;
    busy.until_batched(async |base| {
        for id in (base..base + 100).step_by(10) {
            other.post(&id.to_string()).await;
        }
        let answers = busy.burst((base..base + 100).flat_map(|id| [id, id]), 0).await;
        assert!(answers.iter().all(|(_, status, _)| *status == 200));
        let new = Vec::from_iter(
            answers.into_iter().filter(|(.., duplicate)| !duplicate).map(|(id, ..)| id),
        );
        assert_eq!(
            new,
            Vec::from_iter((base..base + 100).filter(|id| id % 10 > 0).map(|id| id.to_string()))
        );
    })
    .await;
    let stored = busy.stored().await;
    assert_eq!((stored.len() % 100, BTreeSet::from_iter(&stored).len()), (0, stored.len()));
}

#[tokio::test]
async fn when_only_part_of_a_batch_fits_exactly_that_part_is_acknowledged() {
    let busy = Busy::start("nats.max_bytes = \"1MiB\"").await;
    let answers = busy.burst(0..200, 20_000).await;
    let acknowledged = BTreeSet::from_iter(
        answers.into_iter().filter(|(_, status, _)| *status == 200).map(|(id, ..)| id),
    );
    assert!((40..=52).contains(&acknowledged.len()), "{acknowledged:?}");
    assert_eq!(BTreeSet::from_iter(busy.stored().await), acknowledged);
}

#[tokio::test]
async fn an_event_too_large_for_the_room_left_is_refused_even_in_the_middle_of_a_batch() {
    let busy = Busy::start("nats.max_bytes = \"1MiB\"").await;
    busy.ingest.offer(format!(r#"{{"id":"0","pad":"{}"}}"#, "x".repeat(1_018_000))).await;
    let model = busy.app.stored(Stream::Events).await.remove(0).envelope;
    let events = [10, 60_000, 10, 10, 10, 10].into_iter().zip(1..).map(|(size, number)| {
        let mut envelope = model.clone();
        let id = format!("{number}");
        (envelope.id, envelope.provider_id) = (event_id(&id), Some(id));
        let mut headers = async_nats::HeaderMap::new();
        headers.insert("Hookonce-Envelope", &*serde_json::to_string(&envelope).unwrap());
        Message::read(Some(&headers), vec![0; size].into()).unwrap()
    });
    // This test has one thread, so all are queued before the first flush.
    let streams = &busy.app.streams().await;
    let stored = join_all(events.map(async |event| streams.store_event(&event).await.is_ok()));
    assert_eq!(stored.await, [true, false, true, true, true, true]);
    assert_eq!(busy.stored().await, ["0", "1", "3", "4", "5", "6"]);
}

#[tokio::test]
async fn a_batch_cut_off_before_its_commit_acknowledges_nothing_that_is_not_stored() {
    let busy = Busy::start("").await;
    busy.link.stall_at("Nats-Batch-Commit");
    let (mut answers, was_cut) = (Vec::new(), std::cell::Cell::new(false));
    let post = until("a batch was cut", async || {
        let next = answers.len() as u32;
        answers.extend(busy.burst(next..next + 100, 0).await);
        was_cut.get()
    });
    let cut = async {
        busy.link.stalled().await;
        busy.link.cut();
        busy.link.resume();
        was_cut.set(true);
    };
    tokio::join!(post, cut);

    let stored = busy.stored().await;
    assert!(answers.iter().any(|(_, status, _)| *status == 503));
    assert!(answers.iter().all(|(id, status, _)| *status == 503 || stored.contains(id)));
}
