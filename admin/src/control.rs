//! Pausing and resuming a destination, and making its retries due.

use anyhow::Context;
use async_nats::jetstream::{consumer, response::Response};
use hookonce_streams::Stream;
use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Admin, Error, Result, input};

/// The year 2200. NATS pauses only until a time.
pub(crate) const FAR_OFF: Timestamp = Timestamp::constant(7_258_118_400, 0);

/// A destination after a pause, resume or retry.
#[derive(Debug, Serialize, ToSchema)]
pub struct Switch {
    pub name: String,
    pub paused: bool,
}

impl Admin {
    /// Workers pull nothing more. What they have already pulled still runs.
    pub async fn pause(&self, destination: &str) -> Result<Switch> {
        let name = self.switch(destination).await?.name;
        // Events first: `wake_retries` looks there to see whether it has undone a pause.
        self.pause_until(Stream::Events, &name, Some(FAR_OFF)).await?;
        self.pause_until(Stream::Retries, &name, Some(FAR_OFF)).await?;
        Ok(Switch { name, paused: true })
    }

    pub async fn resume(&self, destination: &str) -> Result<Switch> {
        let Switch { name, paused } = self.switch(destination).await?;
        if paused {
            self.pause_until(Stream::Events, &name, None).await?;
            self.wake_retries(&name).await?;
        }
        self.switch(&name).await
    }

    /// Makes every waiting retry due now or, under a pause, when that ends.
    pub async fn retry(&self, destination: &str) -> Result<Switch> {
        let Switch { name, paused } = self.switch(destination).await?;
        self.records(&name).make_retries_due().await?;
        // Any process makes a missing consumer again, and without the pause. So `resume` does this.
        if !paused {
            self.wake_retries(&name).await?;
        }
        self.switch(&name).await
    }

    async fn switch(&self, destination: &str) -> Result<Switch> {
        let name = input::name(destination)?;
        let Some(events) = self.streams.consumer(Stream::Events, &name).await? else {
            self.config.destination(&name).map_err(Error::not_found)?;
            return Err(Error::NotFound(format!(
                "`{name}` has no consumer yet; start ingest or a worker with this config"
            )));
        };
        let retries = self.streams.consumer(Stream::Retries, &name).await?;
        let paused = events.paused || retries.is_some_and(|retries| retries.paused);
        Ok(Switch { name: name.to_string(), paused })
    }

    /// A new consumer knows of no delays, so it offers every copy again, and each record says
    /// whether it is due. The copies stay in the stream meanwhile.
    async fn wake_retries(&self, name: &str) -> anyhow::Result<()> {
        let Some(old) = self.streams.consumer(Stream::Retries, name).await? else { return Ok(()) };
        let retries = self.streams.handle(Stream::Retries).await?;
        retries.delete_consumer(name).await?;
        let config = consumer::Config { pause_until: None, ..old.config };
        let made = retries.create_consumer_strict(config).await;
        if made.is_err() && self.streams.consumer(Stream::Retries, name).await?.is_none() {
            made.context("cannot make the consumer of retries again; a worker will")?;
        }
        if self.streams.consumer(Stream::Events, name).await?.is_some_and(|events| events.paused) {
            self.pause_until(Stream::Retries, name, Some(FAR_OFF)).await?;
        }
        Ok(())
    }

    async fn pause_until(
        &self,
        stream: Stream,
        name: &str,
        until: Option<Timestamp>,
    ) -> anyhow::Result<()> {
        let subject = format!("CONSUMER.PAUSE.{}.{name}", self.streams.name(stream));
        let request = serde_json::json!({ "pause_until": until });
        match self.streams.jetstream().request(subject, &request).await? {
            Response::Ok(serde::de::IgnoredAny) => Ok(()),
            Response::Err { error } => Err(error).context("NATS refused; try again"),
        }
    }
}
