//! Who may look, and who may change things. The routes come from the OpenAPI document.

use hookonce_tests::*;

use crate::office::*;

/// The method and path of each operation, aimed at `app` and the event `a`.
async fn operations(office: &Office) -> Vec<(String, String)> {
    let document = office.request("GET", "/openapi.json", &[], "").await.json();
    let mut operations = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{id}", &event_id("a").to_string()).replace("{name}", "app");
        operations.extend(
            methods.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())),
        );
    }
    assert!(operations.len() > 10, "{operations:?}");
    operations
}

#[tokio::test]
async fn no_route_answers_without_a_token_in_the_authorization_header() {
    let office = Office::open("").await;
    office.ingest.post("a").await;
    let near_misses = [
        ("x-nothing", String::new()),
        ("authorization", "Bearer".into()),
        ("authorization", format!("Bearer {TOKEN}x")),
        ("authorization", format!("Bearer {}", &TOKEN[1..])),
        ("authorization", format!("Basic {TOKEN}")),
        ("cookie", format!("token={TOKEN}")),
    ];
    for (method, path) in operations(&office).await {
        for (name, value) in &near_misses {
            let answer = office
                .request(&method, &format!("{path}?token={TOKEN}"), &[(name, value)], "")
                .await;
            assert_eq!(answer.status, 401, "{method} {path} with {name}: {value}");
            assert_eq!(answer.headers["www-authenticate"], "Bearer");
        }
    }
}

#[tokio::test]
async fn the_read_token_sees_everything_and_changes_nothing() {
    let office = Office::open("").await;
    office.ingest.post("a").await;
    let bearer = format!("bearer {READ_TOKEN}");
    for (method, path) in operations(&office).await {
        let answer = office.request(&method, &path, &[("authorization", &bearer)], "").await;
        assert_eq!(answer.status, if method == "GET" { 200 } else { 403 }, "{method} {path}");
    }
    assert_eq!(office.delivery("a").await["state"], "PENDING");
    assert_eq!(office.get("lag").await["destinations"][0]["paused"], false);
    assert!(![TOKEN, READ_TOKEN].iter().any(|token| office.admin.log().contains(token)));
}

#[tokio::test]
async fn the_server_will_not_start_without_a_token_of_its_own() {
    let app = Pipeline::new("").await;
    for (table, advice) in [
        ("", "admin.token is required"),
        ("read_token = 'r'", "admin.token is required"),
        ("token = ' '", "is empty"),
        ("token = 't'\nread_token = 't'", "a value of its own"),
    ] {
        app.configure(&format!("[admin]\n{table}"));
        let (started, output) = app.cli(&["admin"]).await;
        assert!(!started && output.contains(advice), "{table}: {output}");
    }
}
