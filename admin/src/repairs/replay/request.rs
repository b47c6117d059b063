//! What a person asks of a replay.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::Moment;

/// Choose the events with `ids`, with `dead`, or with `since` and `until`.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    pub destination: String,
    #[schema(max_items = 1000)]
    pub ids: Option<Vec<String>>,
    /// Every dead letter, or with `since` or `until` those of that time.
    #[serde(default)]
    pub dead: bool,
    /// Received at or after: an RFC 3339 time, or a length of time ago such as `4h`.
    #[schema(value_type = Option<String>)]
    pub since: Option<Moment>,
    /// Received before.
    #[schema(value_type = Option<String>)]
    pub until: Option<Moment>,
    pub source: Option<String>,
    /// `*` stands for any text.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// Also runs `COMPLETED` and `EXPIRED` deliveries, and gives each event a new `Idempotency-Key`.
    #[serde(default)]
    pub force: bool,
    /// Names a forced replay. Repeated under the same label, it leaves out what it has already run.
    pub label: Option<String>,
    /// With `force` and one id: runs this one of the event's `copies` in place of the first.
    #[schema(minimum = 1)]
    pub copy: Option<u32>,
    /// Also takes dead letters whose outcome is `unknown`, which may have run already.
    #[serde(default)]
    pub include_unknown: bool,
    /// Changes nothing.
    #[serde(default)]
    pub dry_run: bool,
}
