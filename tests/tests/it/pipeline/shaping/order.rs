//! `order`: one event at a time for each key, in the order that they were stored.

use futures_util::future::join_all;
use hookonce_streams::Stream;

use super::*;

const BY_KEY: &str = "order.key = '.key'";

fn failing(app: &Pipeline, id: &'static str, status: StatusCode) {
    app.sink.answer(move |call| if call.id() == id { status } else { StatusCode::OK });
}

async fn the_first_copy_ends_the_line(app: &Pipeline) {
    // In steps, as 300 calls in a row outlast one wait on a busy machine.
    for calls in (25..=300).step_by(25) {
        app.sink.called(calls).await;
    }
    app.drained().await;
    let calls = app.sink.calls().into_iter().filter(|call| call.id() == "a300");
    let bodies = Vec::from_iter(calls.map(|call| call.body));
    assert_eq!(bodies, [r#"{"id":"a300","key":"a","version":"300"}"#]);
}

async fn blocked_keys(app: &Pipeline) -> Value {
    let pick = |it: &Value| json!([it["key"], it["state"], it["waiting"]]);
    app.json("lag app").await["blocked_keys"].as_array().unwrap().iter().map(pick).collect()
}

async fn is_blocked(app: &Pipeline, expected: Value) {
    until(&format!("the lag lists {expected}"), async || blocked_keys(app).await == expected).await;
}

async fn keys_keep_their_order(app: &Pipeline) {
    let most = watch_overlap(app, |call| call.id()[..1].into());
    let ingest = app.ingest().await;
    let ids =
        Vec::from_iter((10..25).flat_map(|n| ['a', 'b', 'c', 'd'].map(|key| format!("{key}{n}"))));
    post_all(&ingest, &ids[..30]).await;
    let _workers = join_all([app.worker(), app.worker(), app.worker()]).await;
    post_all(&ingest, &ids[30..]).await;
    app.drained().await;
    for key in ['a', 'b', 'c', 'd'] {
        assert_eq!(called_for(app, key), Vec::from_iter((10..25).map(|n| format!("{key}{n}"))));
    }
    assert_eq!(most(), [1; 4]);
}

#[tokio::test]
async fn each_key_runs_in_order_across_workers() {
    keys_keep_their_order(&shaped(BY_KEY).await).await;
}

#[tokio::test]
async fn a_failing_key_blocks_only_itself_and_leaves_events_to_be_purged() {
    let app = shaped(&format!("{BY_KEY}\n{SLOW_RETRIES}")).await;
    failing(&app, "a1", StatusCode::FORBIDDEN);
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["a1", "a2", "b1", "a3", "b2"]).await;
    ingest.offer(r#"{"id":"no key"}"#).await;
    app.owes("app", [0, 3, 0]).await;
    assert_eq!(app.sink.ids(), ["a1", "b1", "b2", "no key"]);
    is_blocked(&app, json!([["a", "FAILED", 2]])).await;
    assert_says(&app.run("events a3").await, &["PENDING", &event_id("a1").to_string()]);

    app.streams().await.change_retention(Duration::from_millis(100)).await.unwrap();
    until("all are purged", async || app.stored(Stream::Events).await.is_empty()).await;
    app.sink.answer(|_| ());
    app.run("retry app").await;
    app.drained().await;
    assert_eq!(called_for(&app, 'a'), ["a1", "a1", "a2", "a3"]);
}

#[tokio::test]
async fn an_emptied_redis_loses_nothing_and_order_resumes() {
    let app = shaped(&format!(
        "{BY_KEY}\nretry = {{ attempts = 1000, initial = '200ms', max = '200ms' }}"
    ))
    .await;
    failing(&app, "a1", StatusCode::FORBIDDEN);
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["b1", "a1", "a2"]).await;
    app.owes("app", [0, 2, 0]).await;
    post_all(&ingest, &["a3"]).await;
    app.redis.command::<()>(&["FLUSHALL"]).await;
    post_all(&ingest, &["a4", "b2"]).await;
    app.reaches("app", "b2", State::Completed).await;
    app.sink.answer(|_| ());
    app.drained().await;
    let mut calls = called_for(&app, 'a');
    calls.dedup();
    assert_eq!(
        (calls.concat(), called_for(&app, 'b').concat()),
        ("a1a2a3a4".into(), "b1b2".into())
    );
}

#[tokio::test]
async fn order_goes_on_after_nats_alone_is_restored_from_a_backup() {
    let retry = "retry = { attempts = 1000, initial = '200ms', max = '200ms' }";
    let mut app = shaped(&format!("{BY_KEY}\n{retry}")).await;
    app.sink.answer(|call| if call.attempt() == 1 { StatusCode::CONFLICT } else { StatusCode::OK });
    let copy = async |app: &mut Pipeline, script: &str| {
        app.nats.process.kill();
        let folder = app.nats.folder.path();
        let copied = Process::start("sh", |sh| sh.args(["-c", script]).current_dir(folder));
        assert!(copied.finish().await.0);
        app.nats.restart().await;
    };
    drop(app.start().await);
    copy(&mut app, "cp -a data backup").await;
    let both = app.start().await;
    post_all(&both.0, &["a1", "b1", "c1"]).await;
    app.drained().await;
    drop(both);

    copy(&mut app, "rm -r data && mv backup data").await;
    // These take the same sequences, and more, before a worker looks.
    post_all(&app.ingest().await, &["d1", "d2", "d3", "d4"]).await;
    let _worker = app.worker().await;
    app.drained().await;
    assert_eq!(called_for(&app, 'd').concat(), "d1d1d2d2d3d3d4d4");
}

#[tokio::test]
async fn a_retry_runs_though_redis_has_lost_the_write_that_filed_it() {
    let app = shaped(&format!("{BY_KEY}\n{SLOW_RETRIES}")).await;
    failing(&app, "a1", StatusCode::FORBIDDEN);
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["a1"]).await;
    app.owes("app", [0, 1, 0]).await;
    let head = "hookonce:app:schedule";
    let cursor = async || app.redis.command::<u64>(&["HGET", head, "retries"]).await;
    until("it is filed", async || app.redis.command(&["HEXISTS", head, "retries_at"]).await).await;
    let lose =
        "for _, part in ipairs(redis.call('KEYS', ARGV[1] .. ':*')) do redis.call('DEL', part) end
        redis.call('HSET', ARGV[1], 'retries', 0)";
    app.redis.command::<()>(&["EVAL", lose, "0", head]).await;
    until("it is filed again", async || cursor().await > 0).await;
    app.sink.answer(|_| ());
    app.run("retry app").await;
    app.drained().await;
}

