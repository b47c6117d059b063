//! `hookonce events`

mod story;

use std::io::{IsTerminal, stdout};

use hookonce_admin::{EventQuery, Page, Summary};
use hookonce_core::text::printable;
use hookonce_service::process::Flags;

use crate::commands::admin::connect;
use crate::filter::Filter;
use crate::output::{Output, more, or_dash, table, time, word, write};

#[derive(clap::Args)]
pub struct Events {
    /// Show one event, by our id or the provider's [default: list the newest]
    #[arg(conflicts_with_all = ["Filter", "provider_id", "cursor", "limit"])]
    id: Option<String>,
    /// Print only the event's body; exact in a pipe or a file, escaped on a terminal
    #[arg(long, requires = "id", conflicts_with = "json")]
    body: bool,
    /// Print the body of this one of the event's copies [default: 1, the one that runs]
    #[arg(long, value_name = "N", requires = "body", value_parser = clap::value_parser!(u32).range(1..))]
    copy: Option<u32>,
    #[command(flatten)]
    filter: Filter,
    /// Only events with this id from their provider
    #[arg(long, value_name = "ID")]
    provider_id: Option<String>,
    /// Go on where an earlier list ended
    #[arg(long)]
    cursor: Option<String>,
    /// How many to list [default: 50]
    #[arg(long)]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
}

impl Events {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let admin = connect(flags).await?;
        let Some(id) = &self.id else {
            let Self { filter, provider_id, cursor, limit, .. } = self;
            let Filter { source, event_type, since, until } = filter;
            let query = EventQuery { source, event_type, provider_id, since, until, cursor, limit };
            return self.output.print(&admin.events(&query).await?, list);
        };
        let id = admin.resolve(id).await?;
        if !self.body {
            return self.output.print(&admin.event(id).await?, story::tell);
        }
        let body = admin.body(id, self.copy).await?;
        if !stdout().is_terminal() {
            return write(&body);
        }
        let lines = String::from_utf8_lossy(&body);
        write(lines.lines().map(|line| printable(line) + "\n").collect::<String>().as_bytes())
    }
}

fn list(page: &Page<Summary>) -> String {
    if page.items.is_empty() {
        return format!("No event matches.{}", more(&page.next));
    }
    let rows = page.items.iter().map(|Summary { identity, states }| {
        let states = states.as_ref().map(|states| {
            let each = states.iter().map(|(name, state)| format!("{name}={}", word(state)));
            each.collect::<Vec<_>>().join(" ")
        });
        [
            or_dash(identity.received_at.map(time)),
            or_dash(identity.source.as_ref()),
            or_dash(identity.event_type.as_ref()),
            identity.name(),
            states.unwrap_or_else(|| "unknown: Redis is unreachable".into()),
        ]
    });
    table(["RECEIVED", "SOURCE", "TYPE", "ID", "DELIVERIES"], rows) + &more(&page.next)
}
