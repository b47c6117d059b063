//! The config of a run's processes.

use crate::event::{ATTEMPTS, Destination, KEY_SIZE, LATE_ANSWER, Limits, SOURCES, TIMEOUT};
use crate::stage::Shape;

/// No unique key, so only hookonce's inbox can stop a repeat.
pub const LEDGER: &str = "CREATE TABLE ledger (event int NOT NULL, amount int NOT NULL)";
const BOOK: &str = "INSERT INTO ledger VALUES (($4::json->>'id')::int, ($4::json->>'amount')::int)";

/// Each `edition` differs from the one before in every destination.
pub fn config(shape: Shape, limits: Limits, edition: u32) -> String {
    // Events always counts as nearly full below `max_payload`, so every round of the janitor purges all it may.
    let size = if shape.keeps_history { "64GiB" } else { "30MiB" };
    let mut config = format!("[nats]\nreplicas = {}\nmax_bytes = {size:?}\n", shape.nodes);
    // On a busy machine an unoptimised worker can take seconds to renew, with no fault to show for it.
    let lease = if cfg!(debug_assertions) { "8s" } else { "3s" };
    config += &format!("[worker]\nlease = {lease:?}\n");
    for (source, _) in SOURCES {
        config += &format!("[sources.{source}]\nprovider = \"none\"\nid = \"body:/id\"\n");
    }
    for destination in Destination::ALL {
        let (target, concurrency, attempts) = match destination {
            Destination::Retry => (r#"url = { env = "RETRY_URL" }"#.into(), 192, ATTEMPTS),
            Destination::Hold => {
                ("url = { env = \"HOLD_URL\" }\non_unknown = \"hold\"".into(), 64, ATTEMPTS)
            }
            Destination::Ordered => {
                let (stride, block) = (limits.key_stride, limits.key_stride * KEY_SIZE);
                let block = format!("(.id / {block} | floor)");
                let key = format!("{block} * {stride} + .id % {stride}");
                let keys = format!("order.key = '{key}'\ntenant.key = '{block} % 3'");
                (format!("url = {{ env = 'ORDERED_URL' }}\n{keys}"), 64, ATTEMPTS)
            }
            Destination::Limited => {
                let Limits { starts_a_second, running, .. } = limits;
                let limits = format!("rate_limit = '{starts_a_second}/s'\nmax_running = {running}");
                (format!("url = {{ env = 'LIMITED_URL' }}\n{limits}"), 64, ATTEMPTS)
            }
            // No fault may cost the ledger an event.
            Destination::Ledger => (
                format!(r#"postgres = {{ url = {{ env = "LEDGER_URL" }}, sql = {BOOK:?} }}"#),
                8,
                1000,
            ),
        };
        let target = match destination {
            Destination::Ledger => target,
            _ => format!("{target}\nlate_answer = \"{LATE_ANSWER:?}\""),
        };
        let concurrency = concurrency + edition % 5;
        let sources = SOURCES.iter().filter(|(_, to)| to.contains(&destination));
        let sources: Vec<_> = sources.map(|(source, _)| source).collect();
        config += &format!(
            r#"[destinations.{}]
            sources = {sources:?}
            {target}
            timeout = "{TIMEOUT:?}"
            concurrency = {concurrency}
            retry = {{ attempts = {attempts}, initial = "100ms", max = "1s" }}
            "#,
            destination.name()
        );
    }
    config
}
