//! Fulfils an order when Stripe says that its payment succeeded.

use std::process::ExitCode;

use hookonce_worker::{Error, Event, Handler, Worker};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

#[derive(Deserialize)]
struct StripeEvent {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    object: PaymentIntent,
}

#[derive(Deserialize)]
struct PaymentIntent {
    amount: u64,
    currency: String,
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    order_id: Option<String>,
}

/// Takes its shipping orders as lines in a file.
struct Warehouse {
    shipments: &'static str,
}

impl Handler for Warehouse {
    async fn handle(&self, event: Event) -> Result<(), Error> {
        let PaymentIntent { amount, currency, metadata } = event.json::<StripeEvent>()?.data.object;
        // No retry will add an order id, so this goes straight to the dead letters.
        let order =
            metadata.order_id.ok_or(Error::permanent("the payment has no metadata.order_id"))?;

        // After a crash the event runs again under the same key, by which a warehouse can tell.
        let line = format!(
            "ship {order:?}, paid {amount} {currency:?}, key {}\n",
            event.idempotency_key()
        );
        let mut file =
            tokio::fs::File::options().create(true).append(true).open(self.shipments).await?;
        file.write_all(line.as_bytes()).await?;
        file.sync_all().await?;
        Ok(())
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    Worker::new().handler("fulfil", Warehouse { shipments: "shipments.txt" }).main().await
}
