//! `hookonce init`

use std::{fs::File, io::Write};

use anyhow::Context;
use hookonce_core::process::Flags;

#[derive(clap::Args)]
pub struct Init {}

impl Init {
    pub fn run(self, flags: &Flags) -> anyhow::Result<()> {
        let path = flags.config_path();
        let mut file = File::create_new(&path).with_context(|| {
            format!(
                "cannot make {}; move it away, or name another file with --config",
                path.display()
            )
        })?;
        file.write_all(include_bytes!("init.toml"))?;
        println!(
            "Wrote {}. Set STRIPE_SECRET and your app's `url`, then run `hookonce dev`.",
            path.display()
        );
        Ok(())
    }
}