#[tokio::test]
async fn a_dead_event_lets_its_key_go_on_and_its_replay_is_stale() {
    let app = shaped("order = { key = '.key', skip_stale = '.version' }").await;
    failing(&app, "a2", StatusCode::GONE);
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["a2", "a1", "a10", "a9", "a010", "a", "b3"]).await;
    app.owes("app", [0, 0, 1]).await;
    // A dead event raises nothing, and equal and missing versions run.
    assert_eq!(called_for(&app, 'a'), ["a2", "a1", "a10", "a010", "a"]);
    let stale = &app.json("events a9").await["deliveries"]["app"];
    assert_eq!([&stale["state"], &stale["reason"]], ["SKIPPED", "stale"]);
    assert!(stale.to_string().contains(&event_id("a10").to_string()));

    app.run("replay app a2").await;
    app.reaches("app", "a2", State::Skipped).await;
    app.drained().await;
    app.run("replay app a9 --force").await;
    app.reaches("app", "a9", State::Completed).await;
}

#[tokio::test]
async fn under_hold_a_dead_event_keeps_its_key_until_a_person_acts() {
    let app = shaped("order = { key = '.key', on_dead = 'hold' }").await;
    app.sink
        .answer(|call| if call.id().ends_with('1') { StatusCode::GONE } else { StatusCode::OK });
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["a1", "b1", "c1", "a2", "b2", "b3", "c2", "c3", "c4"]).await;
    app.owes("app", [0, 6, 3]).await;
    // The holds are found again from the dead letters.
    app.redis.command::<()>(&["FLUSHALL"]).await;
    is_blocked(&app, json!([["c", "DEAD", 3], ["b", "DEAD", 2], ["a", "DEAD", 1]])).await;
    assert_eq!(called(&app).len(), 3);

    app.sink.answer(|_| ());
    app.run("replay app a1").await;
    app.run("dead app --discard b1").await;
    app.run("erase c1").await;
    app.owes("app", [0, 0, 0]).await;
    let calls = ['a', 'b', 'c'].map(|key| called_for(&app, key).concat());
    assert_eq!(calls, ["a1a1a2", "b1b2b3", "c1c2c3c4"]);
}

