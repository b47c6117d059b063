use hookonce_tests::{Answer, Pipeline, Sink, free_port, get, post, until};

use super::{KEPT, hang_up, reload};

fn proxy(name: &str, port: u16, upstream: &Sink) -> String {
    let upstream = format!("http://127.0.0.1:{}", upstream.port);
    format!("[proxies.{name}]\nlisten = '127.0.0.1:{port}'\nupstream = '{upstream}'\nscope = []\n")
}

async fn charge(port: u16, key: &str) -> Answer {
    let body = format!(r#"{{"id":"{key}"}}"#);
    post(&format!("http://127.0.0.1:{port}/charges"), &[("idempotency-key", key)], body).await
}

async fn is_open(port: u16) -> bool {
    get(&format!("http://127.0.0.1:{port}/")).await.is_ok()
}

#[tokio::test]
async fn proxies_are_changed_added_and_removed_while_a_request_runs() {
    let (old, new) = (Sink::start().await, Sink::start().await);
    let (api, other) = (free_port(), free_port());
    let app = Pipeline::new(&proxy("api", api, &old)).await;
    let mut process = app.spawn("hookonce", &["proxy"], &[]);
    process.logs("Redis is ready").await;
    let gate = old.hold();

    let operator = async {
        old.called(1).await;
        // A port that is taken fails the whole change.
        app.configure(&(proxy("api", api, &new) + &proxy("other", new.port, &new)));
        hang_up(&mut [&mut process], KEPT).await;
        assert!(process.log().contains("proxies.other cannot listen"));

        app.configure(&(proxy("api", api, &new) + &proxy("other", other, &new)));
        reload(&mut [&mut process]).await;
        assert_eq!(charge(api, "slow").await.status, 409);
        assert_eq!((charge(api, "a").await.status, charge(other, "b").await.status), (200, 200));
        assert_eq!(new.ids(), ["a", "b"]);

        app.configure(&proxy("other", other, &new));
        reload(&mut [&mut process]).await;
        until("its port is closed", async || !is_open(api).await).await;
        gate.open();
    };
    let (slow, ()) = tokio::join!(charge(api, "slow"), operator);
    assert_eq!(slow.status, 200);

    app.configure(&proxy("api", api, &new));
    reload(&mut [&mut process]).await;
    assert_eq!(charge(api, "slow").await.headers["idempotent-replayed"], "true");
    assert_eq!(old.ids(), ["slow"]);
}
