//! `hookonce prune`

use anyhow::ensure;
use hookonce_admin::{Orphan, RetentionChange};
use hookonce_core::values::Period;
use hookonce_service::process::Flags;

use crate::commands::admin::connect;
use crate::output::{Output, duration};

#[derive(clap::Args)]
pub struct Prune {
    /// The orphaned destination [default: all of them]
    destination: Option<String>,
    /// Instead, set how long the namespace keeps finished events, as in 3d [default: nats.retention]
    #[arg(long, value_name = "TIME", conflicts_with = "destination")]
    retention: Option<Option<Period>>,
    /// Make that change, instead of only saying what would go
    #[arg(long, requires = "retention")]
    yes: bool,
    #[command(flatten)]
    output: Output,
}

impl Prune {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        if let Some(retention) = self.retention {
            let change = connect(flags)
                .await?
                .change_retention(retention.as_deref().copied(), self.yes)
                .await?;
            return self.output.print(&change, describe_retention);
        }
        let orphans = connect(flags).await?.prune(self.destination.as_deref()).await?;
        if let Some(name) = &self.destination {
            ensure!(
                !orphans.is_empty(),
                "`{name}` is not an orphaned destination; `hookonce lag` shows which are"
            );
        }
        self.output.print(&serde_json::json!({ "items": orphans, "next": null }), |_| {
            match &orphans[..] {
                [] => "No destination is orphaned.".into(),
                orphans => orphans.iter().map(describe).collect::<Vec<_>>().join("\n"),
            }
        })?;
        ensure!(
            orphans.iter().all(|orphan| orphan.pruned),
            "work is still unfinished; put the destination back in the config until it has no backlog and no dead letters"
        );
        Ok(())
    }
}

fn describe(Orphan { name, owed, pruned }: &Orphan) -> String {
    if *pruned {
        format!("{name}: pruned")
    } else {
        format!("{name}: kept, with {owed} unfinished")
    }
}

fn describe_retention(change: &RetentionChange) -> String {
    let (from, to) = (duration(change.from_seconds), duration(change.to_seconds));
    if change.from_seconds == change.to_seconds && change.to_seconds > 0 {
        return format!("The retention is {to} already.");
    }
    let (verb, will) = if change.applied { ("Changed", "will") } else { ("Would change", "would") };
    let mut lines = vec![
        format!("{verb} the retention from {from} to {to}."),
        format!(
            "Events older than that: {}. Workers {will} purge the finished ones for good.",
            change.older_events
        ),
    ];
    if change.is_below_config {
        lines.push("Lower nats.retention in every config too, or the next start or reload raises it again.".into());
    }
    if !change.applied {
        lines.push("Nothing was changed. Add --yes to go ahead.".into());
    }
    lines.join("\n")
}
