//! The admin server of `hookonce dev`, with a token that lasts for one run.

use std::net::SocketAddr;

use hookonce_config::Config;
use hookonce_core::id::Token;
use hookonce_service::process::listen;
use hookonce_service::reload::{Origin, Process, Reloader};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::commands::send::reachable;

pub struct Dashboard {
    /// The token is in the fragment, which a browser does not send and a proxy cannot log.
    pub link: String,
    token: String,
    listener: TcpListener,
}

impl Dashboard {
    /// On `admin.listen`, or on any free port if that one is taken.
    pub async fn bind(config: &Config) -> anyhow::Result<Self> {
        let token = format!("{}{}", Token::random(), Token::random());
        let listener = match listen("admin", config.admin.listen).await {
            Err(_) => listen("admin", SocketAddr::new(config.admin.listen.ip(), 0)).await?,
            Ok(listener) => listener,
        };
        let link = format!("http://{}/#token={token}", reachable(listener.local_addr()?));
        Ok(Self { link, token, listener })
    }

    pub async fn serve(self, origin: Origin, stop: CancellationToken) -> anyhow::Result<()> {
        let reloader = Reloader::start(origin, Process::Admin)?;
        hookonce_admin::serve(reloader, Some(self.token), self.listener, stop).await
    }
}
