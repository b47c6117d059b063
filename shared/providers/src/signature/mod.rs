//! Ways of signing that several providers share.

mod body;
mod list;
mod single;

pub(crate) use body::BodySignature;
pub(crate) use list::{ListFormat, SignatureList};
pub(crate) use single::SignatureHeader;
