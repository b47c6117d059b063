//! JetStream with nothing around it: the ceilings.

use async_nats::jetstream::{self, consumer::pull, message::PublishMessage};
use bytes::Bytes;
use futures_util::StreamExt;
use hookonce_streams::{Stream, Streams};

pub async fn publish(jetstream: &jetstream::Context, id: &str, body: Bytes) -> bool {
    let message = PublishMessage::build().message_id(id).payload(body);
    jetstream.send_publish("hookonce.events.bench", message).await.unwrap().await.unwrap().duplicate
}

/// Keeps 256 messages asked for, and acks each, until it has had `count`.
pub async fn pull_and_ack(streams: &Streams, count: u64) {
    const HALF: u64 = 128;
    let config = pull::Config {
        durable_name: Some("raw".into()),
        max_ack_pending: 100_000,
        ..Default::default()
    };
    streams.handle(Stream::Events).await.unwrap().create_consumer(config).await.unwrap();
    let (client, inbox) = (streams.client(), streams.client().new_inbox());
    let mut messages = client.subscribe(inbox.clone()).await.unwrap();
    let ask = async || {
        let subject = "$JS.API.CONSUMER.MSG.NEXT.hookonce-events.raw";
        client.publish_with_reply(subject, inbox.clone(), HALF.to_string().into()).await.unwrap();
    };
    ask().await;
    for number in 0..count {
        if number % HALF == 0 {
            ask().await;
        }
        let message = tokio::time::timeout(std::time::Duration::from_secs(30), messages.next())
            .await
            .unwrap();
        client.publish(message.unwrap().reply.unwrap(), Bytes::new()).await.unwrap();
    }
}
