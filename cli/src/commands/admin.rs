//! `hookonce admin`, and the connection that the other admin commands use.

use hookonce_admin::Admin;
use hookonce_service::process::{Flags, ReloadFlags, listen, stop_signal};
use hookonce_service::reload::{Process, Reloader};

use crate::config;

pub async fn serve(flags: &Flags, reload: &ReloadFlags) -> anyhow::Result<()> {
    let reloader = Reloader::start(config::origin(flags, reload), Process::Admin)?;
    let listener = listen("admin", reloader.config().admin.listen).await?;
    hookonce_admin::serve(reloader, None, listener, stop_signal()?).await
}

pub async fn connect(flags: &Flags) -> anyhow::Result<Admin> {
    Admin::connect(&config::load(flags)?).await
}
