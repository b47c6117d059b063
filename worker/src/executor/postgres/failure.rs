//! Whose fault an error from PostgreSQL is.

use tokio_postgres::error::{DbError, ErrorPosition, SqlState};

use crate::outcome::{Outcome, Report};

/// Data exceptions about the database or the SQL's own patterns and clauses.
const NOT_THE_EVENTS: [SqlState; 13] = [
    SqlState::SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
    SqlState::INVALID_REGULAR_EXPRESSION,
    SqlState::INVALID_ESCAPE_CHARACTER,
    SqlState::INVALID_USE_OF_ESCAPE_CHARACTER,
    SqlState::ESCAPE_CHARACTER_CONFLICT,
    SqlState::NONSTANDARD_USE_OF_ESCAPE_CHARACTER,
    SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE,
    SqlState::INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE,
    SqlState::INVALID_TABLESAMPLE_ARGUMENT,
    SqlState::INVALID_TABLESAMPLE_REPEAT,
    SqlState::INVALID_PRECEDING_OR_FOLLOWING_SIZE,
    SqlState::INVALID_ARGUMENT_FOR_NTILE,
    SqlState::INVALID_ARGUMENT_FOR_NTH_VALUE,
];

/// `if_cut_off` is the outcome when the connection, not the statement, failed.
pub fn failure(error: &tokio_postgres::Error, if_cut_off: Outcome) -> Report {
    let Some(error) = error.as_db_error() else {
        return Report::new(if_cut_off, format!("PostgreSQL: {error}"));
    };
    let code = error.code().code();
    let (outcome, what) = match code.get(..2) {
        Some("22") if is_the_events(error) => {
            (Outcome::Refused, "the event's data does not fit the SQL")
        }
        Some("08" | "57") => (if_cut_off, error.message()),
        Some("42") => (Outcome::Failed, error.message()),
        // Other messages may quote the payload.
        _ => (Outcome::Failed, "the SQL failed"),
    };
    Report::new(outcome, format!("SQLSTATE {code}: {what}"))
        .with_answer(None, error.message().as_bytes())
}

/// The other data exceptions would kill every event at once, though a person can cure them.
fn is_the_events(error: &DbError) -> bool {
    let is_bad_literal = matches!(error.position(), Some(ErrorPosition::Original(_)));
    // The casts from `bigint`, which fail when a sequence outgrows its `integer` or `smallint` column.
    let is_outgrown = matches!(error.routine(), Some("int84" | "int82"));
    !(is_bad_literal || is_outgrown || NOT_THE_EVENTS.contains(error.code()))
}
