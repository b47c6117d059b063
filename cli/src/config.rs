//! The config that a command works with.

use std::sync::Arc;

use hookonce_config::Config;
use hookonce_service::process::{Flags, ReloadFlags};
use hookonce_service::reload::Origin;

use crate::dev::folder::Folder;

/// While `hookonce dev` runs from it, it names that one's servers.
pub fn load(flags: &Flags) -> anyhow::Result<Config> {
    let Some(ports) = Folder::beside(flags).running() else { return flags.load_config() };
    eprintln!("Using the servers of `hookonce dev`.");
    ports.config(flags)
}

/// As [`load`], for a command that reloads.
pub fn origin(flags: &Flags, reload: &ReloadFlags) -> Origin {
    let own = flags.clone();
    Origin { load: Arc::new(move || load(&own)), ..reload.origin(flags) }
}
