//! A public-key signature of a timestamp header followed by the body: SendGrid's and Discord's.

use aws_lc_rs::signature::ParsedPublicKey;
use jiff::Timestamp;

use super::SignatureHeader;
use crate::tolerance::Tolerance;
use crate::{Rejection, Request, header};

pub(crate) struct PublicKeySignature {
    pub header: SignatureHeader,
    pub timestamp_header: &'static str,
    pub key: ParsedPublicKey,
    pub tolerance: Tolerance,
}

impl PublicKeySignature {
    pub fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection> {
        let signature = self.header.read(&request.headers)?;
        let timestamp = header::text(&request.headers, self.timestamp_header)?;
        // Nothing separates the two, so a replay could move bytes between them to look new.
        if !timestamp.bytes().all(|byte| byte.is_ascii_digit())
            || request.body.first().is_some_and(u8::is_ascii_digit)
        {
            return Err(Rejection::malformed_header(self.timestamp_header, "a whole Unix time"));
        }
        let message = [timestamp.as_bytes(), &request.body].concat();
        self.key.verify_sig(&message, &signature).map_err(|_| Rejection::WRONG_PUBLIC_KEY)?;
        self.tolerance.check_seconds(timestamp, now)
    }
}
