//! Who may look, and who may change things.
//!
//! A token counts only in the `Authorization` header. There is no cookie and no CORS, so a page
//! on another site has no way to send one.

use anyhow::ensure;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use hookonce_core::id::framed_hash;
use hookonce_core::problem::Problem;
use http::{HeaderMap, StatusCode, header};
use secrecy::ExposeSecret;
use serde::Serialize;
use tracing::info;
use utoipa::ToSchema;

use super::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Admin,
    Reader,
}

/// Kept as hashes, so that comparing takes the same time whatever a guess's length.
pub struct Tokens(Vec<([u8; 32], Role)>);

impl Tokens {
    /// Those in the config, and `extra` as one more that may change things.
    pub fn new(config: &hookonce_config::Admin, extra: Option<&str>) -> anyhow::Result<Self> {
        ensure!(
            config.token.is_some() || extra.is_some(),
            r#"admin.token is required; add `token = {{ env = "ADMIN_TOKEN" }}` under [admin], and make one with `openssl rand -hex 32`"#
        );
        let mut tokens = Vec::from_iter(extra.map(|token| (hash(token.as_bytes()), Role::Admin)));
        for (key, secret, role) in [
            ("admin.token", &config.token, Role::Admin),
            ("admin.read_token", &config.read_token, Role::Reader),
        ] {
            let Some(secret) = secret else { continue };
            let token = secret.resolve(key)?;
            let token = token.expose_secret().trim().as_bytes();
            ensure!(
                token.iter().all(|byte| (b' '..=b'~').contains(byte)),
                "{key} must be printable ASCII, as it travels in a header"
            );
            ensure!(
                tokens.iter().all(|(other, _)| *other != hash(token)),
                "admin.read_token is the same as admin.token; give it a value of its own"
            );
            tokens.push((hash(token), role));
        }
        Ok(Self(tokens))
    }

    fn role(&self, headers: &HeaderMap) -> Option<Role> {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let given = scheme.eq_ignore_ascii_case("bearer").then(|| hash(token.trim().as_bytes()))?;
        let known = self.0.iter().find(|(hash, _)| verify_slices_are_equal(hash, &given).is_ok());
        known.map(|(_, role)| *role)
    }
}

fn hash(token: &[u8]) -> [u8; 32] {
    framed_hash([token])
}

/// Stands before every API route, so a new one cannot be left open.
pub async fn guard(State(server): State<Shared>, mut request: Request, next: Next) -> Response {
    let Some(role) = server.tokens.role(request.headers()) else {
        let detail = "send admin.token or admin.read_token as `Authorization: Bearer <token>`";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (challenge, Problem::new(StatusCode::UNAUTHORIZED, detail)).into_response();
    };
    let (method, uri) = (request.method().clone(), request.uri().clone());
    if !method.is_safe() && role != Role::Admin {
        let detail = "admin.read_token may only look; use admin.token for this";
        return Problem::new(StatusCode::FORBIDDEN, detail).into_response();
    }
    let Ok(_turn) = server.requests.try_acquire() else {
        let detail = "too many requests are under way; try again";
        return Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).into_response();
    };
    request.extensions_mut().insert(role);
    // Beforehand, as a change that its caller hangs up on may be partly made.
    if !method.is_safe() {
        info!(%method, %uri, "asked for a change");
    }
    next.run(request).await
}
