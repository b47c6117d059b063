//! Keeps the config's proxies running, and starts, changes and stops them on a reload.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{bail, ensure};
use hookonce_config::Config;
use hookonce_service::reload::{ReloadFailed, Reloader};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::endpoint::{self, ProxyPlan};

struct Supervisor<'a> {
    only: Option<&'a str>,
    running: BTreeMap<String, Running>,
    tasks: TaskTracker,
    reload_failed: ReloadFailed,
    stop: CancellationToken,
}

/// Drains when dropped.
struct Running {
    plan: watch::Sender<ProxyPlan>,
    listen: SocketAddr,
    _stop: DropGuard,
}

/// All of the config's proxies, or `only` one.
pub fn names<'a>(config: &'a Config, only: Option<&str>) -> anyhow::Result<Vec<&'a str>> {
    ensure!(
        !config.proxies.is_empty(),
        "the config has no proxy; add a [proxies.api] table with `listen`, `upstream` and `scope`"
    );
    Ok(match only {
        Some(name) => vec![config.proxy(name)?.0],
        None => config.proxies.keys().map(|name| &**name).collect(),
    })
}

/// Resolves the secrets of `[proxies.{name}]`, as a proxy does at start.
pub fn check(config: &Config, name: &str) -> anyhow::Result<()> {
    ProxyPlan::compile(config, name, None).map(drop)
}

/// Serves until `stop`, then drains.
pub async fn serve(
    mut reloader: Reloader,
    only: Option<&str>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let mut supervisor = Supervisor {
        only,
        running: BTreeMap::new(),
        tasks: TaskTracker::new(),
        reload_failed: reloader.failed(),
        stop: stop.clone(),
    };
    supervisor.apply(&reloader.config()).await?;
    while let Some(config) = stop.run_until_cancelled(reloader.next()).await {
        let applied = supervisor.apply(&config).await;
        reloader.finish(config, applied);
    }
    supervisor.tasks.close();
    supervisor.tasks.wait().await;
    Ok(())
}

impl Supervisor<'_> {
    /// Changes nothing unless every proxy compiles and has its ports.
    async fn apply(&mut self, config: &Config) -> anyhow::Result<()> {
        let (mut changed, mut added) = (BTreeMap::new(), Vec::new());
        for name in names(config, self.only)? {
            if let Some(running) = self.running.get(name) {
                changed
                    .insert(name, ProxyPlan::compile(config, name, Some(&running.plan.borrow()))?);
                continue;
            }
            let listen = config.proxy(name)?.1.listen;
            if let Some((holder, _)) =
                self.running.iter().find(|(_, it)| it.listen == listen && listen.port() > 0)
            {
                bail!(
                    "proxies.{holder} still listens on {listen}; restart this process to give that port to proxies.{name}"
                );
            }
            let (plan, plans) = watch::channel(ProxyPlan::compile(config, name, None)?);
            let stop = self.stop.child_token();
            let serving =
                endpoint::bind(config, name, plans, &self.reload_failed, stop.clone()).await?;
            added.push((name, Running { plan, listen, _stop: stop.drop_guard() }, serving));
        }
        self.running.retain(|name, _| changed.contains_key(&**name));
        for (name, plan) in changed {
            self.running[name].plan.send_replace(plan);
        }
        for (name, running, serving) in added {
            self.tasks.spawn(serving);
            self.running.insert(name.into(), running);
        }
        Ok(())
    }
}
