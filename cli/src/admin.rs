//! `hookonce admin`, and the connection that the other admin commands use.

use hookonce_admin::{Admin, Tokens};
use hookonce_service::process::{Flags, listen, stop_signal};

use crate::config;

pub async fn serve(flags: &Flags) -> anyhow::Result<()> {
    let (config, stop) = (config::load(flags)?, stop_signal()?);
    let tokens = Tokens::new(&config.admin, None)?;
    let listener = listen("admin", config.admin.listen).await?;
    hookonce_admin::serve(&config, tokens, listener, stop).await
}

pub async fn connect(flags: &Flags) -> anyhow::Result<Admin> {
    Admin::connect(&config::load(flags)?).await
}
