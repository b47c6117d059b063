//! `hookonce health`, the health check of an image that has no HTTP client.

use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use hookonce_service::client::client;
use http::Uri;
use http_body_util::Empty;
use tokio::time::timeout;

/// Under the image's own limit, so that a failed check says why.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Health {
    /// What must answer 2xx, such as http://127.0.0.1:8080/readyz
    #[arg(env = "HOOKONCE_HEALTH_URL")]
    url: Uri,
}

impl Health {
    pub async fn run(self) -> anyhow::Result<()> {
        let url = self.url;
        let request = client::<Empty<Bytes>>(TIMEOUT, None)?.get(url.clone());
        let status = (timeout(TIMEOUT, request).await)
            .with_context(|| format!("{url} did not answer in {TIMEOUT:?}"))?
            .with_context(|| format!("cannot reach {url}; check HOOKONCE_HEALTH_URL"))?
            .status();
        ensure!(status.is_success(), "{url} answered {status}; the service's log says why");
        Ok(())
    }
}
