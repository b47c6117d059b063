//! `[sources.*]`: where webhooks come from.

use std::time::Duration;

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use hookonce_core::secret::{Pem, Secret};
use hookonce_core::values::{List, Name, Period};
use hookonce_providers::{HmacSettings, Identity, Preset, Provider, Settings, TypeFit};
use hookonce_rules::selector::Selectors;
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::Rate;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub provider: Preset,
    #[serde(default)]
    secret: List<Secret>,
    path: Option<String>,
    hmac: Option<HmacSettings>,
    id: Option<Identity>,
    r#type: Option<Selectors>,
    dedup_window: Option<Period>,
    tolerance: Option<Period>,
    max_body: Option<ByteSize>,
    pub rate_limit: Option<Rate>,
    #[serde(default)]
    forward_headers: List<String>,
    public_url: Option<Secret>,
    public_key: Option<Secret>,
    verify_token: Option<Secret>,
    webhook_id: Option<Secret>,
    certificate: Option<Pem>,
}

impl Source {
    /// Where ingest serves it, without a final slash. It may end in `/*`.
    pub fn path(&self, name: &Name) -> String {
        match &self.path {
            Some(path) => path.trim_end_matches('/').to_owned(),
            None => format!("/webhooks/{name}"),
        }
    }

    /// The path before a final `/*`, if it has one.
    pub fn path_prefix(&self) -> Option<&str> {
        self.path.as_ref()?.trim_end_matches('/').strip_suffix("/*")
    }

    /// [`Self::path`] without a final `/*`.
    pub fn base_path(&self, name: &Name) -> String {
        self.path_prefix().map_or_else(|| self.path(name), String::from)
    }

    /// Whether a pattern in `types` can match one of its events.
    pub(super) fn type_fit(&self, pattern: &str) -> TypeFit {
        if self.r#type.is_some() { TypeFit::Possible } else { self.provider.type_fit(pattern) }
    }

    pub fn max_body(&self) -> u64 {
        self.max_body.map_or(self.provider.max_body(), |size| size.as_u64())
    }

    pub fn dedup_window(&self) -> Duration {
        self.dedup_window.map_or(self.provider.dedup_window(), |window| *window)
    }

    /// Resolves the source's secrets.
    pub fn open(&self, name: &Name) -> anyhow::Result<Provider> {
        let key = |key: &str| format!("sources.{name}.{key}");
        let secret = |value: &Option<Secret>, name| {
            value.as_ref().map(|value| value.resolve(&key(name))).transpose()
        };
        let text = |value, name| {
            anyhow::Ok(secret(value, name)?.map(|value| value.expose_secret().to_owned()))
        };
        let certificate =
            self.certificate.as_ref().map(|pem| pem.resolve(&key("certificate"))).transpose()?;
        let settings = Settings {
            secrets: Secret::resolve_all(&self.secret, &key("secret"))?,
            hmac: self.hmac.clone(),
            id: self.id.clone(),
            event_type: self.r#type.clone(),
            has_path_suffix: self.path_prefix().is_some(),
            tolerance: self.tolerance.map(|tolerance| *tolerance),
            max_body: self.max_body(),
            forward_headers: self.forward_headers.to_vec(),
            public_url: text(&self.public_url, "public_url")?,
            public_key: text(&self.public_key, "public_key")?,
            verify_token: secret(&self.verify_token, "verify_token")?,
            webhook_id: text(&self.webhook_id, "webhook_id")?,
            certificate: certificate.map(|pem| pem.expose_secret().to_owned()),
        };
        Provider::new(self.provider, settings).with_context(|| format!("sources.{name}"))
    }

    pub(super) fn validate(&self) -> anyhow::Result<()> {
        if let Some(path) = &self.path {
            let plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte));
            ensure!(
                path.starts_with('/') && plain,
                r#"write `path` like "/hooks/stripe", with no query"#
            );
            ensure!(
                !self.path_prefix().unwrap_or(path).contains('*'),
                r#"`path` can have a `*` only as its whole last part, like "/chat/*""#
            );
            let taken = ["/healthz", "/readyz"].contains(&path.trim_end_matches('/'));
            ensure!(!taken, "`path` is a health check's; choose another");
        }
        // NATS takes larger messages but may fail to deliver them.
        ensure!(self.max_body() <= ByteSize::mib(30).as_u64(), "`max_body` can be at most 30MiB");
        Ok(())
    }
}
