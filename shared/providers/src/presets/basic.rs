//! Any sender that uses HTTP Basic authentication.

use http::header::AUTHORIZATION;
use jiff::Timestamp;
use secrecy::ExposeSecret;

use crate::encoding::Encoding;
use crate::scheme::{Built, Scheme, Spec};
use crate::tokens::Tokens;
use crate::{Rejection, Request, SampleError, Settings, SettingsError, header};

pub(super) const SPEC: Spec = Spec {
    name: "basic",
    build,
    secret: Some("\"user:password\""),
    challenge: Some("Basic realm=\"hookonce\""),
    secret_headers: &["authorization"],
    ..super::none::SPEC
};

struct Basic(Tokens);

fn build(settings: &mut Settings) -> Built {
    let secrets = settings.take_secrets()?;
    if !secrets.iter().all(|secret| secret.expose_secret().contains(':')) {
        return Err(SettingsError::new("secret", "must be written \"user:password\""));
    }
    Ok(Box::new(Basic(Tokens(secrets))))
}

impl Scheme for Basic {
    fn verify(&self, request: &Request, _now: Timestamp) -> Result<(), Rejection> {
        header::text(&request.headers, "authorization")?;
        let given = header::credentials(&request.headers, "Basic")
            .and_then(|encoded| Encoding::Base64.decode(encoded))
            .ok_or_else(|| Rejection::malformed_header("authorization", "Basic credentials"))?;
        self.0.contains(&given).then_some(()).ok_or(Rejection::Credentials("secret"))
    }

    fn sign(&self, request: &mut Request, _now: Timestamp) -> Result<(), SampleError> {
        let value = self.0.present(|pair| format!("Basic {}", Encoding::Base64.encode(pair)))?;
        request.headers.insert(AUTHORIZATION, value);
        Ok(())
    }
}
