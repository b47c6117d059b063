use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use aws_lc_rs::hmac;
use futures_util::future::join_all;
use hookonce_tests::{Pipeline, Sink, post, until};
use tokio::sync::RwLock;

use super::{KEPT, post_to, reload};

/// Every round changes `app`. Every other round has one more source and one more destination.
fn config(round: usize, side: &Sink) -> String {
    let has_extras = round.is_multiple_of(2);
    let sources = if has_extras { "['signed', 'extra']" } else { "['signed']" };
    let extras = format!(
        "[sources.extra]\nprovider = 'none'\n[destinations.side]\nsources = ['extra']\nurl = '{}'",
        side.url()
    );
    format!(
        "[worker]
        lease = '10s'
        [sources.signed]
        provider = 'hmac'
        hmac.header = 'X-Signature'
        id = 'body:/id'
        secret = [{{ file = 'key-0' }}, {{ file = 'key-1' }}]
        [destinations.app]
        sources = {sources}
        url = '{{sink}}'
        on_unknown = 'hold'
        concurrency = {}
        {}",
        1 + round % 5,
        if has_extras { &extras } else { "" }
    )
}

async fn post_signed(url: &str, key: usize, id: &str) -> u16 {
    let body = format!(r#"{{"id":"{id}"}}"#);
    let key = hmac::Key::new(hmac::HMAC_SHA256, format!("secret-{key}").as_bytes());
    let signature = hex::encode(hmac::sign(&key, body.as_bytes()));
    post(url, &[("x-signature", &signature)], body).await.status
}

fn tally(ids: impl IntoIterator<Item = String>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    ids.into_iter().for_each(|id| *counts.entry(id).or_default() += 1);
    counts
}

#[tokio::test]
async fn twenty_reloads_under_load_fail_no_request_and_lose_and_repeat_no_event() {
    let side = Sink::start().await;
    let app = Pipeline::new(&config(0, &side)).await;
    let write_key = |key: usize| {
        std::fs::write(app.path(&format!("key-{}", key % 2)), format!("secret-{key}\n")).unwrap()
    };
    (0..2).for_each(write_key);
    let mut processes = join_all([(); 3].map(|()| app.worker())).await;
    processes.insert(0, app.ingest().await);
    let url = format!("{}/webhooks/signed", processes[0].url);

    let (key, sent, is_over) = (RwLock::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    let sender = || async {
        while !is_over.load(SeqCst) {
            let key = key.read().await;
            let id = format!("signed-{}", sent.fetch_add(1, SeqCst));
            assert_eq!(post_signed(&url, *key, &id).await, 200, "{id}");
        }
    };
    let mut extras = Vec::new();
    let operator = async {
        for round in 1..=20 {
            let (before, ran) = (sent.load(SeqCst), app.sink.calls().len());
            let is_busy = || sent.load(SeqCst) > before + 20 && app.sink.calls().len() > ran;
            until("events flow", async || is_busy()).await;
            *key.write().await = round;
            write_key(round + 1);
            app.configure(&config(round, &side));
            reload(&mut Vec::from_iter(&mut processes)).await;

            assert_eq!(post_signed(&url, round - 1, "old-key").await, 401);
            let id = format!("extra-{round}");
            let status = post_to(&processes[0], "extra", &id).await;
            assert_eq!(status, if round % 2 == 0 { 200 } else { 404 });
            extras.extend((status == 200).then_some(id));
        }
        is_over.store(true, SeqCst);
    };
    tokio::join!(operator, join_all([(); 4].map(|()| sender())));

    app.drained().await;
    let signed = (0..sent.load(SeqCst)).map(|number| format!("signed-{number}"));
    assert_eq!(tally(app.sink.ids()), tally(signed.chain(extras.clone())));
    assert_eq!(tally(side.ids()), tally(extras));
    assert!(app.sink.calls().iter().all(|call| call.attempt() == 1));
    app.owes("app", [0, 0, 0]).await;
    assert!(processes.iter().all(|process| !process.log().contains(KEPT)));
    println!("{} events", sent.load(SeqCst));
}
