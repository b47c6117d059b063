//! What a request asks and who asks it, which decide whether it repeats the one in its key's record.

use bytes::Bytes;
use hookonce_core::id::{Token, framed_hash};
use hookonce_core::multipart::Multipart;
use hookonce_core::text::truncate;
use hookonce_records::idempotency::{Found, Owner};
use http::{HeaderMap, HeaderName, request::Parts};

use crate::key::{Key, named_values, uri};
use crate::refusal::Refusal;

// Records hold hashes over these lists, so a change would refuse true repeats across an upgrade.
const API_KEYS: [&str; 6] =
    ["api-key", "apikey", "x-access-token", "x-api-key", "x-auth-token", "x-session-token"];
/// With one credential, these choose the account that a request acts on.
const ACCOUNTS: [&str; 5] =
    ["openai-organization", "openai-project", "stripe-account", "stripe-context", "xero-tenant-id"];
/// These may instead name the caller, and an empty `scope` says that callers share keys.
const TENANTS: [&str; 6] = [
    "x-account-id",
    "x-merchant-id",
    "x-org-id",
    "x-organization-id",
    "x-tenant-id",
    "x-workspace-id",
];

/// Whether a record vouches for this header, so that the service must see it too.
#[cfg(feature = "proxy")]
pub fn depends_on(name: &str) -> bool {
    let lists: [&[&str]; 4] = [&["authorization", "cookie"], &API_KEYS, &ACCOUNTS, &TENANTS];
    lists.iter().any(|list| list.contains(&name))
}

/// All but `fingerprint` go in the record's note.
pub struct Asked {
    /// Of the method, path, query and body.
    pub fingerprint: String,
    credential: String,
    account: String,
    /// As `fingerprint`, without a multipart body's boundary. Empty for any other body.
    parts: String,
    /// Without one of the `scope` headers, several callers may have this key's id.
    lacks_scope: bool,
}

impl Asked {
    pub fn new(key: &Key, request: &Parts, body: &Bytes, scope: &[HeaderName]) -> Self {
        let (uri, headers) = (uri(request), &request.headers);
        let line = [request.method.as_str(), uri.path(), uri.query().unwrap_or_default()];
        let with = |body: &[u8]| framed_hash(line.map(str::as_bytes).into_iter().chain([body]));
        let lacks = |name: &str| named_values(headers, [name]).is_empty();
        let login = if lacks("authorization") { "cookie" } else { "authorization" };
        let tenants = TENANTS.into_iter().filter(|_| !scope.is_empty());
        let parts = hash_parts(headers, body);
        Self {
            fingerprint: hex::encode(with(body)),
            credential: mark(key, headers, API_KEYS.into_iter().chain([login])),
            account: mark(key, headers, ACCOUNTS.into_iter().chain(tenants)),
            parts: parts.map(|parts| hex::encode(with(&parts))).unwrap_or_default(),
            lacks_scope: scope.iter().any(|name| lacks(name.as_str())),
        }
    }

    pub fn owner(&self, key: Key, request: &Parts) -> Owner {
        Owner {
            id: key.id,
            token: Token::random(),
            fingerprint: self.fingerprint.clone(),
            note: self.note(),
            key: key.text,
            // Without the query, which may hold a secret.
            request: truncate(format!("{} {}", request.method, uri(request).path()), 200),
        }
    }

    pub fn note(&self) -> String {
        [&*self.credential, &self.account, &self.parts].join(".")
    }

    /// Names a record for this very request, among those that were sent with one key.
    pub fn id_under(&self, key_id: &str) -> String {
        let request = if self.parts.is_empty() { &self.fingerprint } else { &self.parts };
        let caller = if self.lacks_scope { &self.credential } else { "" };
        hex::encode(framed_hash([key_id, request, &self.account, caller].map(str::as_bytes)))
    }

    /// A record from a release that wrote no note is judged by its fingerprint alone.
    pub fn repeats(&self, found: &Found) -> Result<(), Refusal> {
        let mut noted = found.note.split('.').map(|mark| Some(mark).filter(|m| !m.is_empty()));
        let [credential, account, parts] = [(); 3].map(|()| noted.next().flatten());
        // First, so that a stranger cannot learn what was asked by trying bodies.
        if self.lacks_scope && credential.is_some_and(|first| first != self.credential) {
            return Err(Refusal::OtherCaller);
        }
        let is_same = found.fingerprint == self.fingerprint || parts == Some(&self.parts);
        if !is_same || account.is_some_and(|first| first != self.account) {
            return Err(Refusal::Mismatch);
        }
        Ok(())
    }
}

/// `None` unless the body is whole multipart.
fn hash_parts(headers: &HeaderMap, body: &Bytes) -> Option<[u8; 32]> {
    let body = Multipart::read(headers, body).filter(|body| body.is_whole)?;
    let parts = body.parts.iter().flat_map(|part| [&part.head[..], &part.value]);
    Some(framed_hash([body.media_type.as_bytes()].into_iter().chain(parts)))
}

/// Salted, so that the store does not show which records are one caller's.
fn mark<'a>(key: &Key, headers: &'a HeaderMap, names: impl Iterator<Item = &'a str>) -> String {
    let mut parts = named_values(headers, names);
    parts.push(key.id.as_bytes());
    hex::encode(&framed_hash(parts)[..16])
}

#[cfg(test)]
mod tests {
    use hookonce_core::key_rules::KeyRules;

    use super::*;

    // Records are stored under these, so a change here would charge again across an upgrade.
    #[test]
    fn ids_fingerprints_and_notes_never_change() {
        let asked = |headers: &[(&str, &str)], body: &'static str| {
            let request = http::Request::post("/charges?a=1").header("idempotency-key", "k");
            let request = headers.iter().fold(request, |request, (n, v)| request.header(*n, *v));
            let (request, ()) = request.header("a", "1").body(()).unwrap().into_parts();
            let rules = KeyRules::new(["a", "b"].map(HeaderName::from_static));
            let key = Key::of(&request, &rules).unwrap().unwrap();
            (Asked::new(&key, &request, &body.into(), &rules.scope), key.id)
        };
        let (plain, id) = asked(&[], "{}");
        assert_eq!(id, "0e02870d0a0a8153b1fe02c3918d7648208bab6b0d081249d339d32ee81767a0");
        assert_eq!(
            plain.fingerprint,
            "b4db5881f68d7f94caf5ee2f1cd2453fe31ff13001b5615081597ab973967a7d"
        );
        let headers = [
            ("authorization", "Bearer t"),
            ("stripe-account", "acct_1"),
            ("content-type", "multipart/mixed; boundary=b"),
        ];
        let (upload, _) = asked(&headers, "--b\r\nA: 1\r\n\r\nx\r\n--b--\r\n");
        assert_eq!(
            upload.note(),
            "b4bf21bd31bf8d0af44ae8c776f193f3.4ce614b6103191b14490e1c9e7432a6c.\
             e0870338bb1f3ea621e3121a95b37244fa9af12eb7cefd924bced34aa36ca815"
        );
    }
}
