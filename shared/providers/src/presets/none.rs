//! No check at all, for senders on a private network.

use jiff::Timestamp;

use crate::scheme::{Scheme, Spec};
use crate::{Rejection, Request, SampleError};

pub(super) const SPEC: Spec = Spec {
    id: &[&["header:idempotency-key"], &["header:x-idempotency-key"], &["header:x-delivery"]],
    generic: true,
    hashes_query: true,
    ..Spec::new("none", |_| Ok(Box::new(Open)))
};

struct Open;

impl Scheme for Open {
    fn verify(&self, _request: &Request, _now: Timestamp) -> Result<(), Rejection> {
        Ok(())
    }

    fn sign(&self, _request: &mut Request, _now: Timestamp) -> Result<(), SampleError> {
        Ok(())
    }
}
