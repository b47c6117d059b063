//! A short fault run on one NATS node, and one on three. See `docs/chaos.md`.

use std::process::Command;

#[test]
fn short_fault_runs_lose_and_repeat_nothing() {
    for seed in ["2", "3"] {
        let mut chaos = Command::new(hookonce_tests::binary("chaos"));
        let ran = chaos.args(["--seed", seed, "--seconds", "30"]).output().unwrap();
        assert!(
            ran.status.success(),
            "{}",
            String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat())
        );
    }
}
