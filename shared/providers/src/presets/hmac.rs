//! Any sender that puts an HMAC of the body in a header.

use aws_lc_rs::hmac::{HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};
use http::HeaderName;
use serde::{Deserialize, Deserializer, de};

use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Spec};
use crate::signature::{BodySignature, SignatureHeader};
use crate::{Settings, SettingsError};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the key that the sender signs with"),
    generic: true,
    ..Spec::new("hmac", build)
};

/// The `hmac` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HmacSettings {
    #[serde(deserialize_with = "header_name")]
    header: HeaderName,
    #[serde(default)]
    prefix: String,
    #[serde(default)]
    algorithm: Algorithm,
    #[serde(default)]
    encoding: Encoding,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

impl HmacSettings {
    pub(crate) fn header(&self) -> &HeaderName {
        &self.header
    }
}

fn header_name<'de, D: Deserializer<'de>>(value: D) -> Result<HeaderName, D::Error> {
    let name = String::deserialize(value)?;
    name.parse().map_err(|_| de::Error::custom(format!("{name:?} is not a header name")))
}

fn build(settings: &mut Settings) -> Built {
    let example = r#"the sender's scheme, such as { header = "X-Signature", prefix = "sha256=" }"#;
    let hmac = settings.hmac.take().ok_or_else(|| SettingsError::required("hmac", example))?;
    let algorithm = match hmac.algorithm {
        Algorithm::Sha1 => HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        Algorithm::Sha256 => HMAC_SHA256,
        Algorithm::Sha512 => HMAC_SHA512,
    };
    let keys = HmacKeys::from_text(algorithm, &settings.take_secrets()?);
    let header =
        SignatureHeader { name: hmac.header, prefix: hmac.prefix.into(), encoding: hmac.encoding };
    Ok(Box::new(BodySignature { header, keys }))
}
