//! The unquoted words that the YAML library reads differently from kubectl.

use serde_json::Value;

use super::Dialect;

/// Bounds the search for a value, which each alias of its map repeats.
const MAX_GAP: usize = 256;

/// kubectl sends `80.0` as 80.
pub fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value { whole.into() } else { value.into() }
}

/// What a key's value means, if not what the library has `read`. `after_key` is the text from the key's end on.
pub fn correction(read: &Value, after_key: &str, dialect: Dialect) -> Option<Value> {
    // It is empty if a quote, a tag or an alias comes first.
    let word = || {
        let start = after_key.bytes().take(MAX_GAP).position(|byte| !b": \t\r\n".contains(&byte))?;
        let (gap, rest) = after_key.split_at_checked(start)?;
        rest.split(|sign: char| !sign.is_ascii_alphanumeric() && !"+-._".contains(sign))
            .next()
            .filter(|_| gap.contains(':'))
    };
    let text_if = |is_text: fn(&str) -> bool| word().filter(|word| is_text(word)).map(Value::from);
    match read {
        // A short commit hash such as 12e4567 overflows.
        Value::String(text) if matches!(&**text, ".inf" | "-.inf") => text_if(|word| word.contains(char::is_numeric)),
        // 08080 is no octal number, and so a decimal one.
        Value::String(text) if dialect == Dialect::Manifest && text.starts_with(begins_number) => {
            let digits = word().filter(|word| word == text)?.replace('_', "");
            digits.parse::<f64>().ok().filter(|value| value.is_finite()).map(number)
        }
        // Only a decimal number may be longer than 64 bits.
        Value::Number(value) if value.is_f64() => text_if(|word| word.contains(['x', 'X', 'o', 'O', 'b', 'B'])),
        // `yes`, `Yes` and `YES`, but not `yEs`.
        Value::Bool(_) => {
            text_if(|word| word.contains(char::is_lowercase) && word.chars().skip(1).any(char::is_uppercase))
        }
        _ => None,
    }
}

fn begins_number(sign: char) -> bool {
    matches!(sign, '0'..='9' | '+' | '-')
}
