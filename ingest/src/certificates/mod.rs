//! Downloads and keeps PayPal's signing certificates. The provider has checked each URL.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::body::Bytes;
use hookonce_providers::Certificate;
use hookonce_service::client::{Client, client, fetch};
use http::{StatusCode, Uri, header::USER_AGENT, uri::Scheme};
use http_body_util::Full;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::time::timeout;
use tracing::warn;

/// Includes the wait for a turn.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SIZE: usize = 64 * 1024;
const CAPACITY: u64 = 16;
/// So that a certificate which PayPal withdraws stops being trusted.
const LIFETIME: Duration = Duration::from_hours(24);

pub struct Certificates {
    client: Client<Full<Bytes>>,
    cache: Cache<Uri, Arc<Certificate>>,
    /// Anyone can name a certificate, so downloads take turns: a flood here is none at PayPal.
    turn: tokio::sync::Mutex<()>,
}

impl Certificates {
    /// Trusts `ca` alone, or else the system's authorities.
    pub fn new(ca: Option<&[u8]>) -> anyhow::Result<Self> {
        Ok(Self {
            client: client(TIMEOUT, ca)?,
            cache: Cache::builder()
                .max_capacity(CAPACITY)
                .time_to_live(LIFETIME)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
            turn: Default::default(),
        })
    }

    /// Logs why, when there is none to be had.
    pub async fn get(&self, url: &Uri) -> Option<Arc<Certificate>> {
        if let Some(certificate) = self.cache.get(url) {
            return Some(certificate);
        }
        let in_turn = async {
            let _turn = self.turn.lock().await;
            match self.cache.get(url) {
                Some(certificate) => Ok(certificate),
                None => {
                    let certificate = Arc::new(self.download(url).await?);
                    self.cache.insert(url.clone(), certificate.clone());
                    Ok(certificate)
                }
            }
        };
        (timeout(TIMEOUT, in_turn).await.unwrap_or_else(|_| Err(anyhow!("no answer in 5 s"))))
            .inspect_err(|error| warn!(%url, "cannot download a certificate: {error:#}"))
            .ok()
    }

    async fn download(&self, url: &Uri) -> anyhow::Result<Certificate> {
        ensure!(url.scheme() == Some(&Scheme::HTTPS), "only HTTPS can vouch for it");
        let request = http::Request::get(url).header(USER_AGENT, "hookonce").body(Bytes::new())?;
        let answer = fetch(&self.client, request, MAX_SIZE).await?;
        ensure!(answer.status() == StatusCode::OK, "the answer was {}", answer.status());
        Certificate::from_pem(answer.body()).context("it is not PEM with an RSA key")
    }
}
