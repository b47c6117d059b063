//! Marks, the compact form of finished records, on real Redis.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::id::{EventId, Occurrence, Token};
use hookonce_records::{
    Claim, ClaimRequest, Horizon, Ownership, Record, Records, RestoreStep, State, Sweep, Verdict,
};
use hookonce_tests::*;
use jiff::Timestamp;

const HOUR: Duration = Duration::from_hours(1);
const WEEK: Duration = Duration::from_hours(7 * 24);
const RECEIVED: &str = r#"{"received":true}"#;

/// The claim of a message in Events.
pub fn request(id: EventId, sequence: u64) -> ClaimRequest {
    let digest = Some(Digest::new(7, id.as_bytes()));
    let source = serde_json::from_value("test".into()).unwrap();
    let received_at = Timestamp::now();
    let arrival = Arrival {
        id,
        source,
        sequence,
        received_at,
        digest: digest.clone(),
        keep: WEEK,
        window: None,
        needs_noted: None,
    };
    ClaimRequest {
        limits: None,
        peek: false,
        token: Token::random(),
        sequence,
        digest,
        arrival: Some(arrival),
        in_place: false,
        lease: HOUR,
        timeout: HOUR,
        max_attempts: 3,
        hold: false,
        take_over: false,
        reopens: None,
        generation: None,
    }
}

/// Repeats a call that a busy machine let time out, as a worker would.
pub async fn insist<T>(call: impl AsyncFn() -> anyhow::Result<T>) -> T {
    until_some("Redis answers", async || call().await.ok()).await
}

pub async fn restored(redis: &Redis) -> Records {
    let (records, token) = (Records::new(&redis.client(), "hookonce", "app"), Token::random());
    for step in [RestoreStep::Begin, RestoreStep::End] {
        insist(|| records.restoring(step, &token)).await;
    }
    records
}

struct Store {
    redis: Redis,
    records: Records,
}

impl Store {
    /// With the smallest limit that a stock config file sets.
    async fn open() -> Self {
        let redis = Redis::with("appendonly no\nhash-max-listpack-entries 128").await;
        let records = restored(&redis).await;
        Self { redis, records }
    }

    async fn complete(&self, id: Occurrence, sequence: u64, keep: Duration) -> Record {
        let request = request(id.id, sequence);
        let Claim::Won(lease) = insist(|| self.records.claim(id, &request)).await else { panic!() };
        let verdict = Verdict::Completed { keep };
        let settled = insist(|| lease.settle(&verdict, Some(200), RECEIVED)).await;
        let Ownership::Owned(record) = settled else { panic!() };
        record
    }

    /// Completes them all, and sees that each is then found as it was.
    async fn keeps_all(&self, ids: Vec<EventId>) {
        let complete =
            async |(id, at): (&EventId, u64)| self.complete((*id).into(), at, WEEK).await;
        let written: Vec<Record> =
            stream::iter(ids.iter().zip(1..)).map(complete).buffered(128).collect().await;
        let find = async |(id, record): (&EventId, Record)| {
            let copy = request(*id, u64::from(u32::MAX));
            let claim = insist(|| self.records.claim((*id).into(), &copy)).await;
            assert!(matches!(claim, Claim::Found { record: found, .. } if found == record));
        };
        stream::iter(ids.iter().zip(written)).for_each_concurrent(128, find).await;
    }

    async fn has_key(&self, id: impl Into<Occurrence>) -> bool {
        self.redis.command(&["EXISTS", &self.records.key(id)]).await
    }

    async fn marks(&self) -> u64 {
        self.redis.command(&["HGET", "hookonce:app:progress", "marks"]).await
    }
}

