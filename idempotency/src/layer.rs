//! The tower layer and its settings.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, mem};

use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{FutureExt, future::BoxFuture};
use hookonce_core::key_rules::KeyRules;
use hookonce_core::values::{self, Period};
use http::{HeaderName, Request, StatusCode};
use tower::{BoxError, Layer, Service};

use crate::{Store, guard::Guard, metrics::Metrics};

/// Makes a service run each `Idempotency-Key` once. See the [crate] docs for the rules.
#[derive(Clone)]
pub struct IdempotencyLayer(Arc<Guard>);

/// A service behind an [`IdempotencyLayer`].
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    layer: IdempotencyLayer,
    inner: S,
}

/// What becomes of a key when nobody can tell whether its request took effect: it never answered,
/// it panicked, its response broke off, its process died, or it was answered 408, 502, 504 or a
/// 503 without `Retry-After`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnUnknown {
    /// Repeats get 504 until the key expires, or a person runs `hookonce proxy release`.
    #[default]
    Hold,
    /// A repeat runs again. For handlers that are themselves safe to repeat.
    Retry,
}

impl IdempotencyLayer {
    /// `scope` is the headers that name the caller, so that no caller is replayed another's
    /// response. A keyed request with none of them gets 400. With `[]`, all callers share keys.
    /// A repeat that lacks only some of them must have the first's `Authorization`, or without one
    /// its `Cookie`, or it gets 403.
    ///
    /// Choose headers that stay the same between retries: with a token that was refreshed, a retry
    /// counts as a new request.
    pub fn new(store: Store, scope: impl IntoIterator<Item = HeaderName>) -> Self {
        Self(Arc::new(Guard::new(store.0, KeyRules::new(scope), Metrics::default())))
    }

    /// Answers 400 to a POST or PATCH without a key on these paths, in which `*` stands for any
    /// text and `?` for one character. `["*"]` requires a key everywhere. The default is nowhere.
    ///
    /// # Panics
    ///
    /// If a path begins with neither `/` nor `*`, and so could never match.
    #[track_caller]
    #[must_use]
    pub fn required(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|rules| rules.required = paths.into_iter().map(|p| p.into().into()).collect())
    }

    /// How long a response is replayed, or a key held. The default is 24 hours.
    #[must_use]
    pub fn ttl(self, ttl: Duration) -> Self {
        self.with(|rules| rules.ttl = Period::nearest(ttl))
    }

    /// How long a keyed request may run before its caller gets 504. It then runs on for
    /// [`late_answer`](Self::late_answer). The default is 60 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|rules| rules.timeout = Period::nearest(timeout))
    }

    /// How long a request may go on after the timeout. Meanwhile repeats get 409, and a response
    /// is stored for them. After that its future is dropped, and its outcome is unknown. The default
    /// is four times the timeout, and zero drops it at the timeout.
    #[must_use]
    pub fn late_answer(self, late_answer: Duration) -> Self {
        self.with(|rules| rules.late_answer = Some(late_answer.min(*Period::nearest(late_answer))))
    }

    /// How long a repeat waits for the request that is running under its key, before it gets 409.
    /// The default is not at all.
    #[must_use]
    pub fn wait(self, wait: Duration) -> Self {
        self.with(|rules| rules.wait = wait)
    }

    /// The largest body of a keyed request, and of a stored response. A larger request gets 413.
    /// A larger response is passed on, and repeats get 507. The default is 1 MiB.
    ///
    /// # Panics
    ///
    /// If it is zero, or over 64 MiB.
    #[track_caller]
    #[must_use]
    pub fn max_body(self, bytes: u64) -> Self {
        self.with(|rules| rules.max_body = ByteSize(bytes))
    }

    /// The statuses that mean nothing was done. They are not stored, so a retry runs. The default
    /// is 307, 308, 401, 403 and 429. With that list, a 503 with `Retry-After` counts too.
    ///
    /// # Panics
    ///
    /// If one is not 307, 308 or from 400 to 599, as a retry would then repeat a success.
    #[track_caller]
    #[must_use]
    pub fn release_on(self, statuses: impl IntoIterator<Item = StatusCode>) -> Self {
        self.with(|rules| rules.release_on = statuses.into_iter().map(u16::from).collect())
    }

    /// The default is [`OnUnknown::Hold`].
    #[must_use]
    pub fn on_unknown(self, on_unknown: OnUnknown) -> Self {
        self.with(|rules| {
            rules.on_unknown = match on_unknown {
                OnUnknown::Hold => values::OnUnknown::Hold,
                OnUnknown::Retry => values::OnUnknown::Retry,
            }
        })
    }

    /// Waits for keyed requests to finish and be stored, for at most the timeout and 5 seconds.
    ///
    /// Call it on a clone of the layer once the server has stopped. A server's graceful shutdown
    /// does not wait for a request whose client hung up, and cutting one off leaves its key held.
    /// From then on, keyed requests get 503.
    pub async fn drain(&self) {
        self.0.drain(async {}, *self.0.rules.timeout).await;
    }

    #[track_caller]
    fn with(mut self, change: impl FnOnce(&mut KeyRules)) -> Self {
        change(&mut Arc::make_mut(&mut self.0).rules);
        if let Err(error) = self.0.rules.validate() {
            panic!("{error}");
        }
        self
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IdempotencyLayer").field(&self.0.rules).finish()
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency { layer: self.clone(), inner }
    }
}

impl<S, B> Service<Request<B>> for Idempotency<S>
where
    S: Service<Request<Body>, Response: IntoResponse, Error = Infallible, Future: Send>,
    S: Clone + Send + 'static,
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // The one that was polled is ready, and its clone may not be.
        let clone = self.inner.clone();
        let mut ready = mem::replace(&mut self.inner, clone);
        let inner = move |request| async move { ready.call(request).await.into_response() };
        self.layer.0.clone().answer(request.map(Body::new), inner).map(Ok).boxed()
    }
}
