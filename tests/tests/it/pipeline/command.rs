//! What a `command` destination gets, and that it leaves nothing behind.

use hookonce_core::reason::Reason;
use hookonce_records::State;
use hookonce_tests::*;

async fn pipeline(script: &str, more: &str) -> Pipeline {
    Pipeline::new(&format!(
        "[destinations.app]\nsources = [\"test\"]\ncommand = [\"sh\", \"-c\", {script:?}]\n{more}"
    ))
    .await
}

/// Starts a child that would run for ten minutes, and notes its id.
const LEAVE_CHILD: &str = "sleep 600 & echo $! > child.new; mv child.new child";

async fn child_ends(app: &Pipeline) {
    let pid =
        until_some("the child has started", async || app.read("child").trim().parse::<u32>().ok())
            .await;
    until("the child has ended", async || {
        let state = std::process::Command::new("ps")
            .args(["-o", "stat=", "-p", &pid.to_string()])
            .output()
            .unwrap()
            .stdout;
        // An orphan is for init to reap.
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    })
    .await;
}

#[tokio::test]
async fn it_gets_the_body_and_only_the_stated_variables() {
    let app =
        pipeline("cat > body; env > env; echo done; echo also >&2", r#"env = { API_Key = "k" }"#)
            .await;
    let (ingest, _worker) = app.start().await;
    let body = format!(r#"{{"id":"a","type":"$(x)\n\u0000é","pad":"{}"}}"#, "x".repeat(200_000));
    ingest.offer(body.clone()).await;

    let record = app.reaches("app", "a", State::Completed).await;
    assert_eq!((record.status, record.output.as_deref()), (Some(0), Some("done\nalso\n")));
    assert_eq!(app.read("body"), body);
    let env = app.read("env");
    let is_given = |line: &&str| {
        !["PATH=", "HOME=", "PWD=", "SHLVL=", "_="].iter().any(|name| line.starts_with(name))
    };
    let mut given = Vec::from_iter(env.lines().filter(is_given));
    given.sort();
    let id = event_id("a");
    assert_eq!(
        given,
        [
            "API_Key=k",
            "HOOKONCE_ATTEMPT=1",
            &format!("HOOKONCE_EVENT_ID={id}"),
            "HOOKONCE_EVENT_TYPE=$(x)%0A%00%C3%A9",
            &format!(
                "HOOKONCE_IDEMPOTENCY_KEY={}",
                hookonce_core::id::Occurrence::from(id).idempotency_key("app", None)
            ),
            "HOOKONCE_SOURCE=test",
        ]
    );
}

#[tokio::test]
async fn how_it_ends_decides_the_state() {
    let script = "case $(cat) in *refuse*) exit 65;; *fail*) exit 1;; *crash*) kill -9 $$;; esac";
    let app = pipeline(script, "on_unknown = \"hold\"\nretry = { initial = \"1h\" }").await;
    let (ingest, _worker) = app.start().await;
    for (id, state, reason) in [
        ("refuse", State::Dead, Some(Reason::Refused)),
        ("fail", State::Failed, None),
        ("crash", State::Dead, Some(Reason::Unknown)),
    ] {
        ingest.post(id).await;
        assert_eq!(app.reaches("app", id, state).await.reason, reason);
    }
}

#[tokio::test]
async fn one_that_ignores_its_input_floods_its_output_and_leaves_a_child_completes() {
    let app = pipeline(&format!("{LEAVE_CHILD}; head -c 500000 /dev/zero"), "").await;
    let (ingest, worker) = app.start().await;
    ingest.offer(format!(r#"{{"id":"a","pad":"{}"}}"#, "x".repeat(200_000))).await;
    assert_eq!(app.reaches("app", "a", State::Completed).await.output.unwrap().len(), 1024);
    child_ends(&app).await;
    until("the worker has no zombie", async || {
        let all = std::process::Command::new("ps")
            .args(["-A", "-o", "ppid=,stat="])
            .output()
            .unwrap()
            .stdout;
        let zombie = format!("{} Z", worker.id());
        !String::from_utf8(all).unwrap().lines().any(|line| line.trim().starts_with(&zombie))
    })
    .await;
}

#[tokio::test]
async fn it_and_its_children_die_with_the_timeout() {
    let app =
        pipeline(&format!("{LEAVE_CHILD}; wait"), "timeout = \"3s\"\non_unknown = \"hold\"").await;
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    assert_eq!(app.reaches("app", "a", State::Dead).await.error(), Some("timed out"));
    child_ends(&app).await;
}

#[tokio::test]
async fn it_and_its_children_die_with_the_worker() {
    let app = pipeline(&format!("{LEAVE_CHILD}; wait"), "timeout = \"1h\"").await;
    let (ingest, mut worker) = app.start().await;
    ingest.post("a").await;
    until("the child has started", async || app.path("child").exists()).await;
    worker.kill();
    child_ends(&app).await;
}

#[tokio::test]
async fn a_missing_program_costs_no_attempt() {
    let app =
        Pipeline::new("[destinations.app]\nsources = [\"test\"]\ncommand = [\"./absent\"]").await;
    let (ingest, _worker) = app.start().await;
    ingest.post("a").await;
    let record = app.reaches("app", "a", State::Failed).await;
    assert_eq!(record.attempts, 0);
    assert!(record.error().unwrap().starts_with("cannot start ./absent"));
}

#[tokio::test]
async fn it_and_its_children_die_with_the_timeout_while_the_worker_is_frozen() {
    let app = pipeline(&format!("{LEAVE_CHILD}; wait"), "timeout = \"3s\"").await;
    let (ingest, mut worker) = app.start().await;
    ingest.post("a").await;
    until("the child has started", async || !app.read("child").is_empty()).await;
    worker.signal(Signal::STOP);
    child_ends(&app).await;
}
