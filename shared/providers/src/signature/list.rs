//! One header with a timestamp and a signature per secret: `t=1767225600,v1=ab…,v1=cd…`.

use http::HeaderMap;
use jiff::Timestamp;

use crate::keys::{Encoding, HmacKeys};
use crate::scheme::{Built, Delivery, Scheme};
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, SampleError, Settings, header};

pub(crate) struct ListFormat {
    pub header: &'static str,
    pub separator: char,
    pub timestamp_key: &'static str,
    pub signature_key: &'static str,
    /// What is signed between the timestamp and the body.
    pub joiner: &'static [u8],
}

pub(crate) struct SignatureList {
    format: ListFormat,
    keys: HmacKeys,
    tolerance: Tolerance,
}

impl SignatureList {
    pub fn build(format: ListFormat, settings: &mut Settings) -> Built {
        let keys = HmacKeys::take(settings)?;
        let tolerance = Tolerance::take(settings, Tolerance::FIVE_MINUTES)?;
        Ok(Box::new(Self { format, keys, tolerance }))
    }

    fn write(&self, headers: &mut HeaderMap, body: &[u8], now: Timestamp) {
        let ListFormat { header, separator, timestamp_key, signature_key, joiner } = self.format;
        let timestamp = now.as_second().to_string();
        let mut value = format!("{timestamp_key}={timestamp}");
        for tag in self.keys.sign_with_each(&[timestamp.as_bytes(), joiner, body]) {
            value += &format!("{separator}{signature_key}={}", Encoding::Hex.encode(tag));
        }
        header::set(headers, header, value);
    }
}

impl Scheme for SignatureList {
    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        let ListFormat { header, separator, timestamp_key, signature_key, joiner } = self.format;
        let value = header::text(&request.headers, header)?;
        let signatures: Vec<_> = header::values(value, separator, signature_key)
            .filter_map(|signature| Encoding::Hex.decode(signature))
            .collect();
        let timestamp = header::values(value, separator, timestamp_key)
            .next()
            .filter(|_| !signatures.is_empty())
            .ok_or_else(|| {
                Rejection::malformed_header(header, "a timestamp with hex signatures")
            })?;
        if !self.keys.verify(&[timestamp.as_bytes(), joiner, &request.body], &signatures) {
            return Err(Rejection::WRONG_SECRET);
        }
        self.tolerance.check_seconds(timestamp, now)
    }

    fn sign(&self, request: &mut Request, now: Timestamp) -> Result<(), SampleError> {
        self.write(&mut request.headers, &request.body, now);
        Ok(())
    }

    fn re_sign(&self, delivery: Delivery<'_>, now: Timestamp) {
        self.write(delivery.headers, delivery.body, now);
    }
}
