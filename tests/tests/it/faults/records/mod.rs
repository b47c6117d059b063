//! The records, and the kinds of Redis that hold them.

mod ahead;
mod cluster;
mod health;
mod marks;
mod model;
mod notes;
mod sentinel;
mod tls;
mod upgrade;

use std::collections::BTreeSet;

use hookonce_tests::*;

const REDIS_URL: &str = "HOOKONCE__REDIS__URL";

/// A user who may do all that is not dangerous, to the namespace's keys alone.
const RESTRICTED: &str = "user app on >pass ~hookonce:* +@all -@dangerous";

/// A destination `app` and a proxy `api`, both to the sink, on the Redis at some URL.
struct Stack {
    app: Pipeline,
    url: String,
    proxy_url: String,
}

impl Stack {
    /// `more` goes on in the destination's table.
    async fn on(url: String, more: &str) -> Self {
        let listen = format!("127.0.0.1:{}", free_port());
        let proxy =
            format!("[proxies.api]\nlisten = {listen:?}\nscope = []\nupstream = '{{sink}}'");
        let app = Pipeline::to_sink(&format!("{more}\n{proxy}")).await;
        Self { app, url, proxy_url: format!("http://{listen}") }
    }

    async fn worker(&self) -> Service {
        self.app.worker_with(&[(REDIS_URL, &self.url)]).await
    }

    async fn proxy(&self) -> Service {
        let proxy = self.app.spawn("hookonce", &["proxy"], &[(REDIS_URL, &self.url)]);
        proxy.logs("Redis is ready").await;
        proxy
    }

    async fn cli(&self, arguments: &[&str]) -> (bool, String) {
        self.app.spawn("hookonce", arguments, &[(REDIS_URL, &self.url)]).finish().await
    }

    /// Runs a command until it succeeds and prints `text`.
    async fn says(&self, arguments: &[&str], text: &str) {
        until(&format!("{arguments:?} says {text}"), async || {
            let (succeeded, output) = self.cli(arguments).await;
            succeeded && output.contains(text)
        })
        .await;
    }

    /// Sends a request with this key through the proxy until it succeeds.
    async fn charge(&self, key: &str) {
        until("the proxy answers 200", async || {
            let body = format!(r#"{{"id":"{key}"}}"#);
            post(&self.proxy_url, &[("idempotency-key", key)], body).await.status == 200
        })
        .await;
    }

    fn calls_of(&self, id: &str) -> usize {
        self.app.sink.ids().iter().filter(|called| *called == id).count()
    }

    /// Posts events before, during and after `fault`, and sees that each arrives. Gives the
    /// number of repeated calls.
    async fn under_load(&self, ingest: &Service, fault: impl Future<Output = ()>) -> usize {
        let (before, is_over) = (self.app.sink.calls().len(), std::cell::Cell::new(false));
        let mut sent = BTreeSet::new();
        let load = async {
            let mut left = 20;
            while left > 0 {
                let id = format!("load-{}", sent.len());
                let body = format!(r#"{{"id":"{id}"}}"#);
                until("it is stored", async || ingest.offer(body.clone()).await.status == 200)
                    .await;
                sent.insert(id);
                left -= usize::from(is_over.get() || sent.len() > 2000);
            }
        };
        tokio::join!(load, async {
            self.app.sink.called(before + 20).await;
            fault.await;
            is_over.set(true);
        });
        self.app.drained().await;
        let mut arrived = self.app.sink.ids();
        arrived.retain(|id| id.starts_with("load-"));
        assert_eq!(BTreeSet::from_iter(arrived.clone()), sent);
        arrived.len() - sent.len()
    }

    /// Finishes an event and a keyed request, and loses the primary under load. Neither runs again.
    async fn outlives(&self, lose_primary: impl Future<Output = ()>) {
        let (ingest, _worker, _proxy) =
            tokio::join!(self.app.ingest(), self.worker(), self.proxy());
        self.app.shrink_duplicate_window().await;
        ingest.post("early").await;
        self.charge("charge").await;
        self.app.drained().await;

        self.under_load(&ingest, lose_primary).await;
        ingest.post_again("early").await;
        self.charge("charge").await;
        self.app.drained().await;
        assert_eq!([self.calls_of("early"), self.calls_of("charge")], [1, 1]);
        self.says(&["events", "early"], "COMPLETED").await;
    }
}
