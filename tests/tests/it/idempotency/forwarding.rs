//! What the proxy owes as a reverse proxy, whatever its store.

use std::net::Ipv4Addr;

use hookonce_tests::*;
use http::Request;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::idempotency::{api::*, store::Store};

/// A proxy, and the port on which the test plays its upstream byte by byte.
async fn by_hand(more: &str) -> (Api, Proxy, TcpListener) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let (api, _) = Api::start(Store::redis().await, "").await;
    api.configure(&format!("http://{}/base/", listener.local_addr().unwrap()), more);
    let proxy = api.proxy().await;
    (api, proxy, listener)
}

async fn say(from: &mut TcpStream, text: &str) {
    from.write_all(text.as_bytes()).await.unwrap();
}

#[tokio::test]
async fn only_hop_by_hop_and_forwarding_headers_change() {
    let (api, proxy) = Api::start(Store::redis().await, "").await;
    api.sink.answer(|_| [("connection", "x-hop"), ("x-hop", "1"), ("x-kept", "1")]);
    let path = "/a%2Fb/../c?city=L'Aquila&&";
    let hops = [("connection", "X-Hop"), ("x-hop", "1"), ("te", "trailers"), ("upgrade", "h2c")];
    let keyed = [("idempotency-key", "k"), ("x-account-id", "a"), ("host", "pay.example")];
    let answer = post(&proxy.url(path), &[&hops[..], &keyed].concat(), BODY).await;
    assert!(answer.headers.contains_key("x-kept") && !answer.headers.contains_key("x-hop"));

    let balanced = [
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-for", "192.0.2.2"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-host", "shop.example"),
    ];
    post(&proxy.url("/"), &balanced, "").await;

    let calls = api.sink.calls();
    assert_eq!((&*calls[0].uri.to_string(), &*calls[0].body), (path, BODY.as_bytes()));
    assert!(hops[1..].iter().all(|(name, _)| !calls[0].headers.contains_key(*name)));
    assert_eq!(calls[0].header("connection"), "close");
    assert!(keyed.iter().all(|(name, value)| calls[0].header(name) == *value));
    let forwarded = |call: &Call| {
        ["for", "proto", "host"].map(|name| call.header(&format!("x-forwarded-{name}")).to_owned())
    };
    assert_eq!(forwarded(&calls[0]), ["127.0.0.1", "http", "pay.example"]);
    assert_eq!(forwarded(&calls[1]), ["192.0.2.1, 192.0.2.2, 127.0.0.1", "https", "shop.example"]);
}

#[tokio::test]
async fn connection_cannot_hide_the_caller_from_the_upstream() {
    let (api, proxy) = Api::start(Store::redis().await, "scope = ['X-Org', 'X-User']").await;
    let caller = [("x-org", "o"), ("x-user", "u"), ("authorization", "a"), ("stripe-account", "s")];
    let hide = ("connection", "X-USER, x-org ,Authorization,Stripe-Account");
    for more in [&[hide][..], &[hide, ("idempotency-key", "k")]] {
        post(&proxy.url("/"), &[&caller, more].concat(), BODY).await;
    }
    for call in api.sink.called(2).await {
        assert!(caller.iter().all(|(name, value)| call.header(name) == *value));
    }
}

#[tokio::test]
async fn other_methods_ignore_a_key() {
    let (api, proxy) = Api::start(Store::redis().await, "required = true").await;
    for method in ["GET", "GET", "HEAD", "PUT", "PUT", "DELETE", "OPTIONS"] {
        let request = Request::builder().method(method).header("idempotency-key", "k");
        let answer = send(request.uri(proxy.url("/readyz")).body("".into()).unwrap()).await;
        assert_eq!(answer.unwrap().status, 200);
    }
    assert_eq!((api.calls(), api.store.size().await), (7, 0));
    assert!(api.sink.calls().iter().all(|call| !call.headers.contains_key("transfer-encoding")));
}

