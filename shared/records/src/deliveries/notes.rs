//! Records that are written from what the streams say, and only where Redis has none.

use hookonce_core::arrival::{Arrival, Digest};
use hookonce_core::id::{Occurrence, Token};
use hookonce_core::reason::Reason;

use crate::deliveries::mark::Mark;
use crate::deliveries::script::{Guard, ScriptRequest, millis};
use crate::{Noted, Records, State};

/// What a dead letter says of its record.
pub struct Death<'a> {
    pub occurrence: Occurrence,
    pub sequence: u64,
    pub digest: Option<&'a Digest>,
    pub verdict: &'a Token,
    pub generation: Option<&'a Token>,
    pub reason: Reason,
    pub attempts: u32,
    pub error: Option<&'a str>,
}

impl Records {
    /// Notes that each copy came before any that is not noted yet. In a Redis that has lost its
    /// data that may be untrue, so it notes nothing, and the restore does that instead.
    pub async fn note_firsts(&self, copies: &[Arrival]) -> anyhow::Result<()> {
        self.note(copies, State::Pending, Guard::Whole).await
    }

    /// For the pages of a scan that began at `before`. Each counts on the earlier ones, so it notes
    /// nothing once Redis has lost them, even if a restore has ended since.
    pub async fn note_page(&self, before: Noted, copies: &[Arrival]) -> anyhow::Result<()> {
        self.note(copies, State::Pending, Guard::WholeSince(before.whole)).await
    }

    /// Notes that workers have had the copies, so that they stop later ones. Like
    /// [`Self::restore_dead`], it writes only during the `turn`.
    pub async fn restore_finished(&self, copies: &[Arrival], turn: &Token) -> anyhow::Result<()> {
        self.note(copies, State::Completed, Guard::Restorer(turn.as_str())).await
    }

    pub async fn restore_dead(&self, deaths: &[Death<'_>], turn: &Token) -> anyhow::Result<()> {
        let requests = deaths.iter().map(|death| {
            let request = ScriptRequest {
                step: "note",
                state: Some(State::Dead),
                token: death.verdict.as_str(),
                seq: Some(death.sequence),
                digest: death.digest,
                generation: death.generation,
                reason: Some(death.reason),
                attempts: Some(death.attempts),
                error: death.error,
                only_if: Some(Guard::Restorer(turn.as_str())),
                ..ScriptRequest::default()
            };
            (death.occurrence, request)
        });
        self.run_all(&Vec::from_iter(requests)).await.map(drop)
    }

    async fn note(&self, copies: &[Arrival], state: State, guard: Guard<'_>) -> anyhow::Result<()> {
        let (token, only_if) = (Token::random(), Some(guard));
        let placed = self.place_each(copies, only_if).await?;
        let requests = copies.iter().zip(placed).filter_map(|(copy, placed)| {
            let request = ScriptRequest {
                step: "note",
                state: Some(state),
                token: token.as_str(),
                seq: Some(copy.sequence),
                digest: copy.digest.as_ref(),
                copy: Some(copy.into()),
                keep_ms: Some(millis(copy.keep)),
                only_if,
                mark: (state == State::Completed).then(|| Mark::restored(copy, &token)).flatten(),
                ..ScriptRequest::default()
            };
            Some((placed.filter(|placed| placed.first == copy.sequence)?.occurrence, request))
        });
        self.run_all(&Vec::from_iter(requests)).await.map(drop)
    }
}
