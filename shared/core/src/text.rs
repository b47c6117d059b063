//! Makes other people's text safe to pass on.

use std::borrow::Cow;

use percent_encoding::{CONTROLS, utf8_percent_encode};

/// Percent-encodes control and non-ASCII characters, for a header or an environment variable.
pub fn ascii(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, CONTROLS).into()
}

/// Escapes whatever a terminal or a log reader would act on instead of showing.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}

/// An error with its causes, less those that it quotes already, as the NATS client's errors do.
pub fn causes(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.ends_with(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// At most `limit` bytes, cut between characters.
pub fn truncate(mut text: String, limit: usize) -> String {
    text.truncate(text.floor_char_boundary(limit));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_stay_text() {
        assert_eq!(ascii("a.b\r\nX: é\0"), "a.b%0D%0AX: %C3%A9%00");
        assert_eq!(printable("é \"q\"\x1b[2J\n\u{202e}"), r#"é "q"\u{1b}[2J\n\u{202e}"#);
    }

    #[test]
    fn a_cause_is_told_once() {
        let error =
            anyhow::anyhow!("timed out").context("request: timed out").context("cannot read");
        assert_eq!(causes(&error), "cannot read: request: timed out");
    }

    #[test]
    fn a_cut_never_splits_a_character() {
        assert_eq!(truncate("aé".into(), 2), "a");
        assert_eq!(truncate("aé".into(), 9), "aé");
    }
}
