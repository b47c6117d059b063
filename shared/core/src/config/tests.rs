use std::time::Duration;

use secrecy::ExposeSecret;

use super::*;

const SHOP: &str = r#"
[sources.shop]
provider = "stripe"
secret = "whsec_1"

[destinations.billing]
sources = ["shop"]
url = "http://127.0.0.1:3000"
"#;

#[track_caller]
fn assert_refused(text: &str, words: &[&str]) -> String {
    let error = format!("{:#}", Config::parse(text).unwrap_err());
    for word in words {
        assert!(error.contains(word), "{error:?} should mention {word:?}");
    }
    error
}

#[test]
fn defaults_are_the_documented_ones() {
    let config = Config::parse(SHOP).unwrap();
    let billing = &config.destinations["billing"];
    assert_eq!(&*config.namespace, "hookonce");
    assert_eq!(*config.nats.retention, Duration::from_hours(7 * 24));
    assert_eq!(config.drain(), Duration::from_secs(35));
    assert_eq!((billing.concurrency, billing.retry.attempts), (32, 25));
    assert_eq!(billing.on_unknown, OnUnknown::Retry);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let windows = format!("\u{feff}{}", SHOP.trim_start().replace('\n', "\r\n"));
    assert_eq!(
        format!("{:?}", Config::parse(&windows).unwrap()),
        format!("{:?}", Config::parse(SHOP).unwrap())
    );
}

#[test]
fn a_misspelt_key_is_named_beside_the_right_one() {
    assert_refused(
        &format!("{SHOP}timout = \"1s\""),
        &["`timout`", "`timeout`", "destinations.billing"],
    );
    assert_refused("[reddis]\nurl = \"x\"", &["`reddis`", "`redis`"]);
    assert_refused("[redis]\nurl = { envv = \"X\" }", &["redis.url", r#"{ env = "NAME" }"#]);
}

#[test]
fn a_setting_that_cannot_work_says_how_to_mend_it() {
    assert_refused(
        &SHOP.replace(r#"["shop"]"#, r#"["shpo"]"#),
        &["destinations.billing", "`shpo`", "one of: shop"],
    );
    assert_refused(&format!("{SHOP}command = [\"true\"]"), &["exactly one of"]);
    assert_refused(&format!("{SHOP}env = {{ A = \"b\" }}"), &["`env` goes with `command`"]);
    assert_refused(&format!("{SHOP}timeout = 30"), &["destinations.billing.timeout", r#""30s""#]);
    assert_refused(&format!("{SHOP}types = []"), &["leave it out"]);
    assert_refused("[sources.\"a.b\"]\nprovider = \"none\"", &["cannot be a name"]);
    assert_refused(
        &format!("{SHOP}[sources.b]\nprovider = \"none\"\npath = \"/webhooks/shop/\""),
        &["one path"],
    );
}

#[test]
fn a_syntax_error_gives_its_line_but_not_the_secret_on_it() {
    let error = assert_refused("[sources.a]\nsecret = whsec_hunter2", &["line 2"]);
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
fn variables_override_the_file() {
    let variables = [
        ("HOOKONCE__DESTINATIONS__BILLING__CONCURRENCY", "4"),
        ("HOOKONCE__WORKER__LEASE", "2 S"),
        ("HOOKONCE_CONFIG", "x"),
    ];
    let config = Config::layered(
        SHOP,
        Some(variables.map(|(key, value)| (key.into(), value.into())).into()),
    )
    .unwrap();
    assert_eq!(config.destinations["billing"].concurrency, 4);
    assert_eq!(*config.worker.lease, Duration::from_secs(2));
}

#[test]
fn a_star_in_types_crosses_dots() {
    let config = Config::parse(&format!("{SHOP}types = [\"customer.*\"]")).unwrap();
    let wants = |source, event_type| config.destinations["billing"].wants(source, event_type, None);
    assert!(wants("shop", Some("customer.subscription.created")));
    assert!(!wants("shop", Some("charge.failed")));
    assert!(!wants("shop", None));
    assert!(!wants("other", Some("customer.created")));
}

#[test]
fn a_secret_file_loses_only_its_bom_and_line_ending() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (saved, read) in [("s", "s"), ("s\n", "s"), ("\u{feff}s\r\n", "s"), (" s \n", " s ")] {
        std::fs::write(&file, saved).unwrap();
        let secret = Secret::File { file: file.path().into() }.resolve("key").unwrap();
        assert_eq!(secret.expose_secret(), read);
    }
}

#[test]
fn a_missing_secret_fails_only_the_process_that_uses_it() {
    let config =
        Config::parse(&SHOP.replace(r#""whsec_1""#, r#"{ env = "HOOKONCE_TEST_UNSET" }"#)).unwrap();
    let (name, source) = config.source("shop").unwrap();
    let error = source.open(name).err().unwrap().to_string();
    assert_eq!(error, "sources.shop.secret: set the environment variable HOOKONCE_TEST_UNSET");
}
