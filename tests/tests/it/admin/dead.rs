//! Listing and discarding dead letters.

use hookonce_tests::event_id;
use serde_json::json;

use crate::admin::fixture::*;

#[tokio::test]
async fn dead_letters_are_listed_with_their_reason() {
    let fixture = AdminFixture::open("").await;
    assert_says(&fixture.run("dead").await, &["No dead letters."]);
    for id in ["a", "b"] {
        fixture.bury(&[id]).await;
    }

    let page = fixture.get("dead").await;
    assert_eq!(column(&page, "provider_id"), ["b", "a"]);
    assert_eq!(column(&page, "reason"), ["refused"; 2]);
    assert_eq!(fixture.json("dead app").await, page);
    assert_says(&fixture.run("dead").await, &["a refused 1"]);

    let first = fixture.get("dead?destination=app&limit=1").await;
    let rest = fixture.get(&format!("dead?cursor={}", first["next"].as_str().unwrap())).await;
    let by_id = fixture.get(&format!("dead?id={}", event_id("a"))).await;
    assert_eq!(
        [&first, &rest, &by_id].map(|page| column(page, "provider_id")),
        [["b"], ["a"], ["a"]]
    );
    fixture.refuses("GET", "dead?destination=ap", "", 404, "ap").await;
}

#[tokio::test]
async fn a_discarded_event_stays_discarded_until_it_is_named() {
    let fixture = AdminFixture::open("").await;
    fixture.shrink_duplicate_window().await;
    let _worker = fixture.bury(&["a", "b", "c", "d"]).await;
    let of_a = format!("dead?destination=app&id={}", event_id("a"));
    fixture.refuses("DELETE", "dead?destination=app", "", 400, "`all=true`").await;
    assert_eq!(fixture.ok("DELETE", &of_a, "").await, json!({ "discarded": 1 }));
    fixture.refuses("DELETE", &of_a, "", 404, "no dead letter").await;
    assert_says(&fixture.run("dead app --discard b").await, &["Discarded 1."]);
    assert_eq!(fixture.json("dead app --discard-all").await, json!({ "discarded": 2 }));

    fixture.ingest.post_again("a").await;
    assert_says(
        &fixture.run("replay app --since 1h --force").await,
        &["Replayed 0", "4 discarded"],
    );
    fixture.owes("app", [0, 0, 0]).await;
    assert_eq!(
        (fixture.runs("a"), &fixture.delivery("a").await["state"]),
        (1, &json!("DISCARDED"))
    );

    fixture.run("replay app a").await;
    fixture.drained().await;
    assert_eq!(
        (fixture.runs("a"), &fixture.delivery("a").await["state"]),
        (2, &json!("COMPLETED"))
    );
}
