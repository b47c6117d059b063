//! Verifies webhooks and stores them in NATS JetStream.
