//! Through a pooler, each transaction may have another session, which other clients have used.

use futures_util::future::join_all;
use hookonce_records::State;
use hookonce_tests::*;

/// Fewer sessions than clients, so that they must share.
const TRANSACTION: &str = "pool_mode = transaction\ndefault_pool_size = 3";
const SESSION: &str = "pool_mode = session\ndefault_pool_size = 200";

async fn column(client: &tokio_postgres::Client, query: &str) -> Vec<String> {
    client.query(query, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
}

async fn each_row_is_written_once_by_its_own_sql(settings: &str) {
    let (app, postgres) = tokio::join!(Pipeline::new(""), Postgres::start());
    let (pooler, client) = (PgBouncer::before(&postgres, settings).await, postgres.client().await);
    client.batch_execute("CREATE TABLE a (id text); CREATE TABLE b (id text)").await.unwrap();
    let destination = |name: &str| {
        format!(
            "[destinations.{name}]\nsources = ['test']\ntypes = ['{name}']\nretry.attempts = 1\n\
             concurrency = 8\npostgres.url = {:?}\n\
             postgres.sql = \"INSERT INTO {name} VALUES ($4::jsonb->>'id')\"\n",
            pooler.url()
        )
    };
    let brief = "[nats]\nretention = '500ms'\n[worker]";
    app.configure(&[&destination("a"), &destination("b"), brief].concat());
    let (ingest, first, second) = tokio::join!(app.ingest(), app.worker(), app.worker());
    let ids = |name| Vec::from_iter((0..60).map(|number| format!("{name}{number:02}")));
    let events = [ids("a"), ids("b")].concat();
    join_all(events.iter().map(|id| ingest.offer(format!(r#"{{"id":"{id}","type":"{id:.1}"}}"#))))
        .await;
    app.drained().await;

    assert_eq!(column(&client, "SELECT id FROM a ORDER BY id").await, ids("a"));
    assert_eq!(column(&client, "SELECT id FROM b ORDER BY id").await, ids("b"));
    let age = "UPDATE hookonce_inbox SET expires_at = now() - interval '1 day'";
    client.batch_execute(age).await.unwrap();
    let inbox = async || column(&client, "SELECT event_id FROM hookonce_inbox").await;
    until("the inbox is pruned", async || inbox().await.is_empty()).await;
    assert!(!(first.log() + &second.log()).contains("cannot prune"));
}

#[tokio::test]
async fn destinations_work_in_transaction_mode() {
    each_row_is_written_once_by_its_own_sql(TRANSACTION).await;
}

#[tokio::test]
async fn destinations_work_in_session_mode() {
    each_row_is_written_once_by_its_own_sql(SESSION).await;
}

#[tokio::test]
async fn the_proxys_store_works_in_either_mode() {
    let (app, postgres) = tokio::join!(Pipeline::new(""), Postgres::start());
    for (name, settings) in [("transaction", TRANSACTION), ("session", SESSION)] {
        let pooler = PgBouncer::before(&postgres, settings).await;
        let listen = format!("127.0.0.1:{}", free_port());
        app.configure(&format!(
            "[proxies.{name}]\nlisten = {listen:?}\nupstream = '{{sink}}'\nscope = []\n\
             store.postgres = '{}'",
            pooler.url()
        ));
        let proxy = app.spawn("hookonce", &["proxy"], &[]);
        proxy.logs("is ready").await;
        let (url, before) = (format!("http://{listen}"), app.sink.calls().len());
        for is_replay in [false, true] {
            let charge =
                async |key: u8| post(&url, &[("idempotency-key", &key.to_string())], "").await;
            for answer in join_all((0..20).map(charge)).await {
                let replayed = answer.headers.contains_key("idempotent-replayed");
                assert_eq!((answer.status, replayed), (200, is_replay), "{answer:?}");
            }
        }
        assert_eq!(app.sink.calls().len() - before, 20);
        assert_eq!(app.cli(&["proxy", "list"]).await.1, "No key is held.\n");
    }
}

#[tokio::test]
async fn an_outage_behind_the_pooler_costs_no_attempt() {
    let (app, mut postgres) = tokio::join!(Pipeline::new(""), Postgres::start());
    let pooler = PgBouncer::before(&postgres, "pool_mode = transaction\nserver_login_retry = 1");
    let pooler = pooler.await;
    app.configure(&format!(
        "[destinations.app]\nsources = ['test']\ntimeout = '4s'\non_unknown = 'hold'\n\
         retry.initial = '100ms'\npostgres = {{ url = {:?}, sql = 'SELECT 1' }}",
        pooler.url()
    ));
    let (ingest, worker) = app.start().await;
    ingest.post("before").await;
    app.reaches("app", "before", State::Completed).await;
    postgres.crash();
    ingest.post("during").await;
    worker.logs("cannot connect").await;
    postgres.restart().await;
    assert_eq!(app.reaches("app", "during", State::Completed).await.attempts, 1);
}
