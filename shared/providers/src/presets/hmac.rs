//! Any sender that puts an HMAC of the body in a header.

use aws_lc_rs::hmac::{HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};

use crate::hmac_settings::Algorithm;
use crate::keys::HmacKeys;
use crate::scheme::{Built, Spec};
use crate::signature::{BodySignature, SignatureHeader};
use crate::{Settings, SettingsError};

pub(super) const SPEC: Spec = Spec {
    secret: Some("the key that the sender signs with"),
    generic: true,
    ..Spec::new("hmac", build)
};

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
