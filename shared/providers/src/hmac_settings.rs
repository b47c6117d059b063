//! The settings of the `hmac` provider.

use http::HeaderName;
use serde::{Deserialize, Deserializer, de};

use crate::encoding::Encoding;

/// The `hmac` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HmacSettings {
    #[serde(deserialize_with = "header_name")]
    pub(crate) header: HeaderName,
    #[serde(default)]
    pub(crate) prefix: String,
    #[serde(default)]
    pub(crate) algorithm: Algorithm,
    #[serde(default)]
    pub(crate) encoding: Encoding,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

fn header_name<'de, D: Deserializer<'de>>(value: D) -> Result<HeaderName, D::Error> {
    let name = String::deserialize(value)?;
    name.parse().map_err(|_| de::Error::custom(format!("{name:?} is not a header name")))
}
