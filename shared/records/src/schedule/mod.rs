//! The schedule of a destination that has `order` or `tenant`. `schedule.lua` describes it.

mod entry;
mod filing;
mod taking;
mod view;

use serde::{Serialize, de::DeserializeOwned};

use crate::Records;
use crate::deliveries::records::{ABSENT, DUE};
use crate::redis::Script;

pub use entry::{EntryName, Filed, Keys};
pub use filing::{Cursor, Cursors, Filing};
pub use taking::{Done, Ending, Take, Taken, Took, Waiting};
pub use view::{BlockedKey, BusyTenant, Place, View};

static SCRIPT: Script =
    Script::new(concat!(include_str!("buffer.lua"), include_str!("schedule.lua")));

/// A tenant's limits.
#[derive(Clone, Copy, Default, Serialize)]
pub struct TenantLimits {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_us: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
}

impl Records {
    async fn schedule<T: DeserializeOwned>(
        &self,
        step: &str,
        request: &impl Serialize,
    ) -> anyhow::Result<T> {
        let mut script = SCRIPT.on(["schedule", DUE, ABSENT].map(|name| self.named_key(name)));
        script.arg(step).arg(serde_json::to_string(request)?);
        Ok(serde_json::from_str(&self.redis.invoke::<String>(&script).await?)?)
    }
}