#[tokio::test]
async fn a_finished_record_tells_the_same_as_a_mark_and_under_its_own_key() {
    let store = Store::open().await;
    let (longest, too_long) = ("é".repeat(14) + "\0", "x".repeat(30));
    let cases = [
        (1, Some(200), RECEIVED, WEEK, true),
        ((1 << 40) - 1, None, "", Duration::from_secs(150), true),
        (2, Some(0), &longest, 500 * WEEK, true),
        (3, Some(200), &too_long, WEEK, false),
        (1 << 40, Some(200), "", WEEK, false),
        (4, Some(-1), "", WEEK, false),
        (5, Some(0xfffe), "", WEEK, false),
    ];
    // A renewal takes the verdict off the short path.
    for renews in [false, true] {
        for (sequence, status, output, keep, is_mark) in cases {
            let id = event_id(&format!("{sequence} {renews}"));
            let request = request(id, sequence);
            let claim = insist(|| store.records.claim(id.into(), &request)).await;
            let Claim::Won(lease) = claim else { panic!() };
            assert_eq!(insist(|| store.records.get(id)).await.as_ref(), Some(lease.record()));
            if renews {
                let at = || Timestamp::now().as_millisecond();
                until("the time is another", async || at() > lease.record().at.as_millisecond())
                    .await;
                insist(|| lease.renew()).await;
            }
            let (verdict, took) = (Verdict::Completed { keep }, (sequence % 5 + 1) * 1010);
            lease.note_duration(Duration::from_millis(took));
            let settled = insist(|| lease.settle(&verdict, status, output)).await;
            let record = insist(|| store.records.get(id)).await.unwrap();
            assert_eq!(settled, Ownership::Owned(record.clone()));
            assert_eq!(insist(|| lease.settle(&verdict, status, output)).await, settled);

            assert_eq!(store.has_key(id).await, !is_mark, "{record:?}");
            assert_eq!(
                (record.state, record.attempts, record.status, record.sequence),
                (State::Completed, 1, status, sequence)
            );
            assert_eq!((&*record.output.unwrap_or_default(), record.took), (output, Some(took)));
            assert_eq!((record.token, record.digest), (request.token, request.digest));
            assert!(lease.record().at <= record.at && record.at <= Timestamp::now());
            assert_eq!(record.expires, Some(record.at + keep));
        }
    }
    assert_eq!(store.marks().await, 6);
}

// Marks outlive a release, so neither their place nor their bytes may change.
#[tokio::test]
async fn a_stored_mark_opens_as_it_was_written() {
    let store = Store::open().await;
    let mut id = [0xab; 32];
    id[..4].copy_from_slice(&[0, 0, 1, 14]);
    let value = ["01a000000000", "9d81", "44fa", "0100000002", "0123456789abcdef"].concat();
    let value = hex::decode(value + "00112233445566778899aabb" + "6f6b").unwrap();
    store.redis.command::<()>(&["HSET", "hookonce:app:progress", "buckets", "11"]).await;
    let (client, mut write) = (store.redis.client(), redis::cmd("HSET"));
    write.arg("hookonce:app:marks:6").arg(&id[..14]).arg(value);
    insist(|| client.query::<()>(&write)).await;

    let expected = serde_json::json!({
        "v": 2, "state": "COMPLETED", "attempts": 1, "status": 201, "output": "ok", "took": 2500,
        "at": 1_786_706_395_136_u64, "expires": 1_787_311_195_136_u64, "seq": 4_294_967_298_u64,
        "token": "0123456789abcdef", "digest": "00112233445566778899aabb",
    });
    let record = insist(|| store.records.get(EventId::from(id))).await;
    assert_eq!(record, serde_json::from_value(expected).unwrap());
}

#[tokio::test]
async fn a_finished_event_with_a_short_answer_takes_at_most_80_bytes() {
    let (store, count) = (Store::open().await, 5000);
    store.keeps_all((0..count).map(|number| event_id(&number.to_string())).collect()).await;
    let sum = "local bytes = 0
        for _, key in ipairs(redis.call('KEYS', '*')) do
          bytes = bytes + redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0)
        end
        return bytes";
    let bytes: u64 = store.redis.command(&["EVAL", sum, "0"]).await;
    assert!(bytes <= 80 * count, "{bytes}");
    assert_eq!(store.marks().await, count);
}

