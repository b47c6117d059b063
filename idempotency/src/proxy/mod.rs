//! `hookonce proxy`: the layer's rules in front of any HTTP upstream.
//!
//! Internal to hookonce: nothing here is a stable API.

mod headers;
mod server;
mod upstream;
mod websocket;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use hookonce_config::{Config, KeyStore};
use hookonce_records::Redis;
use hookonce_records::keys::{Held, IdempotencyStore};
use hookonce_service::monitor;
use hookonce_service::monitor::Readiness;
use hookonce_service::process::listen;
use http::HeaderMap;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use self::upstream::Upstream;
use crate::{guard::Guard, key, metrics::Metrics};

pub struct Proxy {
    name: String,
    settings: hookonce_config::Proxy,
    guard: Arc<Guard>,
    upstream: Arc<Upstream>,
}

/// The store of `[proxies.{name}]`. It connects on first use.
pub fn keys(config: &Config, name: &str) -> anyhow::Result<IdempotencyStore> {
    match &config.proxy(name)?.1.store {
        KeyStore::Redis => Ok(IdempotencyStore::in_redis(
            &Redis::new(&config.redis.url, config.redis.ca.as_ref())?,
            &config.namespace,
            name,
        )),
        KeyStore::Postgres { url, ca } => {
            let setting = format!("proxies.{name}.store");
            IdempotencyStore::in_postgres(&setting, url, ca.as_ref(), &config.namespace, name)
        }
    }
}

/// The held keys of `[proxies.{name}]`: all of them, or those of the caller that sends these headers.
pub async fn held(config: &Config, name: &str, caller: &HeaderMap) -> anyhow::Result<Vec<Held>> {
    let scope = config.proxy(name)?.1.rules()?.scope;
    if let Some(header) = caller.keys().find(|header| !scope.contains(header)) {
        bail!("{header} is not in its `scope`; correct the header, or choose a proxy with --name");
    }
    let is_callers = |held: &Held| key::id(&held.key, caller, &scope).is_ok_and(|id| id == held.id);
    let mut held = keys(config, name)?.held().await?;
    held.retain(|held| caller.is_empty() || is_callers(held));
    Ok(held)
}

impl Proxy {
    /// Resolves the secrets of `[proxies.{name}]`, and connects to nothing.
    pub fn open(config: &Config, name: &str) -> anyhow::Result<Self> {
        let settings = config.proxy(name)?.1.clone();
        let rules = settings.rules()?;
        let upstream =
            Upstream::new(&settings, &rules).with_context(|| format!("proxies.{name}"))?;
        let guard = Guard::new(keys(config, name)?, rules, Metrics::default());
        Ok(Self { name: name.into(), settings, guard: guard.into(), upstream: upstream.into() })
    }

    /// Serves until `stop`, then drains. It listens at once, whether or not the store is there.
    pub async fn serve(self, stop: CancellationToken) -> anyhow::Result<()> {
        let Self { name, settings, guard, upstream } = self;
        let listener = listen(&format!("proxies.{name}"), settings.listen).await?;
        let readiness = Readiness::new(&[guard.keys.server()]);
        let monitor =
            monitor::serve(settings.monitor, &readiness, guard.metrics.registry(&name)).await?;
        guard.start_sweeping();

        let answering = guard.clone();
        let answer = move |request, client| {
            let upstream = upstream.clone();
            answering.clone().answer(request, move |request| upstream.forward(request, client))
        };
        tokio::select! {
            connections = server::accept(listener, answer, &stop) => {
                // So that a load balancer does not go on seeing it as ready.
                drop(monitor);
                guard.drain(connections.wait()).await;
            }
            never = watch(&guard.keys, &readiness) => match never {},
        }
        Ok(())
    }
}

async fn watch(keys: &IdempotencyStore, readiness: &Readiness) -> Infallible {
    let mut warned = Vec::new();
    loop {
        let checked = keys.check().await;
        readiness.report(keys.server(), &checked);
        for warning in checked.unwrap_or_default() {
            if !warned.contains(&warning) {
                warn!("{warning}");
                warned.push(warning);
            }
        }
        sleep(Duration::from_secs(1)).await;
    }
}
