//! `v0=` and the hex HMAC of `v0:timestamp:body`: Slack's scheme, which Zoom copied.

use http::HeaderMap;
use jiff::Timestamp;

use super::SignatureHeader;
use crate::keys::{Encoding, HmacKeys};
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, header};

pub(crate) struct V0Signature {
    pub signature_header: &'static str,
    pub timestamp_header: &'static str,
    pub keys: HmacKeys,
    pub tolerance: Tolerance,
}

impl V0Signature {
    pub fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        self.signer(request)?;
        self.tolerance.check_seconds(header::text(&request.headers, self.timestamp_header)?, now)
    }

    /// The one key that signed the request.
    pub fn signer(&self, request: &Request) -> Result<HmacKeys, Rejection> {
        let signature = self.header().read(&request.headers)?;
        let timestamp = header::text(&request.headers, self.timestamp_header)?;
        let signer = self.keys.signer(&message(timestamp, &request.body), &[signature]);
        signer.ok_or(Rejection::WRONG_SECRET)
    }

    pub fn write(&self, headers: &mut HeaderMap, body: &[u8], now: Timestamp) {
        let timestamp = now.as_second().to_string();
        self.header().write(headers, self.keys.sign(&message(&timestamp, body)));
        header::set(headers, self.timestamp_header, timestamp);
    }

    fn header(&self) -> SignatureHeader {
        SignatureHeader::new(self.signature_header, "v0=", Encoding::Hex)
    }
}

fn message<'a>(timestamp: &'a str, body: &'a [u8]) -> [&'a [u8]; 4] {
    [b"v0:", timestamp.as_bytes(), b":", body]
}
