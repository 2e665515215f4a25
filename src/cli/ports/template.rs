//! `portkeeper ports --template`.

use std::path::Path;

use anyhow::anyhow;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::document::{FileError, Source};

/// All but what names, addresses and lists of them are made of.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b':')
    .remove(b'/')
    .remove(b',')
    .remove(b'[')
    .remove(b']');

pub struct Template {
    name: String,
    environment: Environment<'static>,
}

/// The data is made harmless and not the output, so no filter or macro in a template can undo it.
fn harmless(value: Value) -> Value {
    let encoded = |text: &str| utf8_percent_encode(text, ENCODED).to_string();
    match value {
        Value::String(text) => encoded(&text).into(),
        Value::Array(items) => items.into_iter().map(harmless).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (encoded(&key), harmless(value))).collect(),
        other => other,
    }
}

fn located(name: &str, error: &minijinja::Error) -> anyhow::Error {
    let detail = error.detail().map_or_default(|detail| format!(": {detail}"));
    anyhow!(FileError::new(name, error.line().map(|line| line as u64), format!("{}{detail}", error.kind())))
}

impl Template {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::new(Source::open(path)?)
    }

    fn new(Source { name, text }: Source) -> anyhow::Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?,
        );
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment
            .add_template_owned(name.clone(), text.replace("\r\n", "\n"))
            .map_err(|error| located(&name, &error))?;
        Ok(Self { name, environment })
    }

    pub fn render(&self, feed: &impl serde::Serialize) -> anyhow::Result<String> {
        let feed = harmless(serde_json::to_value(feed)?);
        let rendered = self.environment.get_template(&self.name).and_then(|template| template.render(Serde(&feed)));
        rendered.map_err(|error| located(&self.name, &error))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(template: &[u8]) -> anyhow::Result<String> {
        Template::new(Source::read("t.html", template)?)?.render(&json!({"notes": {"a\n": "x\"\n#{$é} \\;'/"}}))
    }

    #[test]
    fn users_text_stays_one_word_however_the_template_was_saved() {
        let clean = "{% for key, text in notes | items %}\n{{ key }} {{ text | safe }}\n{% endfor %}\n";
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for template in [clean.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(render(template).unwrap(), "a%0A x%22%0A%23%7B%24%C3%A9%7D%20%5C%3B%27/\n");
        }
    }

    #[test]
    fn a_mistake_is_an_error_with_its_line() {
        assert!(
            render(b"\n{% for x in ntoes %}{% endfor %}").unwrap_err().to_string().starts_with("t.html:2: undefined")
        );
        assert!(render(b"\n\n{% if %}").unwrap_err().to_string().starts_with("t.html:3: syntax error"));
    }
}
