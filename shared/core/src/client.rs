//! The HTTP client. It sends a URL byte for byte, follows no redirect and uses no proxy.

use std::time::Duration;

use http::{HeaderMap, Uri, header};
use hyper::body::Body;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tower::{BoxError, timeout::Timeout, util::BoxCloneSyncService};

/// Its errors answer `is_connect()` exactly when the request cannot have left.
pub type Client<B> = legacy::Client<Connector, B>;

type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// Below common servers' keep-alive: a request that races the server's close has an unknown outcome.
const IDLE: Duration = Duration::from_secs(1);

/// `connect_timeout` covers DNS, TCP and TLS.
pub fn client<B>(connect_timeout: Duration, ca: Option<&[u8]>) -> anyhow::Result<Client<B>>
where
    B: Body<Data: Send> + Send,
{
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(crate::tls::client_config(ca)?)
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    Ok(legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .build(Connector::new(Timeout::new(connector, connect_timeout))))
}

/// Well inside a request's timeout, so that a host which never answers is known not to have run anything.
pub fn connect_timeout(timeout: Duration) -> Duration {
    (timeout / 2).min(Duration::from_secs(10))
}

/// Removes the headers that are about one connection, and so must not be passed on.
pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    const ALWAYS: [&str; 9] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(ALWAYS) {
        headers.remove(name);
    }
}
