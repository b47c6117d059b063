//! From a request to verified events.

use std::fmt;

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Method, Uri};
use jiff::Timestamp;

use crate::batch::Batch;
use crate::identity::Identifier;
use crate::kept::Kept;
use crate::payload::Payload;
use crate::scheme::{Delivery, Scheme};
use crate::selector::Fields;
use crate::{
    Certificate, Preset, Received, Rejection, Request, Sample, SampleError, Settings,
    SettingsError, Verified, Webhook,
};

/// A preset with one source's settings.
pub struct Provider {
    preset: Preset,
    scheme: Box<dyn Scheme>,
    identifier: Identifier,
    kept: Kept,
    max_body: u64,
}

impl Provider {
    pub fn new(mut settings: Settings) -> Result<Self, SettingsError> {
        let spec = settings.preset.spec();
        let signature_header = settings.hmac.as_ref().map(|hmac| hmac.header().clone());
        let scheme = (spec.build)(&mut settings)?;
        settings.refuse_leftovers()?;
        let identifier = Identifier::new(spec, settings.id, settings.event_type)?;
        let named = identifier.headers().cloned().chain(signature_header);
        let kept = Kept::new(spec, named, &settings.forward_headers)?;
        Ok(Self { preset: settings.preset, scheme, identifier, kept, max_body: settings.max_body })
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
        if request.method != Method::POST {
            return Err(Rejection::Method);
        }
        match downloaded {
            Some(certificate) => self.scheme.verify_with(request, certificate, now)?,
            None => self.scheme.verify(request, now)?,
        }

        // Only now, so that a stranger cannot make us inflate anything.
        let payload = Payload::decode(request, self.max_body)?;
        if let Some(reply) = self.scheme.signed_handshake(request, &payload) {
            return Ok(Received::Handshake(reply));
        }
        let events = self.events(request, &payload)?;
        Ok(Received::Events { events, reply: self.scheme.reply(&payload) })
    }

    fn events(&self, request: &Request, payload: &Payload) -> Result<Vec<Verified>, Rejection> {
        let mut headers = self.kept.headers(&request.headers);
        let query = self.kept.query(request.query.as_deref());

        let mut batch = Batch::new(self.max_body, &headers, query.as_deref());
        self.scheme.split(payload, &mut batch)?;
        let items = batch.into_items();
        let split = items.len() > 1;
        if split {
            headers.retain(|(name, _)| name != CONTENT_ENCODING);
        }

        // A batch of one is delivered as it came, but identified as an item: a retry may regroup it.
        let event = |payload: &Payload| {
            let fields = Fields { headers: &request.headers, query: query.as_deref(), payload };
            let (key, event_type) = self.identifier.identify(&fields, &*self.scheme);
            let body = if split { payload.bytes() } else { &request.body }.clone();
            let (headers, query) = (headers.clone(), query.clone());
            Verified(Webhook {
                key,
                fingerprint: xxhash_rust::xxh3::xxh3_64(payload.bytes()),
                event_type,
                action: None,
                path_suffix: None,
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
    pub fn sign_afresh(
        &self,
        headers: &mut HeaderMap,
        url: &str,
        body: &[u8],
        split: bool,
        now: Timestamp,
    ) {
        self.scheme.sign_afresh(Delivery { headers, url, body, split }, now);
    }

    /// A correctly signed request, as this provider would send it.
    pub fn sample(&self, sample: Sample<'_>, now: Timestamp) -> Result<Request, SampleError> {
        let mut request = sample.draft(self.preset.spec(), &self.identifier)?;
        self.scheme.sign(&mut request, now)?;
        Ok(request)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("preset", &self.preset).finish_non_exhaustive()
    }
}
