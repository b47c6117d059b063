//! An application that notes every call, and answers as the test says.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use axum::extract::DefaultBodyLimit;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderMap, Uri};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{free_port, until_some};

#[derive(Clone, Debug)]
pub struct Call {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .unwrap_or_else(|| panic!("no {name} in {:?}", self.headers))
            .to_str()
            .unwrap()
    }

    /// The `id` in a JSON body.
    pub fn id(&self) -> String {
        serde_json::from_slice::<serde_json::Value>(&self.body).unwrap()["id"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn attempt(&self) -> u32 {
        self.header("hookonce-attempt").parse().unwrap()
    }
}

type Behaviour = Arc<dyn Fn(Call) -> BoxFuture<'static, Response> + Send + Sync>;

pub struct Sink {
    pub port: u16,
    calls: Arc<Mutex<Vec<Call>>>,
    behaviour: Arc<Mutex<Behaviour>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Sink {
    /// Answers an empty 200 until told otherwise.
    pub async fn start() -> Self {
        Self::on(free_port()).await
    }

    pub async fn on(port: u16) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let behaviour =
            Arc::new(Mutex::<Behaviour>::new(Arc::new(|_| async { ().into_response() }.boxed())));
        let (noted, current) = (calls.clone(), behaviour.clone());
        let handle = move |uri, headers, body| {
            let call = Call { uri, headers, body };
            // Before the call shows, so that a test which has seen it cannot change its answer.
            let answer = current.lock().unwrap()(call.clone());
            noted.lock().unwrap().push(call);
            answer
        };
        let app = axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, app).into_future()));
        Self { port, calls, behaviour, _server: server }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn answer<R: IntoResponse + Send + 'static>(
        &self,
        answer: impl Fn(&Call) -> R + Send + Sync + 'static,
    ) {
        self.answer_later(move |call| std::future::ready(answer(&call)));
    }

    pub fn answer_later<F>(&self, answer: impl Fn(Call) -> F + Send + Sync + 'static)
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        *self.behaviour.lock().unwrap() =
            Arc::new(move |call| answer(call).map(IntoResponse::into_response).boxed());
    }

    /// Keeps calls waiting until the gate is opened, then answers 200.
    pub fn hold(&self) -> Gate {
        let opened = CancellationToken::new();
        let gate = Gate(opened.clone());
        self.answer_later(move |_| opened.clone().cancelled_owned());
        gate
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    /// The id in each call's body, sorted.
    pub fn ids(&self) -> Vec<String> {
        let mut ids: Vec<String> = self.calls().iter().map(Call::id).collect();
        ids.sort();
        ids
    }

    /// Waits for at least this many calls.
    pub async fn called(&self, times: usize) -> Vec<Call> {
        let enough = async || Some(self.calls()).filter(|calls| calls.len() >= times);
        until_some(&format!("the sink has {times} calls"), enough).await
    }
}

pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }
}
