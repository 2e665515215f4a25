//! Puts users' text into messages without letting it act on a terminal, a log or a header.

use std::borrow::Cow;
use std::fmt::{Display, Write};

const QUOTED_CHARS: usize = 80;

/// `text` in double quotes, escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `text` on one line, with control and direction-changing characters spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if acts(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Says that `name` is an unknown `what`, and which of the `valid` names is nearest.
pub fn unknown_name<'a>(what: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = name.chars().take(QUOTED_CHARS).collect();
    let typed = typed.to_lowercase();
    let likeness = |valid: &str| strsim::jaro_winkler(&typed, &valid.to_lowercase());
    let nearest = valid.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        Some(nearest) => format!("unknown {what} {}; did you mean {}?", quoted(name), quoted(nearest)),
        None => format!("unknown {what} {}", quoted(name)),
    }
}

/// The first four items and how many more there are, or "none".
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    first_of(items, 4).unwrap_or_else(|| "none".into())
}

/// Up to `most` items, and how many more there are. `None` if there are none.
pub fn first_of(items: impl IntoIterator<Item = impl Display>, most: usize) -> Option<String> {
    let mut items = items.into_iter();
    let first = items.next()?;
    let mut text = String::with_capacity(48 * most);
    let _ = write!(text, "{first}");
    for item in items.by_ref().take(most - 1) {
        let _ = write!(text, ", {item}");
    }
    if let rest @ 1.. = items.count() {
        let _ = write!(text, " and {rest} more");
    }
    Some(text)
}

/// "1 warning", "2 warnings".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\n\u{1b}[2Jé\u{202e}"), "a\\n\\u{1b}[2Jé\\u{202e}");
        assert_eq!(quoted("a\"\r"), r#""a\"\r""#);
    }

    #[test]
    fn cuts_long_text_between_characters() {
        assert_eq!(quoted(&"é".repeat(500)), format!("\"{}\"...", "é".repeat(80)));
    }
}
