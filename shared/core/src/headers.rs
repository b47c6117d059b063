//! What a proxy must not pass on.

use http::{HeaderMap, header};

/// Removes the headers that are about one connection, and so must not be passed on.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    strip_hop_by_hop_but(headers, |_| false);
}

/// As [`strip_hop_by_hop`], but `Connection` cannot name away a header that `is_kept`, in lower case.
pub fn strip_hop_by_hop_but(headers: &mut HeaderMap, is_kept: impl Fn(&str) -> bool) {
    const ALWAYS: [&str; 9] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> = listed
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().to_ascii_lowercase())
        .collect();
    for name in listed.iter().map(String::as_str).filter(|name| !is_kept(name)).chain(ALWAYS) {
        headers.remove(name);
    }
}
