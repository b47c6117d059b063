//! One shared Redis connection that is made again after any trouble.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, anyhow};
use hookonce_core::secret::{Pem, Secret};
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, InfoDict, RedisResult, ScriptInvocation,
    TlsCertificates,
};
use secrecy::ExposeSecret;
use tokio::{sync::OnceCell, time::timeout};

/// The name under which Redis is reported to `Readiness`.
pub const REDIS: &str = "Redis";

/// For a whole call, connecting included.
const DEADLINE: Duration = Duration::from_secs(2);

type Link = Arc<OnceCell<MultiplexedConnection>>;

/// A call that fails may still have run, so every script must be safe to repeat.
#[derive(Clone)]
pub struct Redis {
    client: Arc<Client>,
    link: Arc<Mutex<Link>>,
}

impl Redis {
    /// Connects on first use.
    pub fn new(url: &Secret, ca: Option<&Pem>) -> anyhow::Result<Self> {
        let url = url.resolve("redis.url")?;
        let url = url.expose_secret().trim();
        let client = match Pem::certificates(ca, "redis.ca")? {
            None => {
                Client::open(url).context("write redis.url like redis://:password@host:6379")?
            }
            root_cert => {
                Client::build_with_tls(url, TlsCertificates { client_tls: None, root_cert })
                    .context("redis.ca needs a PEM file, and a redis.url like rediss://host:6379")?
            }
        };
        Ok(Self { client: Arc::new(client), link: Arc::default() })
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> anyhow::Result<T> {
        self.call(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    pub async fn invoke<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> anyhow::Result<T> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    /// Whether nobody else has asked under this key for `millis`. It works on a full Redis too.
    pub(crate) async fn take_turn(&self, key: &str, millis: u64) -> anyhow::Result<bool> {
        let script = "#!lua flags=allow-oom
            return redis.call('SET', KEYS[1], '', 'NX', 'PX', ARGV[1]) and 1 or 0";
        self.invoke(redis::Script::new(script).key(key).arg(millis)).await
    }

    /// Server settings under which records can be lost, each with its cure.
    pub async fn warnings(&self) -> anyhow::Result<Vec<&'static str>> {
        let info: InfoDict = self.query(&redis::cmd("INFO")).await?;
        let field = |name| info.get::<String>(name).unwrap_or_default();
        let major =
            field("redis_version").split('.').next().and_then(|major| major.parse::<u32>().ok());
        let findings = [
            (major < Some(7), "Redis is older than 7; upgrade it"),
            (field("role") != "master", "Redis is a replica; point redis.url at the primary"),
            (field("cluster_enabled") == "1", "Redis Cluster is not supported; use one primary"),
            (
                field("maxmemory_policy") != "noeviction",
                "Redis may evict records, and events would run twice; set `maxmemory-policy noeviction`",
            ),
            (
                field("aof_enabled") != "1",
                "Redis forgets records when it restarts, and events would run twice; set `appendonly yes`",
            ),
        ];
        Ok(findings.into_iter().filter_map(|(found, warning)| found.then_some(warning)).collect())
    }

    async fn call<T, F>(&self, call: impl FnOnce(MultiplexedConnection) -> F) -> anyhow::Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let link = self.link().clone();
        let called = async { call(link.get_or_try_init(|| self.connect()).await?.clone()).await };
        let error = match timeout(DEADLINE, called).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => anyhow!("{error}"),
            Err(_) => anyhow!("no answer in 2 s"),
        };
        // After a failover the old server goes silent or answers READONLY, and only a new
        // connection looks the name up again.
        let mut current = self.link();
        if Arc::ptr_eq(&current, &link) {
            *current = Link::default();
        }
        Err(error.context(format!("Redis at {}", self.client.get_connection_info().addr())))
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        self.client.get_multiplexed_async_connection_with_config(&config).await
    }

    fn link(&self) -> MutexGuard<'_, Link> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
