//! Either store, on a real server.

use hookonce_config::Config;
use hookonce_records::idempotency::IdempotencyStore;
use hookonce_tests::*;

pub enum Store {
    Redis(Redis),
    Postgres(Postgres),
}

impl Store {
    pub async fn redis() -> Self {
        Self::Redis(Redis::start().await)
    }

    pub async fn postgres() -> Self {
        Self::Postgres(Postgres::start().await)
    }

    pub fn port(&self) -> u16 {
        match self {
            Self::Redis(redis) => redis.port,
            Self::Postgres(postgres) => postgres.port,
        }
    }

    pub fn url(&self) -> String {
        match self {
            Self::Redis(redis) => redis.url(),
            Self::Postgres(postgres) => postgres.url(),
        }
    }

    /// The start of a config that ends in `[proxies.api]`, and reaches this store by `port`.
    pub fn config(&self, port: u16) -> String {
        let url = self.url().replace(&self.port().to_string(), &port.to_string());
        let table = "[proxies.api]\nlisten = '127.0.0.1:0'";
        match self {
            Self::Redis(_) => format!("redis.url = {url:?}\n{table}"),
            Self::Postgres(_) => format!("{table}\nstore.postgres = {url:?}"),
        }
    }

    pub fn keys(&self) -> IdempotencyStore {
        let config = format!("{}\nupstream = 'http://app'\nscope = []", self.config(self.port()));
        hookonce_idempotency::proxy::keys(&Config::parse(&config).unwrap(), "api").unwrap()
    }

    /// As a layer takes it.
    pub fn open(&self, name: &str) -> hookonce_idempotency::Store {
        let open = match self {
            Self::Redis(_) => hookonce_idempotency::Store::redis,
            Self::Postgres(_) => hookonce_idempotency::Store::postgres,
        };
        open(&self.url(), name).unwrap()
    }

    pub fn crash(&mut self) {
        match self {
            Self::Redis(redis) => redis.process.kill(),
            Self::Postgres(postgres) => postgres.crash(),
        }
    }

    pub async fn restart(&mut self) {
        match self {
            Self::Redis(redis) => redis.restart().await,
            Self::Postgres(postgres) => postgres.restart().await,
        }
    }

    pub async fn wipe(&self) {
        self.change("redis.call('FLUSHALL')", "DROP TABLE hookonce_idempotency").await;
    }

    /// As if a later release had written every record.
    pub async fn upgrade_records(&self) {
        let lua =
            "for _, key in ipairs(redis.call('KEYS', '*')) do redis.pcall('HSET', key, 'v', 2) end";
        self.change(lua, "UPDATE hookonce_idempotency SET version = 2").await;
    }

    async fn change(&self, lua: &str, sql: &str) {
        match self {
            Self::Redis(redis) => redis.command(&["EVAL", lua, "0"]).await,
            Self::Postgres(postgres) => postgres.client().await.batch_execute(sql).await.unwrap(),
        }
    }

    /// Redis's keys, or PostgreSQL's rows.
    pub async fn size(&self) -> usize {
        match self {
            Self::Redis(redis) => redis.command(&["DBSIZE"]).await,
            Self::Postgres(postgres) => {
                let client = postgres.client().await;
                client.query("SELECT FROM hookonce_idempotency", &[]).await.map_or(0, |r| r.len())
            }
        }
    }
}
