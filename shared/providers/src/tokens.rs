//! Secrets that the sender presents as they are.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::SampleError;

pub(crate) struct Tokens(pub Vec<SecretString>);

impl Tokens {
    /// Compares digests, so that timing gives away neither a token's text nor its length.
    pub fn contains(&self, given: &[u8]) -> bool {
        let given = digest(&SHA256, given);
        self.0.iter().any(|token| {
            let token = digest(&SHA256, token.expose_secret().as_bytes());
            verify_slices_are_equal(token.as_ref(), given.as_ref()).is_ok()
        })
    }

    /// A header that presents the first token.
    pub fn present(&self, write: impl Fn(&str) -> String) -> Result<HeaderValue, SampleError> {
        let token = self.0.first().ok_or(SampleError::NoSharedSecret)?;
        let mut value = HeaderValue::from_bytes(write(token.expose_secret()).as_bytes())
            .map_err(|_| SampleError::NotAHeaderValue)?;
        value.set_sensitive(true);
        Ok(value)
    }
}
