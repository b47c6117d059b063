//! The URLs that other tools write for PostgreSQL, and which of its errors are the event's fault.

use hookonce_records::State;
use hookonce_tests::*;

fn destination(name: &str, url: &str, sql: &str) -> String {
    format!(
        "[destinations.{name}]\nsources = ['test']\nretry.initial = '1h'\n\
         postgres = {{ url = {url:?}, sql = {sql:?} }}\n"
    )
}

#[tokio::test]
async fn a_url_written_for_another_client_works() {
    let (certificates, strangers) = (Certificates::generate(), Certificates::generate());
    let (app, postgres) = tokio::join!(Pipeline::new(""), Postgres::with(Some(&certificates)));
    let (url, ca) = (postgres.url(), certificates.ca().replace('/', "%2F"));
    let prisma = "schema=public&pgbouncer=true&connection_limit=5&pool_timeout=0&sslmode=disable";
    let cases = [
        ("prisma", format!("{url}?{prisma}"), State::Completed),
        ("libpq", format!("{url}?sslmode=verify-full&sslrootcert={ca}"), State::Completed),
        ("misled", format!("{url}?sslrootcert={}", strangers.ca()), State::Failed),
        ("system", format!("{url}?ssl=true&sslrootcert=system"), State::Failed),
    ];
    app.configure(
        &cases.each_ref().map(|(name, url, _)| destination(name, url, "SELECT")).concat(),
    );
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    for (name, _, state) in cases {
        let record = app.reaches(name, "a", state).await;
        assert!(record.error().is_none_or(|error| error.contains("invalid peer certificate")));
    }
}

#[tokio::test]
async fn check_names_an_option_that_it_cannot_follow_and_never_a_password() {
    let app = Pipeline::new("").await;
    for (url, named) in [
        ("postgres://a:hunter2@db/x?schema=billing", "`schema`"),
        ("postgres://a:hunter2@db/x?sslcert=me.pem&sslpassword=hunter2", "`sslcert`"),
        ("postgres://a:hunter2@db/x?sslrootcert=missing.pem", "`sslrootcert`"),
        ("postgres://a:hunter2@db/x?sslmode=no-verify", "`sslmode`"),
        ("postgres://a:hunter2@db/x?conect_timeout=5", "`conect_timeout`"),
        ("postgres://a:hunter2@db:port/x", "`port`"),
        ("host=db password=hunter2 sslcert=me.pem", "`sslcert`"),
        ("postgres://a:p@ss?hunter2=1@db/x", "percent-encode"),
        ("postgres://db/x?password=a&hunter2=b", "percent-encode"),
        ("host=db password=a hunter2=b", "percent-encode"),
    ] {
        app.configure(&destination("app", url, "SELECT"));
        let (passed, output) = app.cli(&["check", "--offline"]).await;
        assert!(
            !passed && output.contains(named) && !output.contains("hunter2"),
            "{url}: {output}"
        );
    }
}

#[tokio::test]
async fn a_data_error_that_is_not_the_events_fault_is_retried() {
    let (app, postgres) = tokio::join!(Pipeline::new(""), Postgres::start());
    let tables = "CREATE SEQUENCE spent MAXVALUE 2; SELECT setval('spent', 2);
        CREATE SEQUENCE wide START 2147483648; CREATE TABLE narrow (id int DEFAULT nextval('wide'));
        CREATE TYPE status AS ENUM ('paid')";
    postgres.client().await.batch_execute(tables).await.unwrap();
    let cases = [
        ("sequence", "SELECT nextval('spent')", "2200H", State::Failed),
        ("column", "INSERT INTO narrow DEFAULT VALUES", "22003", State::Failed),
        ("literal", "SELECT 'payed'::status", "22P02", State::Failed),
        ("pattern", "SELECT $1 ~ '('", "2201B", State::Failed),
        ("word", "SELECT ($4::jsonb->>'id')::status", "22P02", State::Dead),
        ("number", "SELECT ($4::jsonb->>'amount')::int", "22003", State::Dead),
    ];
    app.configure(&cases.map(|(name, sql, ..)| destination(name, &postgres.url(), sql)).concat());
    let (ingest, _worker) = app.start().await;
    ingest.offer(r#"{"id":"a","amount":9876543210}"#).await;
    for (name, _, code, state) in cases {
        assert!(app.reaches(name, "a", state).await.error().unwrap().contains(code), "{name}");
    }
}