#[tokio::test]
async fn a_request_without_a_key_streams_both_ways() {
    let (_api, proxy, listener) = by_hand("").await;
    let head = "POST /upload HTTP/1.1\r\nHost: api\r\nTransfer-Encoding: chunked\r\n\r\n";
    let mut client = proxy.send(&format!("{head}4\r\nping\r\n")).await;
    let (mut upstream, _) = listener.accept().await.unwrap();
    assert!(receive(&mut upstream, "ping").await.starts_with("POST /base/upload HTTP/1.1"));
    say(&mut upstream, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npong\r\n").await;
    receive(&mut client, "pong").await;
}

#[tokio::test]
async fn a_keyed_body_runs_only_once_it_is_whole() {
    let (api, proxy) = Api::start(Store::redis().await, "timeout = '3s'").await;
    let head = "POST /charges HTTP/1.1\r\nHost: api\r\nIdempotency-Key: k\r\nX-Account-Id: a\r\n\
        Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n";
    drop(proxy.send(head).await);
    receive(&mut proxy.send(head).await, "408 Request Timeout").await;
    assert_eq!(api.calls(), 0);

    receive(&mut proxy.send(&format!("{head}1\r\nc\r\n0\r\n\r\n")).await, "200 OK").await;
    assert_eq!(api.sink.calls()[0].header("content-length"), "3");
    assert!(is_replay(&proxy.post("/charges", "k", "abc").await));
}

#[tokio::test]
async fn a_held_key_tells_of_the_status_that_came() {
    let (api, proxy, listener) = by_hand("").await;
    let mut client = proxy.begin("k").await;
    let (mut upstream, _) = listener.accept().await.unwrap();
    receive(&mut upstream, BODY).await;
    say(&mut upstream, "HTTP/1.1 201 Created\r\nContent-Length: 100\r\n\r\nhalf").await;
    drop(upstream);
    receive(&mut client, "504 Gateway Timeout").await;
    assert_eq!(api.held().await[0]["cause"], "a response with status 201 broke off");
}

#[tokio::test]
async fn a_silent_upstream_times_out_without_a_key_too() {
    let (_api, proxy, _listener) = by_hand("timeout = '2s'").await;
    assert_problem(&get(&proxy.url("/")).await.unwrap(), 504, "did not answer");
}

#[tokio::test]
async fn a_websocket_passes_through() {
    let (_api, proxy, listener) = by_hand("").await;
    let upgrade = "Connection: Upgrade\r\nUpgrade: WebSocket\r\n\r\n";
    let mut client = proxy.send(&format!("GET /cable HTTP/1.1\r\nHost: api\r\n{upgrade}")).await;
    let (mut upstream, _) = listener.accept().await.unwrap();
    receive(&mut upstream, "upgrade: websocket").await;
    say(&mut upstream, &format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}")).await;
    receive(&mut client, "upgrade: websocket").await;
    say(&mut client, "ping").await;
    receive(&mut upstream, "ping").await;
    say(&mut upstream, "pong").await;
    receive(&mut client, "pong").await;
}

#[tokio::test]
async fn a_request_line_cannot_choose_the_host() {
    let (api, proxy) = Api::start(Store::redis().await, "").await;
    let other = Sink::start().await;
    let absolute = format!("GET {}/a HTTP/1.1\r\nHost: api\r\n\r\n", other.url());
    receive(&mut proxy.send(&absolute).await, "200 OK").await;
    let tunnel = format!("CONNECT 127.0.0.1:{} HTTP/1.1\r\nHost: api\r\n\r\n", other.port);
    receive(&mut proxy.send(&tunnel).await, "400 Bad Request").await;
    assert_eq!((api.calls(), other.calls().len()), (1, 0));
}

#[tokio::test]
async fn check_names_a_bad_upstream_without_its_password() {
    let (api, _) = Api::start(Store::redis().await, "").await;
    for upstream in ["app:3000", "http://a:hunter2@app", "http://app?hunter2"] {
        api.configure(upstream, "");
        let (passed, output) = api.cli(&["check", "--offline"]).await;
        assert!(!passed && output.contains("proxies.api: write `upstream` like"), "{output}");
        assert!(!output.contains("hunter2"));
    }
}

#[tokio::test]
async fn an_https_upstream_is_called_only_if_it_is_trusted() {
    let ((api, _), certificates) =
        (Api::start(Store::redis().await, "").await, Certificates::generate());
    let host = format!("127.0.0.1:{}", tls_before(api.sink.port, &certificates, None).await);
    api.configure(&format!("https://{host}"), "");
    let wary = api.proxy().await;
    assert_problem(&wary.charge("k").await, 502, "was not run");

    api.configure(&format!("https://{host}"), &format!("ca = {:?}", certificates.ca()));
    assert_eq!(api.proxy().await.charge_until_answered("k").await.status, 200);
    assert_eq!((api.calls(), api.sink.calls()[0].header("host")), (1, &*host));
}
