//! What a reverse proxy changes in a request's headers.

use std::net::IpAddr;

use hookonce_core::headers::strip_hop_by_hop_but;
use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::asked::depends_on;

pub fn forward(headers: &mut HeaderMap, client: IpAddr, scope: &[HeaderName]) {
    // Or a response would be stored for a caller whom the upstream never saw.
    strip_hop_by_hop_but(headers, |name| depends_on(name) || scope.iter().any(|kept| kept == name));
    // Our own server has told the client to go on.
    headers.remove(header::EXPECT);

    let client = client.to_canonical().to_string();
    let earlier = headers.get_all("x-forwarded-for").iter().map(HeaderValue::as_bytes);
    let hops: Vec<&[u8]> = earlier.chain([client.as_bytes()]).collect();
    if let Ok(hops) = HeaderValue::from_bytes(&hops.join(b", ".as_slice())) {
        headers.insert("x-forwarded-for", hops);
    }
    // The load balancer that ended TLS knows these two better.
    headers.entry("x-forwarded-proto").or_insert(HeaderValue::from_static("http"));
    if let Some(host) = headers.get(header::HOST).cloned() {
        headers.entry("x-forwarded-host").or_insert(host);
    }
}
