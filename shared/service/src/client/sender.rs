//! A client for requests that have an effect, which tells whether a failed one can have had it.

use std::error::Error;
use std::time::Duration;

use http::{HeaderValue, Request, Response, header};
use hyper::body::{Body, Incoming};
use hyper_util::client::legacy;
use rustls::AlertDescription as Alert;
use tower::BoxError;

use super::{Client, builder, connect_timeout, connector};

pub struct Sender<B> {
    client: Client<B>,
    reuses: bool,
}

/// Each holds its cause.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect: {0}")]
    Unreached(String),
    /// The server may have acted on the request.
    #[error("the connection broke: {0}")]
    Broke(String),
}

impl<B> Sender<B>
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + Unpin + 'static,
{
    /// `timeout` is a request's. A server may close a connection just as it is reused, and the
    /// request that it never saw then counts as [`Failure::Broke`].
    pub fn new(timeout: Duration, ca: Option<&[u8]>, reuses: bool) -> anyhow::Result<Self> {
        let mut builder = builder();
        if !reuses {
            builder.pool_max_idle_per_host(0);
        }
        Ok(Self { client: builder.build(connector(connect_timeout(timeout), ca)?), reuses })
    }

    pub async fn send(&self, mut request: Request<B>) -> Result<Response<Incoming>, Failure> {
        if !self.reuses {
            // The side that closes first keeps the port for a minute, and ours would run out.
            let close = HeaderValue::from_static("close");
            request.headers_mut().entry(header::CONNECTION).or_insert(close);
        }
        self.client.request(request).await.map_err(failure)
    }
}

fn failure(error: legacy::Error) -> Failure {
    let is_connect = error.is_connect();
    let error = anyhow::Error::new(error);
    let cause = error.root_cause().to_string();
    if error.chain().any(is_certificate_demand) {
        Failure::Unreached(format!("the server wants a client certificate ({cause})"))
    } else if is_connect || error.chain().any(is_unsent) {
        Failure::Unreached(cause)
    } else {
        Failure::Broke(cause)
    }
}

/// hyper cancels only a request that it has not begun to write.
fn is_unsent(cause: &(dyn Error + 'static)) -> bool {
    cause.downcast_ref().is_some_and(hyper::Error::is_canceled)
}

/// In TLS 1.3 the client ends the handshake, so the server's refusal comes in place of the answer.
fn is_certificate_demand(cause: &(dyn Error + 'static)) -> bool {
    let inner = cause.downcast_ref().and_then(std::io::Error::get_ref);
    matches!(
        inner.and_then(|inner| inner.downcast_ref()),
        Some(rustls::Error::AlertReceived(
            Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::CertificateUnknown
                | Alert::HandshakeFailure
        ))
    )
}
