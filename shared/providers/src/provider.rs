//! From a request to verified events.

use std::fmt;

use hookonce_rules::payload::Payload;
use hookonce_rules::selector::Fields;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use jiff::Timestamp;
use secrecy::ExposeSecret;

use crate::batch::Batch;
use crate::header_policy::HeaderPolicy;
use crate::identity::{Identified, Identifier};
use crate::scheme::{Delivery, Scheme};
use crate::{
    Certificate, Preset, Received, Rejection, Request, Sample, SampleError, Settings,
    SettingsError, Verified, Webhook, decode_body, methods,
};

/// A preset with one source's settings.
pub struct Provider {
    preset: Preset,
    scheme: Box<dyn Scheme>,
    identifier: Identifier,
    kept: HeaderPolicy,
    max_body: u64,
    has_path_suffix: bool,
    warning: Option<String>,
}

impl Provider {
    pub fn new(mut settings: Settings) -> Result<Self, SettingsError> {
        let spec = settings.preset.spec();
        let signature_header = settings.hmac.as_ref().map(|hmac| hmac.header().clone());
        let prefix = spec.secret_prefix;
        let warning = (settings.secrets.iter())
            .any(|secret| !secret.expose_secret().starts_with(prefix))
            .then(|| format!("`secret` should begin with {prefix}; no request verifies against one that does not"));
        let scheme = (spec.build)(&mut settings)?;
        settings.refuse_leftovers()?;
        let identifier = Identifier::new(&mut settings)?;
        let named = identifier.headers().cloned().chain(signature_header);
        let kept = HeaderPolicy::new(spec, named, &settings.forward_headers)?;
        let Settings { preset, max_body, has_path_suffix, .. } = settings;
        Ok(Self { preset, scheme, identifier, kept, max_body, has_path_suffix, warning })
    }

    /// A setting that is allowed, but most likely a mistake.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// The header that tells a refused sender what to do instead.
    pub fn refusal_header(&self, rejection: &Rejection) -> Option<(HeaderName, HeaderValue)> {
        methods::refusal_header(self.preset.spec(), rejection)
    }

    /// The certificate that the caller must download for [`Self::receive_with`], if any. The URL is
    /// known to be the provider's own.
    pub fn certificate_url(&self, request: &Request) -> Result<Option<Uri>, Rejection> {
        if request.method == Method::POST { self.scheme.certificate_url(request) } else { Ok(None) }
    }

    pub fn receive(&self, request: &Request, now: Timestamp) -> Result<Received, Rejection> {
        self.receive_with(request, None, now)
    }

    pub fn receive_with(
        &self,
        request: &Request,
        downloaded: Option<&Certificate>,
        now: Timestamp,
    ) -> Result<Received, Rejection> {
        if let Some(reply) = self.scheme.unsigned_handshake(request)? {
            return Ok(Received::Handshake(reply));
        }
        let spec = self.preset.spec();
        if methods::is_probe(spec, &request.method) {
            let verdict = self.scheme.verify(request, now);
            return methods::answer_probe(request, verdict).map(Received::Handshake);
        }
        if !methods::carries_events(spec, &request.method) {
            return Err(Rejection::Method);
        }
        match downloaded {
            Some(certificate) => self.scheme.verify_with(request, certificate, now)?,
            None => self.scheme.verify(request, now)?,
        }

        // Only now, so that a stranger cannot make us inflate anything.
        let body = decode_body(&request.headers, &request.body, self.max_body)?;
        let payload = Payload::with_headers(&request.headers, body);
        if let Some(reply) = self.scheme.signed_handshake(request, &payload) {
            return Ok(Received::Handshake(reply));
        }
        let events = self.events(request, &payload)?;
        Ok(Received::Events { events, reply: self.scheme.reply(&payload) })
    }

    fn events(&self, request: &Request, payload: &Payload) -> Result<Vec<Verified>, Rejection> {
        let mut headers = self.kept.headers(&request.headers);
        let query = self.kept.query(request.query.as_deref());
        let path_suffix = request.path_suffix.as_deref();

        let mut batch = Batch::new(self.max_body, &headers, [query.as_deref(), path_suffix]);
        self.scheme.split(payload, &mut batch)?;
        let items = batch.into_items();
        let split = items.len() > 1;
        if split {
            headers.retain(|(name, _)| name != CONTENT_ENCODING);
        }

        // A batch of one is delivered as it came, but identified as an item: a retry may regroup it.
        let event = |payload: &Payload| {
            let fields = Fields {
                method: &request.method,
                headers: &request.headers,
                query: query.as_deref(),
                path_suffix,
                payload,
            };
            let Identified { key, fingerprint, event_type, action } =
                self.identifier.identify(&fields, &*self.scheme);
            let body = if split { payload.bytes() } else { &request.body }.clone();
            let (headers, query) = (headers.clone(), query.clone());
            Verified(Webhook {
                key,
                fingerprint,
                event_type,
                action,
                path_suffix: request.path_suffix.clone(),
                headers,
                query,
                body,
                split,
            })
        };
        Ok(if items.is_empty() { vec![event(payload)] } else { items.iter().map(event).collect() })
    }

    /// Replaces the provider's signature headers where time, the new URL or a split has broken
    /// them. `url` is the destination's, with the query that it will be called with.
    pub fn re_sign(
        &self,
        headers: &mut HeaderMap,
        url: &str,
        body: &[u8],
        split: bool,
        now: Timestamp,
    ) {
        self.scheme.re_sign(Delivery { headers, url, body, split }, now);
    }

    /// A correctly signed request, as this provider would send it.
    pub fn sample(&self, sample: Sample<'_>, now: Timestamp) -> Result<Request, SampleError> {
        let mut request = sample.draft(self.preset.spec(), &self.identifier)?;
        if self.has_path_suffix {
            // With none, the request could go to a source that has the exact path.
            request.path_suffix.get_or_insert_with(|| "sample".to_owned());
        }
        self.scheme.sign(&mut request, now)?;
        Ok(request)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("preset", &self.preset).finish_non_exhaustive()
    }
}
