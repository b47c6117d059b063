//! The admin server of `hookonce dev`, with a token that lasts for one run.

use std::net::SocketAddr;

use hookonce_admin::Tokens;
use hookonce_config::Config;
use hookonce_core::id::Token;
use hookonce_service::process::listen;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::send::reachable;

pub struct Dashboard {
    /// The token is in the fragment, which a browser does not send and a proxy cannot log.
    pub link: String,
    tokens: Tokens,
    listener: TcpListener,
}

impl Dashboard {
    /// On `admin.listen`, or on any free port if that one is taken.
    pub async fn bind(config: &Config) -> anyhow::Result<Self> {
        let token = format!("{}{}", Token::random(), Token::random());
        let tokens = Tokens::new(&config.admin, Some(&token))?;
        let listener = match listen("admin", config.admin.listen).await {
            Err(_) => listen("admin", SocketAddr::new(config.admin.listen.ip(), 0)).await?,
            Ok(listener) => listener,
        };
        let link = format!("http://{}/#token={token}", reachable(listener.local_addr()?));
        Ok(Self { link, tokens, listener })
    }

    pub async fn serve(self, config: &Config, stop: CancellationToken) -> anyhow::Result<()> {
        hookonce_admin::serve(config, self.tokens, self.listener, stop).await
    }
}
