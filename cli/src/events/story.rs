//! What happened to one event, for a person to read.

use hookonce_admin::{Delivery, Event};
use hookonce_core::text::printable;

use crate::output::{time, word};

pub fn tell(event: &Event) -> String {
    let identity = &event.identity;
    let body = event.body_bytes.map(|size| format!("{size} bytes; --body prints it"));
    let mut lines = facts([
        ("Event", Some(identity.id.to_string())),
        ("Provider id", identity.provider_id.clone()),
        ("Source", identity.source.clone()),
        ("Type", identity.event_type.clone()),
        ("Received", identity.received_at.map(time)),
        ("Query", event.query.clone()),
        ("Body", body.or(Some("no longer stored".into()))),
    ]);
    let headers = event.headers.iter().map(|(name, value)| format!("{name}: {value}"));
    lines.extend(facts(headers.map(|header| ("Header", Some(header)))));
    if event.deliveries.is_empty() {
        lines.push("\nNo destination wanted it.".into());
    }
    for (name, delivery) in &event.deliveries {
        let reason = delivery.reason.map(|reason| format!(" ({})", word(reason)));
        lines.push(format!("\n{name}: {}{}", word(delivery.state), reason.unwrap_or_default()));
        lines.extend(attempts(delivery).into_iter().map(|line| format!("  {line}")));
    }
    lines.join("\n")
}

fn attempts(delivery: &Delivery) -> Vec<String> {
    let result = delivery.result.as_ref();
    let mut lines = facts([
        ("Attempts", Some(delivery.attempts.to_string())),
        ("Since", delivery.changed_at.map(time)),
        ("Next try", delivery.next_attempt_at.map(time)),
        ("Status", result.and_then(|result| Some(result.status?.to_string()))),
        ("Output", result.and_then(|result| result.output.clone())),
        ("Error", delivery.error.clone().filter(|_| delivery.history.is_empty())),
    ]);
    lines.extend(facts(delivery.history.iter().map(|failure| {
        let (at, attempt, error) = (time(failure.at), failure.attempt, &failure.error);
        ("Failed", Some(format!("{at}  attempt {attempt}: {error}")))
    })));
    lines
}

fn facts(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<String> {
    let line =
        |(label, value): (_, Option<String>)| Some(format!("{label:13}{}", printable(&value?)));
    facts.into_iter().filter_map(line).collect()
}
