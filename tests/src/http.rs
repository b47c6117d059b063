//! Making requests.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full};

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

/// On a connection of its own.
pub async fn send(request: Request<Bytes>) -> anyhow::Result<Answer> {
    const TIMEOUT: Duration = Duration::from_secs(90);
    let exchange = async {
        let client = hookonce_service::client::client(TIMEOUT, None)?;
        let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.collect().await?.to_bytes(),
        })
    };
    tokio::time::timeout(TIMEOUT, exchange).await?
}

pub async fn get(url: &str) -> anyhow::Result<Answer> {
    send(Request::get(url).body(Bytes::new())?).await
}

pub async fn post(url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Answer {
    let request = headers
        .iter()
        .fold(Request::post(url), |request, (name, value)| request.header(*name, value.as_bytes()));
    send(request.body(body.into()).unwrap()).await.unwrap()
}
