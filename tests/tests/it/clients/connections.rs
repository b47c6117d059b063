//! Servers that close connections when they like, and answers that are unusual but plain.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use hookonce_records::State;
use hookonce_tests::*;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::clients::both::Both;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

struct Connection(BufReader<TcpStream>);

impl Connection {
    /// Reads a request's head, and gives the length of its body.
    async fn head(&mut self) -> Option<usize> {
        let (mut lines, mut length) = ((&mut self.0).lines(), 0);
        loop {
            let line = lines.next_line().await.ok()??;
            if line.is_empty() {
                return Some(length);
            }
            length = line.strip_prefix("content-length: ").map_or(length, |n| n.parse().unwrap());
        }
    }

    async fn answer(&mut self, answer: &str) -> Option<()> {
        let mut body = vec![0; self.head().await?];
        self.0.read_exact(&mut body).await.ok()?;
        self.0.write_all(answer.as_bytes()).await.ok()
    }
}

/// Gives its URL, and the count of its connections.
async fn server<F>(serve: impl Fn(Connection) -> F + Send + 'static) -> (String, impl Fn() -> usize)
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let (url, count) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::<AtomicUsize>::default());
    let counted = count.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            counted.fetch_add(1, SeqCst);
            tokio::spawn(serve(Connection(BufReader::new(socket))));
        }
    });
    (url, move || count.load(SeqCst))
}

/// Always loses the race that uWSGI sometimes does: it closes just as the next request comes.
async fn answer_once(mut connection: Connection) -> Option<()> {
    connection.answer(OK).await?;
    connection.head().await.map(drop)
}

#[tokio::test]
async fn where_unknown_is_held_each_request_has_its_own_connection() {
    let (url, connections) = server(answer_once).await;
    let both = Both::before(&url, "").await;
    for id in ["a", "b", "c"] {
        both.ingest.post(id).await;
        both.app.reaches("app", id, State::Completed).await;
        assert_eq!(both.charge(id, "").await.status, 200);
        assert_eq!(post(&both.proxy_url, &[], "no key").await.status, 200);
    }
    assert_eq!(connections(), 9);
}

#[tokio::test]
async fn reuse_connections_opts_back_in_and_a_post_is_never_sent_twice() {
    let (url, _) = server(answer_once).await;
    let both = Both::before(&url, "reuse_connections = true").await;
    let mut keys = (0..).map(|key: u32| key.to_string());
    let is_held = async || both.charge(&keys.next().unwrap(), "").await.status == 504;
    until("a charge meets a closing connection", is_held).await;
    let is_dead = async || {
        let id = keys.next().unwrap();
        both.ingest.post(&id).await;
        both.app.drained().await;
        both.worker.log().contains("the connection broke")
    };
    until("an event meets a closing connection", is_dead).await;
}

#[tokio::test]
async fn a_get_whose_connection_breaks_is_sent_once_more() {
    let (url, _) = server(answer_once).await;
    let both = Both::before(&url, "").await;
    for _ in 0..6 {
        assert_eq!(get(&both.proxy_url).await.unwrap().status, 200);
    }

    let (url, connections) = server(async |mut it: Connection| it.head().await.map(drop)).await;
    let both = Both::before(&url, "").await;
    assert_eq!((get(&both.proxy_url).await.unwrap().status, connections()), (502, 2));
    assert_eq!((post(&both.proxy_url, &[], "").await.status, connections()), (502, 3));
}

#[tokio::test]
async fn folded_loose_and_many_headers_are_an_answer() {
    let many: String = (0..500).map(|number| format!("X-{number}: a\r\n")).collect();
    let odd = "X-Folded: a\r\n\tb\r\nX-Spaced : c\r\nnot a header\r\n";
    let answer = format!("HTTP/1.1 200 OK\r\n{odd}{many}Content-Length: 2\r\n\r\nok");
    let (url, _) = server(move |mut connection| {
        let answer = answer.clone();
        async move { connection.answer(&answer).await }
    })
    .await;
    let both = Both::before(&url, "").await;
    both.ingest.post("a").await;
    assert_eq!(both.app.reaches("app", "a", State::Completed).await.output.unwrap(), "ok");
    for _ in 0..2 {
        let answer = both.charge("k", "").await;
        let headers = ["x-folded", "x-spaced", "x-499"].map(|name| &answer.headers[name]);
        assert_eq!(
            (answer.status, headers),
            (200, ["a b", "c", "a"].map(http::HeaderValue::from_static).each_ref())
        );
    }
}

#[tokio::test]
async fn an_answer_sent_before_a_large_body_is_read_counts() {
    let (url, _) = server(async |mut connection: Connection| {
        connection.head().await?;
        // So that the client is in mid-write when the answer and the reset come.
        connection.0.read_exact(&mut vec![0; 1 << 20]).await.ok()?;
        connection.0.write_all(OK.as_bytes()).await.ok()
    })
    .await;
    let (both, body) = (Both::before(&url, "").await, Bytes::from(vec![b'x'; 8 << 20]));
    for key in 0..12 {
        assert_eq!(both.charge(&key.to_string(), body.clone()).await.text(), "ok");
    }
    for _ in 0..6 {
        both.offer_large(&body).await;
    }
    both.app.drained().await;
    assert!(!both.worker.log().contains("the connection broke"), "{}", both.worker.log());
}
