//! From a path to a source, and from a type and action to a destination.

use hookonce_streams::Stream;
use hookonce_tests::*;

use crate::senders::delivered;

#[tokio::test]
async fn the_most_specific_path_takes_a_request() {
    let app = Pipeline::new(
        r#"sources.chat = { provider = "none", path = "/chat/*" }
           sources.deep = { provider = "none", path = "/chat/v2/*" }
           sources.exact = { provider = "none", path = "/chat/v2/status" }"#,
    )
    .await;
    let ingest = app.ingest().await;
    let cases = [
        ("/chat/messages-upsert", "chat", Some("messages-upsert")),
        ("/chat/a/b%20c/", "chat", Some("a/b%20c")),
        ("/chat/v2x", "chat", Some("v2x")),
        ("/chat", "chat", None),
        ("/chat/v2/status/1", "deep", Some("status/1")),
        ("/chat/v2/status", "exact", None),
    ];
    for duplicate in [false, true] {
        for (path, ..) in cases {
            let answer = post(&format!("{}{path}", ingest.url), &[], "{}").await;
            assert_eq!(answer.json()["duplicate"], duplicate, "{path}");
        }
    }
    assert_eq!(post(&format!("{}/chatter", ingest.url), &[], "{}").await.status, 404);
    let stored = app.stored(Stream::Events).await;
    let seen = stored.iter().map(|m| (&*m.envelope.source, m.envelope.path_suffix.as_deref()));
    assert_eq!(Vec::from_iter(seen), cases.map(|(_, source, suffix)| (source, suffix)));
}

#[tokio::test]
async fn a_suffix_can_be_the_type_and_send_puts_it_there() {
    let app = Pipeline::new(
        r#"sources.chat = { provider = "token", secret = "t", path = "/chat/*", type = "path" }
           sources.any = { provider = "none", path = "/any/*" }
           destinations.app = { sources = ["chat"], types = ["messages-*"], url = "{sink}" }"#,
    )
    .await;
    let (ingest, _worker) = app.start().await;
    for (source, kind) in [("chat", "messages-upsert"), ("chat", "presence"), ("any", "x")] {
        let (sent, output) = app.cli(&["send", source, "--type", kind, "--url", &ingest.url]).await;
        assert!(sent && output.contains("stored"), "{output}");
    }
    let types = delivered(&app, |call| call.header("hookonce-event-type").into()).await;
    assert_eq!(types, ["messages-upsert"]);
}

#[tokio::test]
async fn github_is_routed_by_type_and_by_action() {
    let app = Pipeline::new(
        r#"sources.gh = { provider = "github", secret = "s" }
           destinations.opened = { sources = "gh", types = "pull_request.opened", url = "{sink}/opened" }
           destinations.actions = { sources = "gh", types = "pull_request.*", url = "{sink}/actions" }
           destinations.plain = { sources = "gh", types = ["pull_request", "push"], url = "{sink}/plain" }"#,
    )
    .await;
    let (ingest, _worker) = app.start().await;
    for (kind, body) in [
        ("pull_request", r#"{"action":"opened"}"#),
        ("pull_request", "payload=%7B%22action%22%3A%22opened%22%7D"),
        ("pull_request", r#"{"action":"closed"}"#),
        ("pull_request_review", r#"{"action":"opened"}"#),
        ("push", "{}"),
    ] {
        std::fs::write(app.path("body"), body).unwrap();
        let arguments = ["send", "gh", "--file", "body", "--type", kind, "--url", &ingest.url];
        assert!(app.cli(&arguments).await.0);
    }
    let seen =
        delivered(&app, |call| format!("{} {}", call.uri, call.header("hookonce-event-type")))
            .await;
    let expected = [
        &["/actions pull_request"; 3][..],
        &["/opened pull_request"; 2],
        &["/plain pull_request"; 3],
        &["/plain push"],
    ];
    assert_eq!(seen, expected.concat());
}
