//! `hookonce erase`

use hookonce_service::process::Flags;

use crate::commands::admin::connect;
use crate::output::Output;

#[derive(clap::Args)]
pub struct Erase {
    /// The event, by our id or the provider's
    id: String,
    #[command(flatten)]
    output: Output,
}

impl Erase {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let admin = connect(flags).await?;
        let id = admin.resolve_beyond_doubt(&self.id).await?;
        self.output.print(&admin.erase(id).await?, |erased| {
            format!("Erased {id}. Copies removed: {}.", erased.copies)
        })
    }
}
