//! PayPal's signing certificates.

use aws_lc_rs::signature::{ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256};
use jiff::Timestamp;
use x509_cert::der::asn1::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};

use crate::Rejection;
use crate::encoding::Encoding;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

/// No chain is checked: it is trusted for having come from the config, or over TLS from PayPal.
#[derive(Debug)]
pub struct Certificate {
    key: ParsedPublicKey,
    names_paypal: bool,
    not_before: u64,
    not_after: u64,
}

impl Certificate {
    /// Reads the first certificate in `pem`, which must have an RSA key.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        // Not a PEM reader, which refuses one that TOML has indented or a variable has flattened.
        let (_, rest) = str::from_utf8(pem).ok()?.split_once("-----BEGIN CERTIFICATE-----")?;
        let (base64, _) = rest.split_once("-----END CERTIFICATE-----")?;
        let der = Encoding::Base64.decode(&base64.split_whitespace().collect::<String>())?;
        let certificate = x509_cert::Certificate::from_der(&der).ok()?.tbs_certificate;

        let key = certificate.subject_public_key_info.to_der().ok()?;
        let mut subject = certificate.subject.0.iter().flat_map(|name| name.0.iter());
        Some(Self {
            key: ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key).ok()?,
            names_paypal: subject.any(|part| {
                part.oid == COMMON_NAME && part.value.value().ends_with(b".paypal.com")
            }),
            not_before: certificate.validity.not_before.to_unix_duration().as_secs(),
            not_after: certificate.validity.not_after.to_unix_duration().as_secs(),
        })
    }

    pub(crate) fn names_paypal(&self) -> bool {
        self.names_paypal
    }

    /// The key, while the certificate is valid.
    pub(crate) fn key(&self, now: Timestamp) -> Result<&ParsedPublicKey, Rejection> {
        let now = u64::try_from(now.as_second()).unwrap_or(0);
        if now < self.not_before {
            Err(Rejection::Certificate("is not valid yet; check this machine's clock"))
        } else if now > self.not_after {
            Err(Rejection::Certificate("has expired; if `certificate` is set, renew or remove it"))
        } else {
            Ok(&self.key)
        }
    }
}
