//! The flags that pick events, for `events` and `replay`.

use hookonce_admin::Moment;

#[derive(clap::Args)]
pub struct Filter {
    /// Only events from this source
    #[arg(long)]
    pub source: Option<String>,
    /// Only events of this type; * stands for any text, and ? for one character
    #[arg(long = "type", value_name = "TYPE")]
    pub event_type: Option<String>,
    /// Received at or after this, like 2026-03-01T14:30:00Z, or 4h for that long ago
    #[arg(long, value_name = "TIME")]
    pub since: Option<Moment>,
    /// Received before this
    #[arg(long, value_name = "TIME")]
    pub until: Option<Moment>,
}
