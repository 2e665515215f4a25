//! A JSON value that knows the line of each of its parts.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Dialect, Part, words};

#[derive(Debug)]
pub struct Node {
    /// For the value of a key, the line of the key.
    pub line: u64,
    /// For the value of a key, the byte after the key in the text that was parsed.
    key_end: Option<u32>,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(super) fn empty_map() -> Self {
        Self { line: 1, key_end: None, content: Content::Map(Vec::new()) }
    }

    /// Counts lines from the start of the file, and corrects the words that the library has misread.
    pub(super) fn settle(&mut self, part: &Part, dialect: Dialect) {
        self.line += part.lines_before;
        match &mut self.content {
            Content::Scalar(value) => {
                if let Some(after_key) = self.key_end.and_then(|end| part.text.get(end as usize..))
                    && let Some(meant) = words::correction(value, after_key, dialect)
                {
                    *value = meant;
                }
            }
            Content::List(items) => items.iter_mut().for_each(|item| item.settle(part, dialect)),
            Content::Map(entries) => entries.iter_mut().for_each(|(_, value)| value.settle(part, dialect)),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &self.content {
            Content::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().iter().find(|(name, _)| name == key);
        entry.map(|(_, node)| node)
    }

    /// Whether any string in it passes `test`.
    pub fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        self.as_str().is_some_and(test)
            || self.items().unwrap_or_default().iter().any(|item| item.has_text(test))
            || self.entries().iter().any(|(_, value)| value.has_text(test))
    }

    pub fn to_json(&self) -> String {
        // Its keys are strings, so this can't fail.
        let mut json = serde_json::to_string(self).unwrap_or_default();
        json.shrink_to_fit();
        json
    }

    pub fn into_field(self, key: &str) -> Option<Node> {
        let Content::Map(entries) = self.content else { return None };
        entries.into_iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// Empty for anything but a list.
    pub fn into_items(self) -> Vec<Node> {
        if let Content::List(items) = self.content { items } else { Vec::new() }
    }

    /// Adds a key to a map.
    pub fn add_text(&mut self, key: &str, text: &str) {
        if let Content::Map(entries) = &mut self.content {
            entries
                .push((key.to_owned(), Self { line: self.line, key_end: None, content: Content::Scalar(text.into()) }));
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Scalar(value) => value.serialize(serializer),
            Content::List(items) => serializer.collect_seq(items),
            Content::Map(entries) => serializer.collect_map(entries.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(deserializer)?;
        Ok(Self { line: spanned.referenced.line(), key_end: None, content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i128<E>(self, value: i128) -> Result<Content, E> {
        Ok(Content::Scalar((value as f64).into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Content, E> {
        Ok(Content::Scalar((value as f64).into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        Ok(Content::Scalar(words::number(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Content, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = seq.next_element()? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Content::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, content)) = map.next_entry::<Spanned<Content>, Content>()? {
            let span = key.defined.span();
            let key_end = span.byte_offset().zip(span.byte_len()).map(|(start, length)| (start + length) as u32);
            let name = match key.value {
                Content::Scalar(Value::String(name)) => name,
                Content::Scalar(other) => other.to_string(),
                _ => {
                    let message = "a key that is a map or a list; render templates first";
                    return Err(serde::de::Error::custom(message));
                }
            };
            entries.push((name, Node { line: key.referenced.line(), key_end, content }));
        }
        entries.shrink_to_fit();
        Ok(Content::Map(entries))
    }
}
