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
    Ok(ports.apply(load_or_demo(flags)?))
}

/// As [`load`], for a command that reloads.
pub fn origin(flags: &Flags, reload: &ReloadFlags) -> Origin {
    let own = flags.clone();
    Origin { load: Arc::new(move || load(&own)), ..reload.origin(flags) }
}

pub fn load_or_demo(flags: &Flags) -> anyhow::Result<Config> {
    if is_demo(flags) {
        Config::with_environment(include_str!("dev/demo.toml"))
    } else {
        flags.load_config()
    }
}

pub fn is_demo(flags: &Flags) -> bool {
    flags.config.is_none() && !flags.config_path().exists()
}
