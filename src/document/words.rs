//! The unquoted words that the YAML library reads differently from kubectl.

use serde_json::Value;

use super::Dialect;

/// Bounds the search for a word's tag, which each alias repeats.
const MAX_GAP: usize = 256;

/// kubectl sends `80.0` as 80.
pub fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value { whole.into() } else { value.into() }
}

/// What a scalar means, if not what the library has `read`. `word` is as typed, with any quotes.
pub fn correction(read: &Value, word: &str, dialect: Dialect) -> Option<Value> {
    let is_text = match read {
        // 08080 is no octal number, and so a decimal one.
        Value::String(text) if dialect == Dialect::Manifest && word.starts_with(begins_number) && text == word => {
            return word.replace('_', "").parse::<f64>().ok().filter(|value| value.is_finite()).map(number);
        }
        // A short commit hash such as 12e4567 overflows.
        Value::String(text) => matches!(&**text, ".inf" | "-.inf") && word.ends_with(char::is_numeric),
        // Only a decimal number may be longer than 64 bits.
        Value::Number(value) => value.is_f64() && word.contains(['x', 'X', 'o', 'O', 'b', 'B']),
        // `yes`, `Yes` and `YES`, but not `yEs`.
        Value::Bool(_) => word.contains(char::is_lowercase) && word.chars().skip(1).any(char::is_uppercase),
        _ => false,
    };
    is_text.then(|| word.into())
}

/// Whether what follows has a tag such as `!!str` or `!<tag:yaml.org,2002:str>`, which then decides its type.
pub fn ends_in_tag(text: &str) -> bool {
    let near = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_GAP))..];
    let mut words = near.rsplit([' ', '\t', '\r', '\n']).filter(|word| !word.is_empty() && !word.starts_with('&'));
    let last = words.next().and_then(|word| word.rsplit(['[', '{', ',', ':']).next());
    last.is_some_and(|last| last.starts_with('!') || last.ends_with('>'))
}

fn begins_number(sign: char) -> bool {
    matches!(sign, '0'..='9' | '+' | '-')
}
