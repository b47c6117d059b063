//! Reading a body within its limits of size, time and memory.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::time::timeout;

use super::memory::{MEDIUM, Memory, MemoryPermit};
use crate::refusal::Refusal;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_UPLOAD: Duration = Duration::from_secs(60);
/// Room for any body. Growing a large one by steps would leave the allocator a trail of smaller
/// blocks, while one of this size costs only the pages that are written.
const LARGE_BLOCK: usize = 32 << 20;

/// The claim lasts as long as the bytes do, which the NATS client may keep after we have answered.
struct Claimed {
    bytes: Vec<u8>,
    claim: MemoryPermit,
}

impl AsRef<[u8]> for Claimed {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read_body(body: Body, limit: u64, memory: &Memory) -> Result<Bytes, Refusal> {
    timeout(LONGEST_UPLOAD, read(body, limit, memory)).await.map_err(|_| Refusal::TooSlow)?
}

async fn read(mut body: Body, limit: u64, memory: &Memory) -> Result<Bytes, Refusal> {
    let declared = body.size_hint().exact();
    let most = declared.unwrap_or(limit);
    if most > limit {
        return Err(Refusal::TooLarge(limit));
    }
    let mut read =
        Claimed { bytes: Vec::new(), claim: MemoryPermit::new(declared.unwrap_or(0) as usize) };
    while let Some(frame) =
        timeout(LONGEST_PAUSE, body.frame()).await.map_err(|_| Refusal::TooSlow)?
    {
        let Ok(data) = frame.map_err(|_| Refusal::BrokenBody)?.into_data() else { continue };
        let length = read.bytes.len() + data.len();
        if length as u64 > most {
            return Err(Refusal::TooLarge(limit));
        }
        let room = length.next_power_of_two().min(most as usize);
        read.claim.grow_to(room, memory).await?;
        let capacity = if room > MEDIUM { room.max(LARGE_BLOCK) } else { room };
        read.bytes.reserve_exact(capacity - read.bytes.len());
        read.bytes.extend_from_slice(&data);
    }
    Ok(Bytes::from_owner(read))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream::{self, StreamExt};
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Sends a byte after each pause.
    fn trickle(pause: Duration, bytes: usize) -> Body {
        Body::from_stream(stream::iter(0..bytes).then(move |_| async move {
            sleep(pause).await;
            Ok::<_, Infallible>("x")
        }))
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_or_trickles_is_cut_off() {
        for (pause, cut_after) in [(11, LONGEST_PAUSE), (9, LONGEST_UPLOAD)] {
            let (started, body) = (Instant::now(), trickle(Duration::from_secs(pause), 100));
            assert!(matches!(
                read_body(body, 100, &Memory::default()).await,
                Err(Refusal::TooSlow)
            ));
            assert_eq!(started.elapsed(), cut_after);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_of_no_declared_length_is_held_to_the_limit() {
        let read =
            async |bytes| read_body(trickle(Duration::ZERO, bytes), 5, &Memory::default()).await;
        assert_eq!(read(5).await.unwrap(), "xxxxx");
        assert!(matches!(read(6).await, Err(Refusal::TooLarge(5))));
    }
}
