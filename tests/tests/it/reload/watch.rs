use bytes::Bytes;
use hookonce_tests::{Pipeline, Service, get, send, until};

use super::{FAILED, post_to, reload};

#[tokio::test]
async fn a_config_that_is_saved_by_rename_is_loaded_and_a_rate_limit_stays_spent() {
    let app = Pipeline::new("[sources.slow]\nprovider = 'none'\nrate_limit = '1/h'").await;
    let mut ingest = app.spawn("hookonce-ingest", &[], &[("HOOKONCE_WATCH", "true")]).ready().await;
    let _worker = app.spawn("hookonce-worker", &["--watch"], &[]).ready().await;
    assert_eq!(post_to(&ingest, "slow", "first").await, 200);

    let added = format!(
        "\u{feff}{}\n[sources.new]\nprovider = 'none'\n[destinations.app]\nsources = ['new']\nurl = '{}'",
        app.read("hookonce.toml"),
        app.sink.url()
    );
    std::fs::write(app.path("saving"), added.replace('\n', "\r\n")).unwrap();
    std::fs::rename(app.path("saving"), app.path("hookonce.toml")).unwrap();
    until("the source is served", async || post_to(&ingest, "new", "a").await == 200).await;
    assert_eq!(app.sink.called(1).await[0].id(), "a");

    reload(&mut [&mut ingest]).await;
    assert_eq!(post_to(&ingest, "slow", "second").await, 429);
}

async fn status_with(admin: &Service, token: &str) -> Option<u16> {
    let request = http::Request::get(format!("{}/api/v1/lag", admin.url));
    let request = request.header("authorization", format!("Bearer {token}"));
    Some(send(request.body(Bytes::new()).unwrap()).await.ok()?.status)
}

#[tokio::test]
async fn the_admin_token_follows_its_file() {
    let app = Pipeline::new("admin.token = { file = 'token' }").await;
    std::fs::write(app.path("token"), "first-token").unwrap();
    let admin = app.spawn("hookonce", &["admin", "--watch"], &[]);
    until("it answers", async || status_with(&admin, "first-token").await == Some(200)).await;

    std::fs::write(app.path("token"), "${NOT_EXPANDED}").unwrap();
    let metrics = async || get(&format!("{}/metrics", admin.url)).await.unwrap().text();
    until("it refuses that", async || metrics().await.contains(&format!("\n{FAILED} 1"))).await;
    assert_eq!(status_with(&admin, "first-token").await, Some(200));

    std::fs::write(app.path("token"), "second-token").unwrap();
    until("it has the new one", async || status_with(&admin, "second-token").await == Some(200))
        .await;
    assert_eq!(status_with(&admin, "first-token").await, Some(401));
    assert!(metrics().await.contains(&format!("\n{FAILED} 0")));
}

#[tokio::test]
async fn a_file_that_is_cut_before_its_destinations_changes_nothing() {
    let app = Pipeline::new("").await;
    let head = app.read("hookonce.toml");
    let whole =
        format!("{head}\n[destinations.app]\nsources = ['test']\nurl = '{}'", app.sink.url());
    std::fs::write(app.path("hookonce.toml"), whole).unwrap();
    let mut ingest = app.spawn("hookonce-ingest", &["--watch"], &[]).ready().await;
    let _worker = app.worker().await;

    std::fs::write(app.path("hookonce.toml"), head).unwrap();
    ingest.logs("has lost all of its destinations").await;
    ingest.post("a").await;
    app.sink.called(1).await;

    // A signal shows that a person means it.
    reload(&mut [&mut ingest]).await;
    assert!(ingest.log().contains("its events no longer go to app"));
}
