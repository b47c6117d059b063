//! One source's configuration, with its secrets resolved.

use std::time::Duration;

use hookonce_rules::selector::Selectors;
use secrecy::{ExposeSecret, SecretString};

use crate::{HmacSettings, Identity, Preset};

#[derive(Clone, Debug)]
pub struct Settings {
    pub preset: Preset,
    pub secrets: Vec<SecretString>,
    pub hmac: Option<HmacSettings>,
    pub id: Option<Identity>,
    pub event_type: Option<Selectors>,
    /// Whether the source's `path` ends in `/*`.
    pub has_path_suffix: bool,
    pub tolerance: Option<Duration>,
    pub max_body: u64,
    pub forward_headers: Vec<String>,
    pub public_url: Option<String>,
    pub public_key: Option<String>,
    pub verify_token: Option<SecretString>,
    pub webhook_id: Option<String>,
    /// PEM.
    pub certificate: Option<String>,
}

/// Names the config key at fault and the fix, never the key's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` {problem}")]
pub struct SettingsError {
    pub key: &'static str,
    problem: String,
}

impl SettingsError {
    pub(crate) fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self { key, problem: problem.into() }
    }

    pub(crate) fn required(key: &'static str, value: &str) -> Self {
        Self::new(key, format!("is required: set it to {value}"))
    }
}

impl Settings {
    pub fn new(preset: Preset) -> Self {
        Self {
            preset,
            secrets: Vec::new(),
            hmac: None,
            id: None,
            event_type: None,
            has_path_suffix: false,
            tolerance: None,
            max_body: preset.max_body(),
            forward_headers: Vec::new(),
            public_url: None,
            public_key: None,
            verify_token: None,
            webhook_id: None,
            certificate: None,
        }
    }

    /// At least one secret, none of them empty.
    pub(crate) fn take_secrets(&mut self) -> Result<Vec<SecretString>, SettingsError> {
        if self.secrets.is_empty() {
            let value = self.preset.spec().secret.unwrap_or("the shared secret");
            return Err(SettingsError::required("secret", value));
        }
        if self.secrets.iter().any(|secret| secret.expose_secret().is_empty()) {
            return Err(SettingsError::new(
                "secret",
                "is empty, which anyone could sign with; check the variable or file that it names",
            ));
        }
        Ok(std::mem::take(&mut self.secrets))
    }

    /// A scheme takes the keys that it uses, so any still here would promise a check never made.
    pub(crate) fn refuse_leftovers(&self) -> Result<(), SettingsError> {
        let keys = [
            ("secret", !self.secrets.is_empty()),
            ("hmac", self.hmac.is_some()),
            ("tolerance", self.tolerance.is_some()),
            ("public_url", self.public_url.is_some()),
            ("public_key", self.public_key.is_some()),
            ("verify_token", self.verify_token.is_some()),
            ("webhook_id", self.webhook_id.is_some()),
            ("certificate", self.certificate.is_some()),
        ];
        match keys.into_iter().find(|(_, set)| *set) {
            None => Ok(()),
            Some((key, _)) => Err(SettingsError::new(
                key,
                format!("has no effect with provider = \"{}\"; remove it", self.preset),
            )),
        }
    }
}
