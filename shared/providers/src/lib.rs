//! Verifies, identifies and signs webhooks. Internal to hookonce: nothing here is a stable API.
//!
//! A [`Provider`] is a [`Preset`] with one source's [`Settings`]. It does no I/O and reads no
//! clock, so every verdict is a function of the request and the time passed in.
#![doc(hidden)]

mod batch;
mod certificate;
mod compression;
mod header;
mod header_policy;
mod id_rule;
mod identity;
mod keys;
mod methods;
mod preset;
mod presets;
mod provider;
mod public_url;
mod rejection;
mod reply;
mod sample;
mod scheme;
mod settings;
mod signature;
mod signer;
mod tokens;
mod tolerance;
mod type_fit;
mod webhook;

pub use certificate::Certificate;
pub use compression::decode_body;
pub use id_rule::Identity;
pub use preset::{Preset, UnknownPreset};
pub use presets::hmac::HmacSettings;
pub use provider::Provider;
pub use rejection::Rejection;
pub use reply::Reply;
pub use sample::{Sample, SampleError};
pub use settings::{Settings, SettingsError};
pub use signer::Signer;
pub use type_fit::TypeFit;
pub use webhook::{Received, Request, Verified, Webhook};
