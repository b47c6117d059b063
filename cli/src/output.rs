//! Printing for people, or with `--json` for programs.

use std::io::{ErrorKind, Write, stdout};

use comfy_table::{Table, presets};
use hookonce_core::text::printable;
use jiff::Timestamp;
use serde::Serialize;

/// Of an error in a table, in characters.
const CELL: usize = 60;

#[derive(clap::Args)]
pub struct Output {
    /// Print JSON, for programs
    #[arg(long)]
    pub json: bool,
}

impl Output {
    pub fn print<T: Serialize>(
        &self,
        value: &T,
        for_people: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        let text = match self.json {
            true => inert(&serde_json::to_string_pretty(value)?),
            false => for_people(value),
        };
        write(format!("{text}\n").as_bytes())
    }
}

/// Ends quietly when the reader has gone, as `head` does.
pub fn write(bytes: &[u8]) -> anyhow::Result<()> {
    match stdout().write_all(bytes).and_then(|()| stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => Ok(written?),
    }
}

/// The same JSON, less the control characters that JSON allows and a terminal acts on.
pub fn inert(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                safe += &format!("\\u{:04x}", u32::from(character))
            }
            _ => safe.push(character),
        }
    }
    safe
}

/// Cells may hold other people's text.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn shortened(text: &str) -> String {
    match text.char_indices().nth(CELL) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.into(),
    }
}

/// The word that the API has for a state or a reason.
pub fn word(value: impl Serialize) -> String {
    let word = serde_json::to_value(value).unwrap_or_default();
    word.as_str().unwrap_or_default().to_owned()
}

/// In UTC, as `--since` takes it.
pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// In its two largest units.
pub fn duration(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// Says how to go on, if a list has more.
pub fn more(next: &Option<String>) -> String {
    next.as_ref().map(|next| format!("\n\nFor older ones, add --cursor {next}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_loses_its_control_characters() {
        let text = "é\u{9b}2J\u{1b}\u{202e}";
        let json = inert(&serde_json::to_string(text).unwrap());
        assert_eq!(json, r#""é\u009b2J\u001b\u202e""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn a_duration_shows_its_two_largest_units() {
        assert_eq!([59, 61, 14_460, 90_000].map(duration), ["59s", "1m 1s", "4h 1m", "1d 1h"]);
    }
}