#[tokio::test]
async fn a_replay_waits_for_the_running_event_and_then_runs_next() {
    let app = shaped(&format!("{BY_KEY}\ntimeout = '1h'")).await;
    failing(&app, "a1", StatusCode::GONE);
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["a1"]).await;
    app.owes("app", [0, 0, 1]).await;
    let gate = app.sink.hold();
    post_all(&ingest, &["a2", "a3"]).await;
    app.sink.called(2).await;
    app.run("replay app a1").await;
    let running = event_id("a2").to_string();
    until("it is filed", async || app.run("events a1").await.contains(&running)).await;
    assert_eq!(called(&app).len(), 2);
    gate.open();
    app.drained().await;
    assert_eq!(called(&app), ["a1", "a2", "a1", "a3"]);
}

#[tokio::test]
async fn nothing_starts_during_a_pause() {
    let app = shaped(BY_KEY).await;
    let (ingest, _worker) = app.start().await;
    post_all(&ingest, &["a1"]).await;
    app.drained().await;
    app.run("pause app").await;
    post_all(&ingest, &["a2", "b1"]).await;
    app.run("replay app a1 --force").await;
    let replayed = event_id("a1").to_string();
    until("all are filed", async || app.run("events a2").await.contains(&replayed)).await;
    assert_eq!(called(&app), ["a1"]);
    app.run("resume app").await;
    app.drained().await;
    assert_eq!(called_for(&app, 'a'), ["a1", "a1", "a2"]);
}

#[tokio::test]
async fn a_killed_workers_key_waits_for_its_event() {
    let app = Pipeline::to_sink(&format!("{BY_KEY}\ntimeout = '3s'")).await;
    let _gate = app.sink.hold();
    let (ingest, worker) = app.start().await;
    post_all(&ingest, &["a1", "a2"]).await;
    app.sink.called(1).await;
    drop(worker);
    app.sink.answer(|_| ());
    let _worker = app.worker().await;
    app.drained().await;
    let mut calls = called(&app);
    assert!(calls.len() > 2);
    calls.dedup();
    assert_eq!(calls, ["a1", "a2"]);
}

#[tokio::test]
async fn it_can_be_switched_on_and_off_over_a_backlog() {
    let config = |more| {
        format!(
            "[destinations.app]\nsources = ['test']\nurl = '{{sink}}'\n{SLOW_RETRIES}\n{more}\n[worker]"
        )
    };
    let app = Pipeline::new(&config("")).await;
    failing(&app, "a1", StatusCode::FORBIDDEN);
    let (ingest, mut worker) = app.start().await;
    post_all(&ingest, &["a1"]).await;
    app.owes("app", [0, 1, 0]).await;

    app.configure(&config(BY_KEY));
    worker.signal(Signal::HUP);
    worker.logs("reloaded the config").await;
    is_blocked(&app, json!([["a", "FAILED", 0]])).await;
    post_all(&ingest, &["a2"]).await;
    app.owes("app", [0, 2, 0]).await;
    assert_eq!(called(&app), ["a1"]);

    app.configure(&config(""));
    worker.signal(Signal::HUP);
    app.reaches("app", "a2", State::Completed).await;
}

#[tokio::test]
async fn an_outage_costs_no_attempts_and_keeps_the_order() {
    let port = free_port();
    let retry = "retry = { attempts = 1, initial = '100ms', max = '100ms' }";
    let target = format!("[destinations.app]\nsources = ['test']\nurl = 'http://127.0.0.1:{port}'");
    let app = Pipeline::new(&format!("{target}\n{BY_KEY}\n{retry}\n[worker]")).await;
    let (ingest, worker) = app.start().await;
    post_all(&ingest, &["a1", "a2", "b1", "c1", "a3"]).await;
    worker.logs("the destination is down").await;
    let sink = Sink::on(port).await;
    app.owes("app", [0, 0, 0]).await;
    let calls = sink.calls().into_iter().map(|call| call.id()).filter(|id| id.starts_with('a'));
    assert_eq!(String::from_iter(calls), "a1a2a3");
}

