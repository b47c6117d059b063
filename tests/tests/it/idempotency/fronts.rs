//! A proxy and a layer with the same settings, before the same sink.

use std::net::Ipv4Addr;

use axum::{Router, body::Body, extract::Request, response::Response};
use hookonce_idempotency::IdempotencyLayer;
use hookonce_tests::*;
use http::HeaderName;
use tokio::net::TcpListener;

use crate::idempotency::{api::*, store::Store};

pub struct Fronts {
    pub api: Api,
    pub proxy: Proxy,
    layer: Client,
}

impl Fronts {
    /// `more` is for the proxy what `set` is for the layer. Each has keys of its own.
    pub async fn start(
        store: Store,
        scope: &[&'static str],
        more: &str,
        set: impl FnOnce(IdempotencyLayer) -> IdempotencyLayer,
    ) -> Self {
        let names = scope.iter().map(|name| HeaderName::from_static(name));
        let layer = set(IdempotencyLayer::new(store.open("layer"), names));
        let (api, proxy) = Api::start(store, &format!("scope = {scope:?}\n{more}")).await;
        let sink = api.sink.url();
        let forward = async move |request: Request| {
            let (mut head, body) = request.into_parts();
            head.uri = format!("{sink}{}", head.uri).parse().unwrap();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let answer = send(Request::from_parts(head, body)).await.unwrap();
            let mut response = Response::new(Body::from(answer.body));
            *response.status_mut() = answer.status.try_into().unwrap();
            *response.headers_mut() = answer.headers;
            response
        };
        Self { layer: serve(Router::new().fallback(forward).layer(layer)).await, api, proxy }
    }

    pub async fn usual(store: Store) -> Self {
        Self::start(store, &["x-account-id"], "", |layer| layer).await
    }

    /// Each, with the count of the sink's calls from its turn on.
    pub fn each(&self) -> impl Iterator<Item = (&Client, impl Fn() -> usize)> {
        [&*self.proxy, &self.layer].into_iter().map(move |client| {
            let before = self.api.calls();
            (client, move || self.api.calls() - before)
        })
    }
}

pub async fn serve(app: Router) -> Client {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, app).into_future());
    Client { port }
}
