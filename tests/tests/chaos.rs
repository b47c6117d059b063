//! A short fault run on one NATS node, and one on three. See `docs/chaos.md`.

use std::time::Duration;

use tokio::{process::Command, time::timeout};

#[tokio::test]
async fn short_fault_runs_lose_and_repeat_nothing() {
    for seed in ["2", "3"] {
        let mut chaos = Command::new(hookonce_tests::binary("chaos"));
        let ran = chaos.args(["--seed", seed, "--seconds", "30"]).kill_on_drop(true).output();
        let ran = timeout(Duration::from_mins(10), ran).await.expect("the run ends").unwrap();
        assert!(
            ran.status.success(),
            "{}",
            String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat())
        );
    }
}
