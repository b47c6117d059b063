//! Settings that would lose events or let anyone in.

use hookonce_tests::*;

#[tokio::test]
async fn a_route_that_can_never_match_fails_the_check_but_stops_no_process() {
    let app = Pipeline::new(
        r#"sources.coins.provider = "none"
           destinations.app = { sources = ["coins"], types = ["charge:confirmed"], url = "{sink}" }"#,
    )
    .await;
    let (passed, findings) = app.cli(&["check", "--offline"]).await;
    assert!(!passed && findings.contains("destinations.app.types"), "{findings}");
    assert!(findings.contains("sources.coins") && findings.contains("`type`"), "{findings}");
    let (ingest, _worker) = app.start().await;
    ingest.logs("can never match").await;
}

#[tokio::test]
async fn an_unexpanded_variable_stops_each_process_that_would_use_it() {
    let app =
        Pipeline::new("sources.s = { provider = \"github\", secret = { env = \"KEY\" } }").await;
    for (program, arguments, variable, key) in [
        ("hookonce", &["check", "--offline"][..], "KEY", "sources.s.secret"),
        ("hookonce", &["check", "--offline"], "HOOKONCE__REDIS__URL", "redis.url"),
        ("hookonce-ingest", &[], "KEY", "sources.s.secret"),
        ("hookonce-ingest", &[], "HOOKONCE__NATS__URL", "nats.url"),
        ("hookonce-worker", &[], "HOOKONCE__REDIS__URL", "redis.url"),
        ("hookonce", &["admin"], "HOOKONCE__ADMIN__TOKEN", "admin.token"),
    ] {
        let variables = [("KEY", "real"), (variable, "${A_LONG_VARIABLE_NAME}")];
        let (passed, output) = app.spawn(program, arguments, &variables).finish().await;
        assert!(!passed && output.contains(&format!("{key} holds an unexpanded")), "{output}");
    }
}

#[tokio::test]
async fn check_warns_of_a_stripe_api_key_and_of_a_config_that_does_nothing() {
    let app = Pipeline::new("").await;
    for (config, says) in [
        ("sources.s = { provider = 'stripe', secret = 'sk_test_4eC' }", "should begin with whsec_"),
        ("", "no source or proxy"),
    ] {
        std::fs::write(app.path("hookonce.toml"), config).unwrap();
        let (passed, findings) = app.cli(&["check", "--offline"]).await;
        assert!(passed && findings.contains(says) && !findings.contains("4eC"), "{findings}");
    }
}
