use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Parser;
use futures_util::future::join_all;
use hookonce_config::Config;
use hookonce_core::values::Name;
use hookonce_records::{REDIS, Redis};
use hookonce_service::monitor::Readiness;
use hookonce_service::process::Flags;
use hookonce_service::{monitor, process};
use hookonce_streams::{NATS, StoppedCopies, Stream, Streams};
use prometheus_client::registry::Registry;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use crate::janitor::Janitor;
use crate::lane::Lane;
use crate::metrics::Metrics;
use crate::route::{Route, Shared, heartbeat};
use crate::target::{Registered, Target};
use crate::{Handler, look_ahead, restore};

/// Runs the business logic for each stored webhook once
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    flags: Flags,
}

/// Serves every destination in the config, less those whose `handler` it was not given.
#[derive(Default)]
#[non_exhaustive]
#[must_use]
pub struct Worker {
    handlers: BTreeMap<String, Registered>,
}

impl Worker {
    /// A worker with no Rust handlers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves the destinations that say `handler = "<name>"`.
    pub fn handler(mut self, name: impl Into<String>, handler: impl Handler) -> Self {
        self.handlers.insert(name.into(), Registered::new(handler));
        self
    }

    /// Does all that the `hookonce-worker` binary does: reads its flags and config, logs, and
    /// works until SIGTERM or Ctrl-C.
    pub async fn main(self) -> ExitCode {
        let flags = Arguments::parse().flags;
        let run = async {
            let (config, stop) = flags.start()?;
            self.serve(&config, stop).await
        };
        process::exit(run.await)
    }

    /// For a program with flags, logs and signals of its own: works from the config file until
    /// `stop` is done, then drains.
    pub async fn run(
        self,
        config: impl AsRef<std::path::Path>,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let config = Config::load(config.as_ref())?;
        let token = CancellationToken::new();
        let relay = async {
            stop.await;
            token.cancel();
            std::future::pending().await
        };
        tokio::select! {
            served = self.serve(&config, token.clone()) => Ok(served?),
            never = relay => never,
        }
    }

    #[doc(hidden)]
    pub async fn serve(self, config: &Config, stop: CancellationToken) -> anyhow::Result<()> {
        let targets = self.targets(config)?;
        let mut registry = Registry::default();
        let shared = Shared {
            redis: Redis::new(&config.redis.url, config.redis.ca.as_ref())?,
            readiness: Readiness::new(&[NATS, REDIS]),
            metrics: Metrics::new(&mut registry),
            deliveries: TaskTracker::new(),
            suspect_slot: Arc::new(Semaphore::new(1)),
            stop,
            give_up: CancellationToken::new(),
        };
        let _give_up_on_return = shared.give_up.drop_guard_ref();
        let _monitor = monitor::serve(config.worker.monitor, &shared.readiness, registry).await?;
        let Some(connected) =
            shared.stop.run_until_cancelled(connect(config, targets, &shared)).await
        else {
            return Ok(());
        };
        let (streams, routes) = connected?;

        let janitor = Janitor {
            streams: &streams,
            redis: &shared.redis,
            config,
            purged: &shared.metrics.purged,
        };
        let housekeeping = join_all(routes.iter().map(|route| route.target.housekeeping(&streams)));
        tokio::select! {
            () = work(&routes, &shared, config.drain()) => Ok(()),
            never = heartbeat(&routes, &shared) => match never {},
            never = streams.reconcile(config, &shared.readiness) => match never {},
            (_, never) = async { tokio::join!(housekeeping, janitor.run()) } => match never {},
        }
    }

    /// Resolves the destinations' secrets, as a worker does at start.
    #[doc(hidden)]
    pub fn check(&self, config: &Config) -> anyhow::Result<()> {
        self.targets(config).map(drop)
    }

    fn targets(&self, config: &Config) -> anyhow::Result<Vec<(Name, Target)>> {
        for name in self.handlers.keys() {
            let names_it = |destination: &hookonce_config::Destination| matches!(destination.target(), Ok(hookonce_config::Target::Handler(wanted)) if wanted == name);
            ensure!(
                config.destinations.values().any(names_it),
                "no destination has `handler = {name:?}`; add one to the config"
            );
        }
        let mut targets = Vec::new();
        for name in config.destinations.keys() {
            match Target::new(config, name, &self.handlers)
                .with_context(|| format!("destinations.{name}"))?
            {
                Some(target) => targets.push((name.clone(), target)),
                None => {
                    warn!(destination = %name, "its handler is not in this program, so its events wait for a worker that has it")
                }
            }
        }
        Ok(targets)
    }
}

async fn connect(
    config: &Config,
    targets: Vec<(Name, Target)>,
    shared: &Shared,
) -> anyhow::Result<(Streams, Vec<Arc<Route>>)> {
    let streams = Streams::open(config, &shared.readiness).await?;
    let copies = StoppedCopies::new(&streams, &shared.metrics.changed_copies);
    let mut routes = Vec::new();
    for (name, target) in targets {
        let own_connection = streams.another(config, &shared.readiness).await?;
        routes.push(Route::new(config, &name, target, own_connection, &copies, shared));
    }
    Ok((streams, routes))
}

/// Pulls until told to stop, lets what is running finish, then gives up.
async fn work(routes: &[Arc<Route>], shared: &Shared, drain: Duration) {
    for route in routes {
        for stream in [Stream::Events, Stream::Retries] {
            shared.spawn(Lane::new(route, stream).run());
        }
        let route = route.clone();
        shared.spawn(async move {
            let restore = route.shared.stop.run_until_cancelled(restore::keep_whole(&route));
            tokio::join!(restore, look_ahead::run(&route));
        });
    }
    let review_redis = async {
        shared.readiness.wait_for(REDIS).await;
        for warning in shared.redis.warnings().await.unwrap_or_default() {
            warn!("{warning}");
        }
    };
    shared.stop.run_until_cancelled(review_redis).await;
    shared.stop.cancelled().await;
    shared.deliveries.close();
    match timeout(drain, shared.deliveries.wait()).await {
        Ok(()) => info!("drained"),
        Err(_) => warn!(
            abandoned = shared.deliveries.len(),
            "the drain ran out; these events will be delivered again"
        ),
    }
    let last_acks = join_all(routes.iter().map(|route| route.streams.client().flush()));
    _ = timeout(Duration::from_secs(1), last_acks).await;
}
