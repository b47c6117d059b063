//! Which headers and query parameters are stored with an event.

use hookonce_rules::form;
use http::{HeaderMap, HeaderName, HeaderValue};
use wildmatch::WildMatch;

use crate::SettingsError;
use crate::scheme::Spec;

const ALWAYS: &[&str] = &["content-type", "content-encoding", "user-agent"];

/// These describe one connection or are hookonce's to set, whatever `forward_headers` matches.
const NEVER: &[&str] = &[
    "connection",
    "content-length",
    "expect",
    "hookonce-*",
    "host",
    "keep-alive",
    "proxy-*",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(crate) struct HeaderPolicy {
    allowed: Vec<WildMatch>,
    denied: Vec<WildMatch>,
    secret_parameter: Option<&'static str>,
}

impl HeaderPolicy {
    pub fn new(
        spec: &Spec,
        named: impl Iterator<Item = HeaderName>,
        forward: &[String],
    ) -> Result<Self, SettingsError> {
        let mut allowed: Vec<_> =
            ALWAYS.iter().chain(spec.headers).copied().map(WildMatch::new).collect();
        allowed.extend(named.map(|name| WildMatch::new(name.as_str())));
        for glob in forward {
            // `*` is legal in a header name, so a glob parses as one.
            let glob: HeaderName = glob.parse().map_err(|_| {
                let problem =
                    format!("has {glob:?}; write header names, or globs like \"X-Shop-*\"");
                SettingsError::new("forward_headers", problem)
            })?;
            allowed.push(WildMatch::new(glob.as_str()));
        }
        let denied = NEVER.iter().chain(spec.secret_headers).copied().map(WildMatch::new).collect();
        Ok(Self { allowed, denied, secret_parameter: spec.secret_parameter })
    }

    pub fn headers(&self, headers: &HeaderMap) -> Vec<(HeaderName, HeaderValue)> {
        let any = |globs: &[WildMatch], name: &str| globs.iter().any(|glob| glob.matches(name));
        headers
            .iter()
            .filter(|(name, _)| {
                any(&self.allowed, name.as_str()) && !any(&self.denied, name.as_str())
            })
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn query(&self, query: Option<&str>) -> Option<String> {
        let Some(secret) = self.secret_parameter else {
            return query.map(str::to_owned);
        };
        let rest: Vec<_> = query?
            .split('&')
            .filter(|field| form::get(field.as_bytes(), secret).is_none())
            .collect();
        (!rest.is_empty()).then(|| rest.join("&"))
    }
}
