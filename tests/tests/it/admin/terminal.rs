//! What senders and handlers wrote cannot act on a terminal.

use hookonce_tests::*;
use http::StatusCode;
use serde_json::json;

use crate::admin::fixture::*;

/// Clears the screen in two ways, rings the bell, overwrites the line, and reverses what follows.
const HOSTILE: &str = "\x1b[2J\u{9b}2J\x07\rmark\u{202e}";

#[track_caller]
fn assert_inert(output: &str) {
    assert!(output.contains("mark"), "{output:?}");
    let acts =
        |character: char| character != '\n' && character.is_control() || character == '\u{202e}';
    assert!(!output.contains(acts), "{output:?}");
}

#[tokio::test]
async fn ids_types_and_answers_are_escaped_by_every_command() {
    let fixture = AdminFixture::open("").await;
    fixture.sink.answer(|_| (StatusCode::GONE, HOSTILE));
    fixture.ingest.offer(json!({ "id": HOSTILE, "type": HOSTILE }).to_string()).await;
    let worker = fixture.worker().await;
    fixture.owes("app", [0, 0, 1]).await;

    for words in ["events", "dead", &format!("events {}", event_id(HOSTILE))] {
        assert_inert(&fixture.run(words).await);
        assert_inert(&fixture.run(&format!("{words} --json")).await);
    }
    assert_eq!(fixture.json("events").await["items"][0]["type"], HOSTILE);
    assert_inert(&fixture.cli(&["events", &format!("{HOSTILE}2")]).await.1);
    assert!(!worker.log().contains(['\x1b', '\u{9b}']));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_body_is_escaped_on_a_terminal_and_exact_in_a_pipe() {
    let fixture = AdminFixture::open("").await;
    let id = fixture.ingest.offer(HOSTILE).await.json()["id"].as_str().unwrap().to_owned();
    assert_eq!(fixture.run(&format!("events {id} --body")).await, HOSTILE);

    // `script` gives the command a terminal. It hangs if it has any other child, such as the
    // helper that `Process` leaves, so a shell stays between the two.
    let command = format!("'{}' events {id} --body", binary("hookonce").display());
    let on_terminal = Process::start("sh", |shell| {
        shell.args(["-c", r#"script -qec "$0" /dev/null; exit"#, &command]);
        shell
            .current_dir(&fixture.folder)
            .env("HOOKONCE__NATS__URL", fixture.nats.url())
            .env("HOOKONCE__REDIS__URL", fixture.redis.url())
    });
    let (succeeded, shown) = on_terminal.finish().await;
    assert!(succeeded && shown.contains("\r\n"), "{shown:?}");
    assert_inert(&shown.replace("\r\n", "\n"));
}

#[tokio::test]
async fn completions_cover_the_commands_and_their_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let completions =
            Process::start(binary("hookonce"), |cli| cli.args(["completions", shell]));
        let (printed, script) = completions.finish().await;
        assert!(printed && script.contains("replay") && script.contains("dry-run"), "{shell}");
    }
}
