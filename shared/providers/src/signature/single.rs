//! A header that holds a single signature.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};

use crate::encoding::Encoding;
use crate::{Rejection, header};

pub(crate) struct SignatureHeader {
    pub name: HeaderName,
    pub prefix: Cow<'static, str>,
    pub encoding: Encoding,
}

impl SignatureHeader {
    pub const fn new(name: &'static str, prefix: &'static str, encoding: Encoding) -> Self {
        Self { name: HeaderName::from_static(name), prefix: Cow::Borrowed(prefix), encoding }
    }

    pub fn read(&self, headers: &HeaderMap) -> Result<Vec<u8>, Rejection> {
        let malformed = |expected| Rejection::malformed_header(self.name.as_str(), expected);
        let encoded = header::text(headers, self.name.as_str())?
            .strip_prefix(&*self.prefix)
            .ok_or_else(|| malformed("prefixed as expected"))?;
        self.encoding.decode(encoded).ok_or_else(|| match self.encoding {
            Encoding::Hex => malformed("hex"),
            Encoding::Base64 => malformed("base64"),
        })
    }

    pub fn write(&self, headers: &mut HeaderMap, signature: impl AsRef<[u8]>) {
        let value = format!("{}{}", self.prefix, self.encoding.encode(signature));
        header::set(headers, &self.name, value);
    }
}
