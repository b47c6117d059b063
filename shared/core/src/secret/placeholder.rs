//! Variables that nothing has expanded, which would make a secret of text that anyone can guess.

/// Never holds the value, in case it is a real secret after all.
#[derive(Debug, thiserror::Error)]
#[error(
    r#"{0} holds an unexpanded variable like ${{NAME}}, and hookonce expands none; give the value itself, or write {{ env = "NAME" }}"#
)]
pub struct Unexpanded(pub(super) String);

/// Inside a longer value, only `${name}` and a final `$UPPER_CASE` count, so that a `$` in a real secret passes.
pub(super) fn is_in(value: &str) -> bool {
    let value = value.trim();
    let within = |open, close| value.strip_prefix(open)?.strip_suffix(close);
    [("${", "}"), ("$(", ")"), ("{{", "}}")]
        .iter()
        .any(|&(open, close)| within(open, close).is_some())
        || within("%", "%").is_some_and(is_bare_name)
        || value.strip_prefix('$').is_some_and(is_bare_name)
        || value.rsplit_once('$').is_some_and(|(before, name)| {
            before.ends_with([' ', ':', '_']) && is_bare_name(name) && name.len() > 5
        })
        || is_embedded(value)
        || value.split_once("${{ ").is_some_and(|(_, rest)| rest.contains(" }}"))
}

fn is_embedded(value: &str) -> bool {
    let insides = value.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    // A default or a message may follow the name, as in `${NAME:-x}`.
    let mut names = insides.filter_map(|inside| inside.split([':', '-', '?']).next());
    names.any(|name| is_name(&name.to_ascii_uppercase()))
}

fn is_name(text: &str) -> bool {
    text.len() > 1
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// With no brackets around it, capitals mixed with digits are more likely random.
fn is_bare_name(text: &str) -> bool {
    is_name(text) && (text.contains('_') || !text.contains(|c: char| c.is_ascii_digit()))
}
