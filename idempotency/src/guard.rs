//! One request, from its arrival to its answer.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hookonce_core::config::KeyRules;
use hookonce_records::keys::{Found, Keys, Owner, Standing};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::{Instrument, debug, warn, warn_span};

use crate::body::{self, Read};
use crate::lease::{Claim, Lease, Verdict};
use crate::run::{Ran, run};
use crate::{key::Key, metrics::Metrics, refusal::Refusal, response};

/// Keyed requests that are being read or run, or whose verdict is not yet written.
const MAX_IN_FLIGHT: usize = 4096;

#[derive(Clone)]
pub struct Guard {
    pub keys: Keys,
    pub rules: KeyRules,
    pub metrics: Metrics,
    room: Arc<Semaphore>,
    tasks: TaskTracker,
    sweeper: Arc<OnceLock<AbortOnDropHandle<()>>>,
}

impl Guard {
    pub fn new(keys: Keys, rules: KeyRules, metrics: Metrics) -> Self {
        let room = Arc::new(Semaphore::new(MAX_IN_FLIGHT));
        Self { keys, rules, metrics, room, tasks: TaskTracker::new(), sweeper: Arc::default() }
    }

    pub async fn answer<F>(
        self: Arc<Self>,
        request: Request,
        inner: impl FnOnce(Request) -> F + Send + 'static,
    ) -> Response
    where
        F: Future<Output = Response> + Send,
    {
        let arrived = Instant::now();
        let (head, body) = request.into_parts();
        let key = match Key::of(&head, &self.rules) {
            Ok(Some(key)) => key,
            Ok(None) => {
                let response = inner(Request::from_parts(head, body)).await;
                self.metrics.answered("passed", arrived);
                return response;
            }
            Err(refusal) => {
                body::discard(body);
                return self.refuse(refusal, arrived);
            }
        };
        let Ok(place) = self.room.clone().try_acquire_owned() else {
            body::discard(body);
            return self.refuse(Refusal::Overloaded, arrived);
        };
        let body = match self.read(body).await {
            Ok(body) => body,
            Err(refusal) => return self.refuse(refusal, arrived),
        };
        // The drain could cut off a request that starts this late.
        if self.tasks.is_closed() {
            return self.refuse(Refusal::Stopping, arrived);
        }
        self.start_sweeping();

        let owner = key.owner(&head, &body);
        let span = warn_span!("idempotency", id = owner.id);
        let (reply, replied) = oneshot::channel();
        let guard = self.clone();
        // A task of its own, as the server drops this future when the client hangs up.
        let task = async move {
            guard.metrics.in_flight.inc();
            let call = async move { inner(Request::from_parts(head, body.into())).await };
            guard.once(owner, call, arrived, reply).await;
            guard.metrics.in_flight.dec();
            drop(place);
        };
        self.tasks.spawn(task.instrument(span));
        replied.await.unwrap_or_else(|_| Refusal::Unknown.into_response())
    }

    async fn read(&self, body: axum::body::Body) -> Result<Bytes, Refusal> {
        match timeout(*self.rules.timeout, body::read(body, self.rules.max_body)).await {
            Ok(Ok(Read::Whole(body))) => Ok(body),
            Ok(Ok(Read::TooLarge(body))) => {
                body::discard(body);
                Err(Refusal::TooLarge(self.rules.max_body))
            }
            Ok(Err(_)) => Err(Refusal::BrokenBody),
            Err(_) => Err(Refusal::SlowBody),
        }
    }

    async fn once(
        &self,
        owner: Owner,
        call: impl Future<Output = Response>,
        arrived: Instant,
        reply: oneshot::Sender<Response>,
    ) {
        let lease = Lease { guard: self, owner };
        match lease.claim().await {
            Claim::Won => {
                let Ran { verdict, outcome, response } =
                    lease.keep_during(run(call, &self.rules)).await;
                // Record first, so that a client which repeats on the spot finds the verdict.
                let answer = || {
                    self.metrics.answered(outcome, arrived);
                    _ = reply.send(response);
                };
                lease.settle(&verdict, answer).await;
            }
            Claim::Found(found) => {
                let response = repeat(found, &lease.owner)
                    .inspect(|_| self.metrics.answered("replayed", arrived))
                    .unwrap_or_else(|refusal| self.refuse(refusal, arrived));
                _ = reply.send(response);
            }
            Claim::Unanswered => {
                // It holds the body, and the store may stay away for long.
                drop(call);
                _ = reply.send(self.refuse(Refusal::StoreAway, arrived));
                lease.settle(&Verdict::Release, || ()).await;
            }
        }
    }

    fn refuse(&self, refusal: Refusal, arrived: Instant) -> Response {
        debug!(reason = refusal.reason(), "refused: {refusal}");
        self.metrics.answered(refusal.reason(), arrived);
        refusal.into_response()
    }

    /// Not in `new`, which may be called outside a runtime.
    pub fn start_sweeping(&self) {
        self.sweeper.get_or_init(|| {
            let keys = self.keys.clone();
            let pause = (*self.rules.ttl).clamp(Duration::from_secs(1), Duration::from_mins(1));
            AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    sleep(pause).await;
                    if let Err(error) = keys.sweep().await {
                        warn!(error = format!("{error:#}"), "cannot remove expired keys");
                    }
                }
            }))
        });
    }

    /// Waits for the server's connections, and then for the requests that have outlived theirs.
    pub async fn drain(&self, connections: impl Future<Output = ()>) {
        self.tasks.close();
        let drained = async {
            connections.await;
            self.tasks.wait().await;
        };
        if timeout(*self.rules.timeout + Duration::from_secs(5), drained).await.is_err() {
            warn!(unrecorded = self.tasks.len(), "drain timed out; see `hookonce proxy list`");
        }
    }
}

/// The answer to a request whose key has a record.
fn repeat(found: Found, owner: &Owner) -> Result<Response, Refusal> {
    match found.standing {
        Standing::Newer(version) => {
            warn!(version, "the key's record has a newer format; upgrade hookonce");
            Err(Refusal::Unreadable)
        }
        _ if found.fingerprint != owner.fingerprint => Err(Refusal::Mismatch),
        Standing::Stored(stored) => response::replay(stored),
        Standing::Running | Standing::Released => Err(Refusal::Running),
        Standing::Held => Err(Refusal::Held),
    }
}
