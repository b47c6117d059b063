//! What a preset consists of: facts in a [`Spec`], behaviour in a [`Scheme`].

use std::time::Duration;

use hookonce_rules::payload::Payload;
use hookonce_rules::selector::Fields;
use http::{HeaderMap, Uri};
use jiff::Timestamp;

use crate::batch::Batch;
use crate::identity::Basis;
use crate::{
    Certificate, Rejection, Reply, Request, SampleError, Settings, SettingsError, TypeFit,
};

pub(crate) const MIB: u64 = 1 << 20;

pub(crate) const fn days(count: u64) -> Duration {
    Duration::from_hours(count * 24)
}

pub(crate) type Built = Result<Box<dyn Scheme>, SettingsError>;

pub(crate) struct Spec {
    pub name: &'static str,
    /// Takes from the settings each key that the scheme uses.
    pub build: fn(&mut Settings) -> Built,
    /// What the provider calls its shared secret, if it has one.
    pub secret: Option<&'static str>,
    /// How every one of its secrets begins.
    pub secret_prefix: &'static str,
    /// Stands for any sender, and so takes more methods than `POST`.
    pub generic: bool,
    /// The `WWW-Authenticate` of a 401.
    pub challenge: Option<&'static str>,
    /// The provider's own headers, as lower-case globs.
    pub headers: &'static [&'static str],
    /// Headers that carry the secret itself, and so are never stored.
    pub secret_headers: &'static [&'static str],
    /// A query parameter that does.
    pub secret_parameter: Option<&'static str>,
    /// Alternative ids, each made of one or more selectors. The first with every part present wins.
    pub id: &'static [&'static [&'static str]],
    pub event_type: &'static [&'static str],
    /// The body's field that refines the type.
    pub action: Option<&'static str>,
    /// Whether a pattern can match a type that `event_type` finds.
    pub type_fit: fn(&str) -> TypeFit,
    /// The paths of fields that differ between true retries. None is inside another.
    pub varies_on_retry: &'static [&'static [&'static str]],
    /// Whether the query is part of the content, for senders that put their data there.
    pub hashes_query: bool,
    pub re_signs: bool,
    pub max_body: u64,
    pub dedup_window: Duration,
    pub sample_type: &'static str,
    /// JSON or a form, with `$id` and `$type` to fill in.
    pub sample_body: &'static str,
}

impl Spec {
    pub const fn new(name: &'static str, build: fn(&mut Settings) -> Built) -> Self {
        Self {
            name,
            build,
            secret: None,
            secret_prefix: "",
            generic: false,
            challenge: None,
            headers: &[],
            secret_headers: &[],
            secret_parameter: None,
            id: &[],
            event_type: &[],
            action: None,
            type_fit: |_| TypeFit::Possible,
            varies_on_retry: &[],
            hashes_query: false,
            re_signs: false,
            max_body: 5 * MIB,
            dedup_window: days(1),
            sample_type: "sample.created",
            sample_body: r#"{"id":"$id","type":"$type"}"#,
        }
    }
}

/// An event on its way to a URL.
pub(crate) struct Delivery<'a> {
    pub headers: &'a mut HeaderMap,
    pub url: &'a str,
    pub body: &'a [u8],
    pub split: bool,
}

/// The steps of receiving, in the order that they run, then the two kinds of signing.
pub(crate) trait Scheme: Send + Sync {
    /// Answers a test of the endpoint that the provider does not sign.
    fn unsigned_handshake(&self, _request: &Request) -> Result<Option<Reply>, Rejection> {
        Ok(None)
    }

    fn verify(&self, request: &Request, now: Timestamp) -> Result<(), Rejection>;

    /// Where to download the certificate for `verify_with`.
    fn certificate_url(&self, _request: &Request) -> Result<Option<Uri>, Rejection> {
        Ok(None)
    }

    fn verify_with(
        &self,
        request: &Request,
        _downloaded: &Certificate,
        now: Timestamp,
    ) -> Result<(), Rejection> {
        self.verify(request, now)
    }

    /// Answers a test of the endpoint that has passed `verify`.
    fn signed_handshake(&self, _request: &Request, _payload: &Payload) -> Option<Reply> {
        None
    }

    /// Pushes each item as a batch of one. Pushing none keeps the request as a single event.
    fn split(&self, _payload: &Payload, _batch: &mut Batch) -> Result<(), Rejection> {
        Ok(())
    }

    /// Mends the parts that [`Spec::id`] selected, where selectors cannot tell events apart.
    /// `None` leaves it to the content.
    fn basis(&self, _fields: &Fields<'_>, selected: Option<Vec<Vec<u8>>>) -> Option<Basis> {
        selected.map(Basis::Id)
    }

    /// The type of an event that does not name its own.
    fn implied_type(&self, _payload: &Payload) -> Option<&'static str> {
        None
    }

    fn reply(&self, _payload: &Payload) -> Option<Reply> {
        None
    }

    /// Signs as the provider would, which takes a shared secret.
    fn sign(&self, _request: &mut Request, _now: Timestamp) -> Result<(), SampleError> {
        Err(SampleError::NoSharedSecret)
    }

    /// Replaces signatures that the destination could no longer verify.
    fn re_sign(&self, _delivery: Delivery<'_>, _now: Timestamp) {}
}
