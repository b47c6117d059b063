//! The streams as hookonce sees them, with the raw NATS client that tests need to tamper with them.

use std::ops::Deref;

use async_nats::jetstream::{self, stream};
use async_nats::{Client, ServerAddr};
use hookonce_config::Config;
use hookonce_streams::Stream;

pub struct Streams {
    inner: hookonce_streams::Streams,
    client: Client,
    jetstream: jetstream::Context,
}

impl Streams {
    /// `urls` has commas between servers.
    pub async fn connect(urls: &str) -> anyhow::Result<Self> {
        let config = Config::parse(&format!("nats.url = {urls:?}"))?;
        let servers: Vec<ServerAddr> = urls.split(',').map(str::parse).collect::<Result<_, _>>()?;
        let client = async_nats::connect(servers).await?;
        let inner = hookonce_streams::Streams::connect(&config).await?;
        Ok(Self { inner, jetstream: jetstream::new(client.clone()), client })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn jetstream(&self) -> &jetstream::Context {
        &self.jetstream
    }

    pub async fn get(&self, stream: Stream) -> anyhow::Result<stream::Stream> {
        Ok(self.jetstream.get_stream(self.name(stream)).await?)
    }

    pub async fn handle(&self, stream: Stream) -> anyhow::Result<stream::Stream<()>> {
        Ok(self.jetstream.get_stream_no_info(self.name(stream)).await?)
    }
}

impl Deref for Streams {
    type Target = hookonce_streams::Streams;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}
