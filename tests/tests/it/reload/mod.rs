//! Changing the config of running processes.

mod bad_configs;
mod destinations;
mod load;
mod proxies;
mod retention;
mod watch;

use hookonce_tests::{Service, Signal, until};

const RELOADED: &str = "reloaded the config";
const KEPT: &str = "keeping the old config";
const FAILED: &str = "hookonce_config_reload_failed";

fn count(process: &Service, text: &str) -> usize {
    process.log().matches(text).count()
}

/// Sends SIGHUP to all at once, and waits until each has logged `outcome` once more.
async fn hang_up(processes: &mut [&mut Service], outcome: &str) {
    let before = Vec::from_iter(processes.iter().map(|process| count(process, outcome)));
    processes.iter_mut().for_each(|process| process.signal(Signal::HUP));
    for (process, before) in processes.iter().zip(before) {
        until(outcome, async || count(process, outcome) > before).await;
    }
}

async fn reload(processes: &mut [&mut Service]) {
    hang_up(processes, RELOADED).await;
}

/// Posts an unsigned event, and gives the status.
async fn post_to(ingest: &Service, source: &str, id: &str) -> u16 {
    let url = format!("{}/webhooks/{source}", ingest.url);
    hookonce_tests::post(&url, &[], format!(r#"{{"id":"{id}"}}"#)).await.status
}
