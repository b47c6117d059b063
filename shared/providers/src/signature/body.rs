//! The commonest scheme: one header holds an HMAC of the body.

use http::HeaderMap;
use jiff::Timestamp;

use super::SignatureHeader;
use crate::keys::HmacKeys;
use crate::scheme::Scheme;
use crate::{Rejection, Request, SampleError};

pub(crate) struct BodySignature {
    pub header: SignatureHeader,
    pub keys: HmacKeys,
}

impl BodySignature {
    pub fn write(&self, headers: &mut HeaderMap, body: &[u8]) {
        self.header.write(headers, self.keys.sign(&[body]));
    }
}

impl Scheme for BodySignature {
    fn verify(&self, request: &Request, _now: Timestamp) -> Result<(), Rejection> {
        let signature = self.header.read(&request.headers)?;
        self.keys
            .verify(&[&request.body], &[signature])
            .then_some(())
            .ok_or(Rejection::WRONG_SECRET)
    }

    fn sign(&self, request: &mut Request, _now: Timestamp) -> Result<(), SampleError> {
        self.write(&mut request.headers, &request.body);
        Ok(())
    }
}
