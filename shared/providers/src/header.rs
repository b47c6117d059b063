//! Reading and writing signature headers.

use http::header::IntoHeaderName;
use http::{HeaderMap, HeaderValue};

use crate::Rejection;

pub(crate) fn bytes<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a [u8], Rejection> {
    let value =
        headers.get(name).ok_or_else(|| Rejection::Missing(format!("the header {name}")))?;
    Ok(value.as_bytes())
}

pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, Rejection> {
    str::from_utf8(bytes(headers, name)?).map_err(|_| Rejection::malformed_header(name, "text"))
}

/// The values of `key` in a header such as `t=1,v1=a,v1=b`.
pub(crate) fn values<'a>(
    header: &'a str,
    separator: char,
    key: &'a str,
) -> impl Iterator<Item = &'a str> {
    header.split(separator).filter_map(move |pair| pair.trim().strip_prefix(key)?.strip_prefix('='))
}

/// Sets a header to text made here. Should it not be a legal value, the old one still goes.
pub(crate) fn set(headers: &mut HeaderMap, name: impl IntoHeaderName, value: impl ToString) {
    let value = HeaderValue::from_bytes(value.to_string().as_bytes());
    headers.insert(name, value.unwrap_or(HeaderValue::from_static("")));
}

/// What follows `scheme` in the `Authorization` header.
pub(crate) fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = text(headers, "authorization").ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credentials.trim_start())
}
