//! Downloads and keeps PayPal's signing certificates. The provider has checked each URL.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::body::Bytes;
use hookonce_providers::Certificate;
use hookonce_service::client::{Client, client};
use http::{StatusCode, Uri, header::USER_AGENT, uri::Scheme};
use http_body_util::{BodyExt, Empty, Limited};
use tokio::time::{Instant, timeout};
use tracing::warn;

/// Includes the wait for a turn.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SIZE: usize = 64 * 1024;
const CAPACITY: usize = 16;
/// So that a certificate which PayPal withdraws stops being trusted.
const LIFETIME: Duration = Duration::from_hours(24);

pub struct Certificates {
    client: Client<Empty<Bytes>>,
    /// The most recently used comes first.
    cache: Mutex<VecDeque<Cached>>,
    /// Anyone can name a certificate, so downloads take turns: a flood here is none at PayPal.
    turn: tokio::sync::Mutex<()>,
}

struct Cached {
    url: Uri,
    certificate: Arc<Certificate>,
    downloaded: Instant,
}

impl Certificates {
    /// Trusts `ca` alone, or else the system's authorities.
    pub fn new(ca: Option<&[u8]>) -> anyhow::Result<Self> {
        Ok(Self { client: client(TIMEOUT, ca)?, cache: Mutex::default(), turn: Default::default() })
    }

    /// Logs why, when there is none to be had.
    pub async fn get(&self, url: &Uri) -> Option<Arc<Certificate>> {
        if let Some(certificate) = self.cached(url) {
            return Some(certificate);
        }
        let in_turn = async {
            let _turn = self.turn.lock().await;
            match self.cached(url) {
                Some(certificate) => Ok(certificate),
                None => Ok(self.keep(url, self.download(url).await?)),
            }
        };
        (timeout(TIMEOUT, in_turn).await.unwrap_or_else(|_| Err(anyhow!("no answer in 5 s"))))
            .inspect_err(|error| warn!(%url, "cannot download a certificate: {error:#}"))
            .ok()
    }

    async fn download(&self, url: &Uri) -> anyhow::Result<Certificate> {
        ensure!(url.scheme() == Some(&Scheme::HTTPS), "only HTTPS can vouch for it");
        let request = http::Request::get(url).header(USER_AGENT, "hookonce").body(Empty::new())?;
        let (head, body) = self.client.request(request).await?.into_parts();
        ensure!(head.status == StatusCode::OK, "the answer was {}", head.status);
        let pem = Limited::new(body, MAX_SIZE).collect().await.map_err(|error| anyhow!(error))?;
        Certificate::from_pem(&pem.to_bytes()).context("it is not PEM with an RSA key")
    }

    fn cached(&self, url: &Uri) -> Option<Arc<Certificate>> {
        let mut cache = self.cache();
        cache.retain(|cached| cached.downloaded.elapsed() < LIFETIME);
        let index = cache.iter().position(|cached| cached.url == *url)?;
        cache.make_contiguous()[..=index].rotate_right(1);
        Some(cache[0].certificate.clone())
    }

    fn keep(&self, url: &Uri, certificate: Certificate) -> Arc<Certificate> {
        let certificate = Arc::new(certificate);
        let mut cache = self.cache();
        cache.truncate(CAPACITY - 1);
        cache.push_front(Cached {
            url: url.clone(),
            certificate: certificate.clone(),
            downloaded: Instant::now(),
        });
        certificate
    }

    fn cache(&self) -> MutexGuard<'_, VecDeque<Cached>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
