//! The API behind the proxy.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response};
use axum::{Extension, extract::Request};
use hookonce_core::client::{Client, client, connect_timeout, strip_hop_by_hop};
use hookonce_core::config::{Pem, Proxy};
use hookonce_core::problem::Problem;
use http::{HeaderValue, StatusCode, Uri, Version, header};
use http_body_util::BodyExt;
use secrecy::ExposeSecret;
use tokio::{sync::Notify, time::sleep};
use tracing::warn;

use super::{headers, websocket::WebSocket};
use crate::run::Unanswered;

pub struct Upstream {
    client: Client<Body>,
    /// With no final slash.
    base: String,
    timeout: Duration,
}

impl Upstream {
    pub fn new(settings: &Proxy, timeout: Duration) -> anyhow::Result<Self> {
        let base = base(settings.upstream.resolve("upstream")?.expose_secret().trim())
            .context("write `upstream` like http://app:3000, with no user, password or query")?;
        let ca = Pem::certificates(settings.ca.as_ref(), "ca")?;
        Ok(Self { client: client(connect_timeout(timeout), ca.as_deref())?, base, timeout })
    }

    pub async fn forward(self: Arc<Self>, mut request: Request, client: IpAddr) -> Response {
        let Some(uri) = self.uri(request.uri()) else {
            let problem = Problem::new(StatusCode::BAD_REQUEST, "the path must begin with `/`");
            return (Extension(Unanswered::Unreached), problem).into_response();
        };
        let websocket = WebSocket::asked_for(&mut request);
        let has_length = request.body().size_hint().exact().is_some();
        let headers = request.headers_mut();
        headers::forward(headers, client);
        if !has_length {
            // Said outright, as the client would take a GET of unknown length to have no body.
            headers.remove(header::CONTENT_LENGTH);
            headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        if websocket.is_some() {
            WebSocket::announce(headers);
        }
        if uri.scheme_str() == Some("https") {
            // Such a server expects the name in its certificate, which the client then fills in.
            headers.remove(header::HOST);
        }
        (*request.uri_mut(), *request.version_mut()) = (uri, Version::HTTP_11);

        let mut response = self.exchange(request).await;
        *response.version_mut() = Version::HTTP_11;
        strip_hop_by_hop(response.headers_mut());
        if let Some(websocket) = websocket {
            websocket.join(&mut response);
        }
        response
    }

    /// Only the path and query are the client's, whatever host its request line names.
    fn uri(&self, asked: &Uri) -> Option<Uri> {
        let rest = asked.path_and_query()?.as_str();
        rest.starts_with('/').then(|| [&self.base, rest].concat().try_into().ok())?
    }

    /// The timeout starts anew with each piece of the request's body, so an upload may be long.
    async fn exchange(&self, request: Request) -> Response {
        let progress = Arc::new(Notify::new());
        let sending = progress.clone();
        let request =
            request.map(|body| Body::new(body.inspect_frame(move |_| sending.notify_one())));
        let mut call = pin!(self.client.request(request));
        let error = loop {
            tokio::select! {
                biased;
                answer = &mut call => match answer {
                    Ok(response) => return response.map(Body::new),
                    Err(error) => break error,
                },
                () = progress.notified() => {}
                () = sleep(self.timeout) => {
                    return unknown(StatusCode::GATEWAY_TIMEOUT, "the upstream did not answer in time");
                }
            }
        };
        let is_connect = error.is_connect();
        let error = anyhow!(error).root_cause().to_string();
        if !is_connect {
            warn!(error, "the connection to the upstream broke");
            return unknown(StatusCode::BAD_GATEWAY, "the connection to the upstream broke");
        }
        warn!(error, "cannot connect to the upstream");
        let detail = "the upstream cannot be reached, so this attempt was not run; send it again";
        (Extension(Unanswered::Unreached), Problem::new(StatusCode::BAD_GATEWAY, detail))
            .into_response()
    }
}

fn unknown(status: StatusCode, cause: &'static str) -> Response {
    (Extension(Unanswered::Unknown(cause)), Problem::new(status, cause)).into_response()
}

fn base(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme))?;
    let host = uri.authority().filter(|host| !host.as_str().contains('@'))?;
    uri.query().is_none().then(|| format!("{scheme}://{host}{}", uri.path().trim_end_matches('/')))
}
