//! Ways of signing that several providers share.

mod body;
mod list;
mod public_key;
mod single;
mod v0;

pub(crate) use body::BodySignature;
pub(crate) use list::{ListFormat, SignatureList};
pub(crate) use public_key::PublicKeySignature;
pub(crate) use single::SignatureHeader;
pub(crate) use v0::V0Signature;
