//! A payments API that charges once for each `Idempotency-Key`.
//!
//! With Redis running, start it and send this twice:
//!
//! ```sh
//! curl -i localhost:3000/charges -H 'X-Account-Id: acct_1' -H 'Idempotency-Key: order-42' \
//!     --json '{"amount": 1999}'
//! ```
//!
//! `STORE_URL` names another Redis or a PostgreSQL, and `LISTEN` another address.

use std::sync::Arc;
use std::{env, error::Error};

use axum::http::{HeaderName, StatusCode};
use axum::{Json, Router, extract::State, routing::post};
use hookonce_idempotency::{IdempotencyLayer, Store};
use serde::{Deserialize, Serialize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{net::TcpListener, sync::Mutex};

#[derive(Deserialize)]
struct NewCharge {
    amount: u64,
}

#[derive(Clone, Serialize)]
struct Charge {
    id: String,
    amount: u64,
}

type Ledger = Arc<Mutex<Vec<Charge>>>;

/// Knows nothing of keys: every call is a charge.
async fn charge(
    State(ledger): State<Ledger>,
    Json(NewCharge { amount }): Json<NewCharge>,
) -> (StatusCode, Json<Charge>) {
    let mut ledger = ledger.lock().await;
    let charge = Charge { id: format!("ch_{}", ledger.len() + 1), amount };
    ledger.push(charge.clone());
    (StatusCode::CREATED, Json(charge))
}

async fn charges(State(ledger): State<Ledger>) -> Json<Vec<Charge>> {
    Json(ledger.lock().await.clone())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = env::var("STORE_URL").unwrap_or("redis://127.0.0.1:6379".into());
    let open = if url.starts_with("postgres") { Store::postgres } else { Store::redis };
    // A real API sets this header itself, in an authentication layer outside this one.
    let scope = [HeaderName::from_static("x-account-id")];
    let idempotency = IdempotencyLayer::new(open(&url, "payments")?, scope).required(["/charges"]);

    let app = Router::new()
        .route("/charges", post(charge).get(charges))
        .layer(idempotency.clone())
        .with_state(Ledger::default());

    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::bind(env::var("LISTEN").unwrap_or("127.0.0.1:3000".into())).await?;
    println!("listening on {}", listener.local_addr()?);
    let stop = async move { _ = terminate.recv().await };
    axum::serve(listener, app).with_graceful_shutdown(stop).await?;
    // A charge whose client hung up may still be running.
    idempotency.drain().await;
    Ok(())
}
