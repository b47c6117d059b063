//! Whether to replay one delivery. No I/O.

use hookonce_core::{id::Token, reason::Reason};
use serde::Serialize;
use utoipa::ToSchema;

use crate::DeliveryState::{self, *};

/// Why an event was not replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Owed,
    Completed,
    Expired,
    Discarded,
    Unknown,
    AlreadyReplayed,
    NotWanted,
    NotStored,
}

/// What the person asked for.
pub struct Wish {
    pub by_id: bool,
    pub only_dead: bool,
    /// Takes unknown outcomes even though they are not named.
    pub unknown: bool,
    /// Set by `force`.
    pub generation: Option<Token>,
}

/// What is known of the delivery.
pub struct Case {
    /// `None` if the event was never owed to the destination.
    pub state: Option<DeliveryState>,
    /// The destination's `sources` and `types` take the event.
    pub is_wanted: bool,
    /// Though the record says that it is owed, there is a dead letter, or no message to run it.
    pub may_be_stranded: bool,
    pub reason: Option<Reason>,
    pub generation: Option<Token>,
}

impl Case {
    pub fn is_owed(&self) -> bool {
        matches!(self.state, Some(Pending | Processing | Failed))
    }

    /// Any letter is left over, from a replay or a discard that was cut short.
    pub fn is_finished(&self) -> bool {
        matches!(self.state, Some(Completed | Discarded))
    }
}

pub fn decide(case: &Case, wish: &Wish) -> Result<(), Skip> {
    let force = wish.generation.is_some();
    match case.state {
        // A replay was cut short, or a server has gone back in time. One more copy does no harm
        // in the first case, and is the only one in the second.
        _ if case.is_owed() && !case.may_be_stranded => Err(Skip::Owed),
        Some(Completed) if !force || wish.only_dead => Err(Skip::Completed),
        Some(Expired) if !force || wish.only_dead => Err(Skip::Expired),
        Some(Discarded) if !wish.by_id => Err(Skip::Discarded),
        None if !case.is_wanted => Err(Skip::NotWanted),
        _ if force && case.generation == wish.generation => Err(Skip::AlreadyReplayed),
        _ if case.reason == Some(Reason::Unknown)
            && !case.is_finished()
            && !(wish.by_id || wish.unknown) =>
        {
            Err(Skip::Unknown)
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_state_is_replayed_only_when_asked_for_clearly_enough() {
        let key = Token::random();
        let case = |state| Case {
            state,
            is_wanted: true,
            may_be_stranded: false,
            reason: None,
            generation: None,
        };
        let lettered =
            |state, reason| Case { may_be_stranded: true, reason: Some(reason), ..case(state) };
        let range = Wish { by_id: false, only_dead: false, unknown: false, generation: None };
        let by_id = Wish { by_id: true, only_dead: false, unknown: false, generation: None };
        let forced =
            Wish { by_id: false, only_dead: false, unknown: false, generation: Some(key.clone()) };
        let forced_dead =
            Wish { by_id: false, only_dead: true, unknown: false, generation: Some(key.clone()) };
        let in_bulk = Wish { by_id: false, only_dead: true, unknown: true, generation: None };

        let rows = [
            (case(Some(Pending)), &forced, Err(Skip::Owed)),
            (case(Some(Processing)), &by_id, Err(Skip::Owed)),
            (case(Some(Failed)), &forced, Err(Skip::Owed)),
            (lettered(Some(Failed), Reason::Refused), &range, Ok(())),
            (case(Some(Completed)), &by_id, Err(Skip::Completed)),
            (case(Some(Completed)), &forced, Ok(())),
            (lettered(Some(Completed), Reason::Refused), &forced_dead, Err(Skip::Completed)),
            (case(Some(Expired)), &by_id, Err(Skip::Expired)),
            (case(Some(Expired)), &forced, Ok(())),
            (case(Some(Discarded)), &forced, Err(Skip::Discarded)),
            (case(Some(Discarded)), &by_id, Ok(())),
            (lettered(Some(Dead), Reason::Exhausted), &range, Ok(())),
            (lettered(Some(Dead), Reason::Unknown), &forced, Err(Skip::Unknown)),
            (lettered(Some(Dead), Reason::Unknown), &by_id, Ok(())),
            (lettered(Some(Dead), Reason::Unknown), &in_bulk, Ok(())),
            (case(None), &range, Ok(())),
            (Case { is_wanted: false, ..case(None) }, &forced, Err(Skip::NotWanted)),
            (
                Case { generation: Some(key), ..case(Some(Completed)) },
                &forced,
                Err(Skip::AlreadyReplayed),
            ),
        ];
        for (row, (case, wish, expected)) in rows.into_iter().enumerate() {
            assert_eq!(decide(&case, wish), expected, "row {row}");
        }
    }
}
