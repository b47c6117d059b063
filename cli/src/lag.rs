//! `hookonce lag`

use bytesize::ByteSize;
use hookonce_admin::Admin;
use hookonce_core::process::Flags;

use crate::dev;
use crate::output::{Output, table};

#[derive(clap::Args)]
pub struct Lag {
    #[command(flatten)]
    output: Output,
}

impl Lag {
    pub async fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let lag = Admin::connect(&dev::config(flags)?).await?.lag().await?;
        self.output.print(&lag, |lag| {
            let rows = lag.destinations.iter().map(|lag| {
                let note = if lag.orphaned { "orphaned; see `hookonce prune`" } else { "" };
                [
                    lag.name.clone(),
                    lag.queued.to_string(),
                    lag.retrying.to_string(),
                    lag.dead.to_string(),
                    note.into(),
                ]
            });
            let table = table(["DESTINATION", "QUEUED", "RETRYING", "DEAD", ""], rows);
            let (used, room) =
                (ByteSize(lag.stream.bytes), ByteSize(lag.stream.max_bytes.unsigned_abs()));
            format!("{table}\n\nEvents stored: {}, in {used} of {room}", lag.stream.messages)
        })
    }
}