#[tokio::test]
async fn a_changed_copy_does_not_run_though_both_are_blocked() {
    let app = shaped(&format!("{BY_KEY}\n{SLOW_RETRIES}")).await;
    failing(&app, "a1", StatusCode::FORBIDDEN);
    let ingest = app.ingest().await;
    app.shrink_duplicate_window().await;
    let _worker = app.worker().await;
    post_all(&ingest, &["a1", "a2"]).await;
    app.offer_later(&ingest, r#"{"id":"a2","key":"b"}"#.into()).await;
    app.owes("app", [0, 2, 0]).await;
    app.sink.answer(|_| ());
    app.run("retry app").await;
    app.drained().await;
    let calls = app.sink.calls();
    assert!(calls.len() == 3 && calls[2].body.ends_with(br#""version":"2"}"#), "{calls:?}");
}

#[tokio::test]
async fn a_changed_copy_does_not_run_after_a_wipe_though_no_consumer_had_reached_the_first() {
    let app = shaped(&format!("{BY_KEY}\n{SLOW_RETRIES}")).await;
    failing(&app, "a1", StatusCode::FORBIDDEN);
    let ingest = app.ingest().await;
    app.shrink_duplicate_window().await;
    // More than a worker takes from the consumer at once.
    post_all(&ingest, &Vec::from_iter((1..=300).map(|n| format!("a{n}")))).await;
    app.offer_later(&ingest, r#"{"id":"a300","key":"b"}"#.into()).await;
    post_all(&ingest, &["b1"]).await;
    let _worker = app.worker().await;
    app.reaches("app", "b1", State::Completed).await;
    app.redis.command::<()>(&["FLUSHALL"]).await;
    let streams = app.streams().await;
    let queued = async || streams.backlog().await.unwrap().destinations["app"].queued;
    until("all have left Events", async || queued().await == 0).await;
    app.sink.answer(|_| ());
    app.run("retry app").await;
    the_first_copy_ends_the_line(&app).await;
}

#[tokio::test]
async fn a_changed_copy_does_not_run_though_it_was_taken_before_a_wipe() {
    let app = shaped(&format!("{BY_KEY}\ntimeout = '1h'")).await;
    let gate = app.sink.hold();
    let ingest = app.ingest().await;
    app.shrink_duplicate_window().await;
    post_all(&ingest, &Vec::from_iter((1..=300).map(|n| format!("a{n}")))).await;
    let _worker = app.worker().await;
    app.sink.called(1).await;
    // While this key is of the wrong type, claims fail and are repeated, as when Redis is away.
    let [void, progress] = ["void", "progress"].map(|name| format!("hookonce:app:{name}"));
    app.redis.command::<()>(&["SET", &void, "text"]).await;
    let later = jiff::Timestamp::now();
    app.offer_later(&ingest, r#"{"id":"a300","key":"b"}"#.into()).await;
    let records = app.records("app");
    let noted = async || records.noted().await.ok().flatten().and_then(|noted| noted.until);
    until("the copy is taken", async || noted().await > Some(later)).await;

    // What a wipe and a restore between two tries of its claim would leave.
    let forget = "redis.call('HDEL', KEYS[1], 'noted') return redis.call('DEL', KEYS[2], KEYS[3])";
    let script = ["EVAL", forget, "3", &progress, &void, &records.key(event_id("a300"))];
    assert_eq!(app.redis.command::<u64>(&script).await, 2);
    until("it is judged", async || {
        records.get(event_id("a300")).await.is_ok_and(|it| it.is_some())
    })
    .await;
    gate.open();
    the_first_copy_ends_the_line(&app).await;
}

#[tokio::test]
async fn versions_of_another_expression_make_nothing_stale() {
    let app = shaped("order = { key = '.key', skip_stale = '.version + \"000\"' }").await;
    let (ingest, worker) = app.start().await;
    post_all(&ingest, &["a1"]).await;
    app.drained().await;
    drop(worker);
    std::fs::write(app.path("hookonce.toml"), app.read("hookonce.toml").replace(" + \"000\"", ""))
        .unwrap();
    let _worker = app.worker().await;
    post_all(&ingest, &["a2"]).await;
    app.reaches("app", "a2", State::Completed).await;
}

#[tokio::test]
async fn a_schedule_that_fills_redis_gives_way_even_to_a_worker_that_starts_then() {
    let app = shaped(BY_KEY).await;
    let (ingest, worker) = app.start().await;
    app.run("pause app").await;
    let ids = Vec::from_iter((0..600).map(|n| format!("a{n}")));
    join_all(ids.chunks(20).map(|ids| post_all(&ingest, ids))).await;
    let filed =
        async || app.redis.command::<usize>(&["HLEN", "hookonce:app:schedule:entries"]).await;
    until("all are filed", async || filed().await == ids.len()).await;
    drop(worker);
    app.redis.command::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    let worker = app.spawn("hookonce-worker", &[], &[]);
    worker.logs("filed again with at most 300 events").await;
    until("it is gone", async || filed().await == 0).await;
}
