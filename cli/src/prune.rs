//! `hookonce prune`

use anyhow::ensure;
use hookonce_admin::Orphan;
use hookonce_service::process::Flags;

use crate::{admin::connect, output::Output};

#[derive(clap::Args)]
pub struct Prune {
    /// The orphaned destination [default: all of them]
    destination: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Prune {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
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
            "work is still owed; put the destination back in the config until it has no backlog and no dead letters"
        );
        Ok(())
    }
}

fn describe(Orphan { name, owed, pruned }: &Orphan) -> String {
    if *pruned { format!("{name}: pruned") } else { format!("{name}: kept, with {owed} owed") }
}
