//! How much a stream holds.

use std::ops::Range;

use jiff::Timestamp;

use crate::{Stream, Streams};

pub struct Usage {
    pub messages: u64,
    pub bytes: u64,
    /// Negative for no limit.
    pub max_bytes: i64,
    /// Those that may still hold a message.
    pub sequences: Range<u64>,
    /// When the first message was stored.
    pub oldest: Option<Timestamp>,
}

impl Streams {
    pub async fn usage(&self, stream: Stream) -> anyhow::Result<Usage> {
        let stream = self.get(stream).await?;
        let (state, config) = (&stream.cached_info().state, &stream.cached_info().config);
        let oldest = Timestamp::from_nanosecond(state.first_timestamp.unix_timestamp_nanos());
        Ok(Usage {
            messages: state.messages,
            bytes: state.bytes,
            max_bytes: config.max_bytes,
            sequences: state.first_sequence.max(1)..state.last_sequence + 1,
            oldest: (state.messages > 0).then_some(oldest).transpose()?,
        })
    }
}
