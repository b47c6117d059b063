//! The value of a source's `provider` key.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

use crate::TypeFit;
use crate::presets::ALL;
use crate::scheme::Spec;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Preset(&'static Spec);

#[derive(Debug, thiserror::Error)]
#[error("unknown provider {0:?}; use one of {names}", names = names())]
pub struct UnknownPreset(String);

impl Preset {
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter().copied().map(Self)
    }

    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn max_body(self) -> u64 {
        self.0.max_body
    }

    /// Outlasts the provider's retries.
    pub fn dedup_window(self) -> Duration {
        self.0.dedup_window
    }

    /// What the provider calls the value that `secret` takes.
    pub fn secret_name(self) -> Option<&'static str> {
        self.0.secret
    }

    /// Whether [`Provider::re_sign`](crate::Provider::re_sign) can ever change anything.
    pub fn re_signs(self) -> bool {
        self.0.re_signs
    }

    /// Whether a pattern in `types` can match, on a source with no `type` of its own.
    pub fn type_fit(self, pattern: &str) -> TypeFit {
        if self.0.event_type.is_empty() {
            let untyped = "gives its events no type until you set its `type`, like \"body:/type\"";
            return TypeFit::possible_if(pattern.chars().all(|c| c == '*'), untyped);
        }
        (self.0.type_fit)(pattern)
    }

    pub(crate) fn spec(self) -> &'static Spec {
        self.0
    }
}

fn names() -> String {
    Preset::all().map(Preset::name).collect::<Vec<_>>().join(", ")
}

impl FromStr for Preset {
    type Err = UnknownPreset;

    fn from_str(name: &str) -> Result<Self, UnknownPreset> {
        Self::all()
            .find(|preset| preset.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownPreset(name.to_owned()))
    }
}

impl TryFrom<String> for Preset {
    type Error = UnknownPreset;

    fn try_from(name: String) -> Result<Self, UnknownPreset> {
        name.parse()
    }
}

impl PartialEq for Preset {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Preset {}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
