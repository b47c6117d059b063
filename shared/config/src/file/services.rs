//! `[ingest]`, `[worker]` and `[admin]`.

use std::net::{Ipv4Addr, SocketAddr};

use hookonce_core::secret::Secret;
use hookonce_core::values::Period;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ingest {
    pub listen: SocketAddr,
    pub monitor: Option<SocketAddr>,
}

impl Default for Ingest {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::UNSPECIFIED, 8080).into(), monitor: None }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worker {
    pub lease: Period,
    pub drain: Option<Period>,
    pub monitor: Option<SocketAddr>,
}

impl Default for Worker {
    fn default() -> Self {
        Self { lease: Period::secs(30), drain: None, monitor: None }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    pub listen: SocketAddr,
    pub token: Option<Secret>,
    pub read_token: Option<Secret>,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 8081).into(), token: None, read_token: None }
    }
}
