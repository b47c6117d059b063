//! The processes that a case needs beside hookonce's own. This program plays them.

use aws_lc_rs::hmac;
use axum::{Json, Router, routing::post};
use bytes::Bytes;
use hookonce_config::Config;
use hookonce_core::id::framed_hash;
use hookonce_service::telemetry;
use hookonce_streams::Streams;
use hookonce_worker::Worker;
use http::HeaderMap;
use serde_json::json;

use crate::load::SECRET;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Role {
    /// The obvious ingest: check the HMAC, read the id, publish.
    PlainIngest,
    /// A worker whose handler does nothing.
    Worker,
    /// An API that does nothing.
    Upstream,
}

impl Role {
    pub async fn play(self) {
        let config = Config::load("hookonce.toml".as_ref()).unwrap();
        let routes = match self {
            Self::Worker => {
                telemetry::init(telemetry::LogFormat::Text);
                let worker = Worker::new().handler("nothing", async |_| Ok(()));
                return worker.run("hookonce.toml", std::future::pending()).await.unwrap();
            }
            Self::Upstream => post(async |_: Bytes| Json(json!({ "charged": true }))),
            Self::PlainIngest => {
                #[derive(serde::Deserialize)]
                struct Event<'a> {
                    id: &'a str,
                }
                let jetstream = Streams::connect(&config).await.unwrap().jetstream().clone();
                let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
                post(async move |headers: HeaderMap, body: Bytes| {
                    let signature =
                        hex::decode(&headers["x-signature"].as_bytes()["sha256=".len()..]).unwrap();
                    hmac::verify(&key, &body, &signature).unwrap();
                    let id = hex::encode(framed_hash([serde_json::from_slice::<Event>(&body)
                        .unwrap()
                        .id
                        .as_bytes()]));
                    Json(
                        json!({ "duplicate": crate::raw::publish(&jetstream, &id, body).await, "id": id }),
                    )
                })
            }
        };
        let listener = tokio::net::TcpListener::bind(config.ingest.listen).await.unwrap();
        axum::serve(listener, Router::new().route("/hook", routes)).await.unwrap();
    }
}