#[tokio::test]
async fn ids_that_were_chosen_to_share_a_bucket_are_all_kept() {
    // They all move at the last split of each round, the last time more than Lua passes at once.
    let crowded = |number: u32| {
        let mut bytes = *event_id(&number.to_string()).as_bytes();
        bytes[..4].fill(0xff);
        EventId::from(bytes)
    };
    let store = Store::open().await;
    store.keeps_all((0..5200).map(crowded).collect()).await;
    assert_eq!(store.redis.command::<u64>(&["HLEN", "hookonce:app:marks:127"]).await, 5200);
}

#[tokio::test]
async fn a_mark_that_is_erased_or_replayed_leaves_nothing_behind() {
    let store = Store::open().await;
    let [erased, replayed] = ["erased", "replayed"].map(event_id);
    store.complete(erased.into(), 1, WEEK).await;
    insist(|| store.records.discard(erased, 1, WEEK, true)).await;
    let record = insist(|| store.records.get(erased)).await.unwrap();
    assert_eq!((record.state, record.erased, record.output), (State::Completed, true, None));

    let reopens = Some(store.complete(replayed.into(), 2, WEEK).await.token);
    let generation = Some(Token::random());
    let replay = ClaimRequest { arrival: None, reopens, generation, ..request(replayed, 2) };
    let claim = insist(|| store.records.claim(replayed.into(), &replay)).await;
    let Claim::Won(lease) = claim else { panic!() };
    insist(|| lease.settle(&Verdict::Completed { keep: WEEK }, None, "")).await;
    let record = insist(|| store.records.get(replayed)).await.unwrap();
    assert_eq!(record.generation, replay.generation);

    assert!(!store.redis.command::<bool>(&["EXISTS", "hookonce:app:marks:0"]).await);
    assert_eq!(store.marks().await, 0);
}

#[tokio::test]
async fn a_sweep_takes_the_marks_that_have_expired_and_have_no_dead_letter() {
    let store = Store::open().await;
    // Occurrences of one event, over several buckets.
    let id = |number: i64| Occurrence { id: event_id("a"), opened: Some(number) };
    for number in 0..100 {
        store.complete(id(number), 1, if number % 2 == 0 { HOUR } else { WEEK }).await;
    }
    let (horizon, client) =
        (Horizon::new(Timestamp::now() + 2 * HOUR, [id(0)]), store.redis.client());
    let mut sweep = Sweep::begin(&client, "hookonce", HOUR).await.unwrap().unwrap();
    while let Some(page) = sweep.page().await.unwrap() {
        for keys in page.values() {
            insist(|| store.records.sweep(keys, &horizon)).await;
        }
    }
    for number in 0..100 {
        let is_kept = insist(|| store.records.get(id(number))).await.is_some();
        assert_eq!(is_kept, number == 0 || number % 2 == 1, "{number}");
    }
    assert_eq!(store.marks().await, 51);
}

#[tokio::test]
async fn a_worker_leaves_a_mark_and_so_does_a_restore() {
    let app = Pipeline::to_sink("").await;
    app.sink.answer(|_| RECEIVED);
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    app.drained().await;
    let key = app.records("app").key(event_id("a"));
    assert!(!app.redis.command::<bool>(&["EXISTS", &key]).await);
    let (_, event) = app.cli(&["events", "a", "--json"]).await;
    let delivery = &event.parse::<serde_json::Value>().unwrap()["deliveries"]["app"];
    assert_eq!(delivery["result"], serde_json::json!({ "status": 200, "output": RECEIVED }));
    assert!(delivery["state"] == "COMPLETED" && delivery["attempts"] == 1, "{event}");
    assert!(delivery["changed_at"].is_string());

    app.redis.command::<()>(&["FLUSHALL"]).await;
    assert!(app.reaches("app", "a", State::Completed).await.restored);
    assert!(!app.redis.command::<bool>(&["EXISTS", &key]).await);
}
