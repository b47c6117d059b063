//! A `url` destination and a proxy that call the same server.

use bytes::Bytes;
use hookonce_tests::*;

pub struct Both {
    pub app: Pipeline,
    pub ingest: Service,
    pub worker: Service,
    pub proxy_url: String,
    _proxy: Service,
}

impl Both {
    /// Both hold an unknown outcome, and `more` goes on in both tables.
    pub async fn before(url: &str, more: &str) -> Self {
        let listen = format!("127.0.0.1:{}", free_port());
        let app = Pipeline::new(&format!(
            "[destinations.app]\nsources = ['test', 'large']\nurl = {url:?}\non_unknown = 'hold'\n\
             retry.initial = '1h'\n{more}\n\
             [proxies.api]\nlisten = {listen:?}\nupstream = {url:?}\nscope = []\n\
             max_body = '16MiB'\n{more}\n\
             [sources.large]\nprovider = 'none'\nid = 'none'\nmax_body = '16MiB'\n[worker]"
        ))
        .await;
        let proxy = app.spawn("hookonce", &["proxy"], &[]);
        let ((ingest, worker), ()) = tokio::join!(app.start(), proxy.logs("is ready"));
        Self { app, ingest, worker, proxy_url: format!("http://{listen}"), _proxy: proxy }
    }

    pub async fn charge(&self, key: &str, body: impl Into<Bytes>) -> Answer {
        post(&self.proxy_url, &[("idempotency-key", key)], body).await
    }

    pub async fn offer_large(&self, body: &Bytes) {
        let url = format!("{}/webhooks/large", self.ingest.url);
        let offer = async || post(&url, &[], body.clone()).await.status == 200;
        until("a busy disk has taken it", offer).await;
    }
}
