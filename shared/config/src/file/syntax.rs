//! TOML syntax errors, in words that are safe to show.

/// Leaves out the line that the parser quotes, which may hold a secret.
pub(super) fn explain(error: &str) -> String {
    let (excerpt, words): (Vec<_>, Vec<_>) = error.lines().partition(|line| {
        line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|')
    });
    let words = words.join(": ");
    match excerpt.into_iter().find_map(look_alike) {
        Some((character, name, cure)) => {
            format!("{words}; the line has {name} (U+{:04X}), so {cure}", u32::from(character))
        }
        None => words,
    }
}

/// The first character outside strings and comments that a word processor or web page put there.
fn look_alike(line: &str) -> Option<(char, &'static str, &'static str)> {
    let mut quote = None;
    let outside = line.chars().filter(|&c| {
        match quote {
            None if c == '"' || c == '\'' => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
        quote.is_none()
    });
    outside.take_while(|&c| c != '#').find_map(|c| {
        let (name, cure) = match c {
            '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", "type a plain space"),
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
                ("an invisible character", "delete it")
            }
            '\u{2018}'..='\u{201f}' => ("a curly quote", "type a straight one"),
            '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a typographic dash", "type a plain hyphen"),
            '\u{ff01}'..='\u{ff5e}' => ("a full-width character", "type the plain one"),
            _ if c.is_whitespace() && !c.is_ascii() => ("an unusual space", "type a plain one"),
            _ => return None,
        };
        Some((c, name, cure))
    })
}

/// Serde quotes a value of the wrong type, and it may be a secret.
pub(super) fn without_value(error: &str) -> String {
    let parts =
        error.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let Some((found, expected)) = parts else { return error.to_owned() };
    let kind = found.split(['"', '`']).next().unwrap_or_default().trim_end();
    format!("invalid type: {kind}, expected {expected}")
}
