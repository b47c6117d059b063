//! The config that a command works with.

use hookonce_config::Config;
use hookonce_service::process::Flags;

use crate::dev::folder::Folder;

/// While `hookonce dev` runs from it, it names that one's servers.
pub fn load(flags: &Flags) -> anyhow::Result<Config> {
    let Some(ports) = Folder::beside(flags).running() else { return flags.load_config() };
    eprintln!("Using the servers of `hookonce dev`.");
    Ok(ports.apply(load_or_demo(flags)?))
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
