//! The config that stands in when a folder has none.

use hookonce_config::Config;
use hookonce_service::process::Flags;

pub fn load_or_demo(flags: &Flags) -> anyhow::Result<Config> {
    if is_demo(flags) {
        Config::with_environment(include_str!("demo.toml"))
    } else {
        flags.load_config()
    }
}

pub fn is_demo(flags: &Flags) -> bool {
    flags.config.is_none() && !flags.config_path().exists()
}
