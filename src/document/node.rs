//! A JSON value that knows the line of each of its parts.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Dialect, Part, words};

#[derive(Debug)]
pub struct Node {
    /// For the value of a key, the line of the key.
    pub line: u64,
    /// Of a scalar, in the text that was parsed.
    bytes: Range<u32>,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub(super) fn empty_map() -> Self {
        Self { line: 1, bytes: 0..0, content: Content::Map(Vec::new()) }
    }

    /// Counts lines from the start of the file, corrects the words that the library has misread, and makes keys text.
    pub(super) fn settle(&mut self, part: &Part, dialect: Dialect) {
        self.line += part.lines_before;
        match &mut self.content {
            Content::Scalar(value) => {
                let (start, end) = (self.bytes.start as usize, self.bytes.end as usize);
                if let Some(meant) = part.text.get(start..end).and_then(|word| words::correction(value, word, dialect))
                    && !words::ends_in_tag(&part.text[..start])
                {
                    *value = meant;
                }
            }
            Content::List(items) => items.iter_mut().for_each(|item| item.settle(part, dialect)),
            Content::Map(entries) => {
                for (key, value) in entries {
                    key.settle(part, dialect);
                    value.settle(part, dialect);
                    value.line = key.line;
                    if let Content::Scalar(name) = &mut key.content
                        && !name.is_string()
                    {
                        *name = name.to_string().into();
                    }
                }
            }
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

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        let entries = if let Content::Map(entries) = &self.content { &entries[..] } else { &[] };
        entries.iter().map(|(key, value)| (key.as_str().unwrap_or_default(), value))
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().find(|(name, _)| *name == key).map(|(_, node)| node)
    }

    /// Whether any string in it passes `test`.
    pub fn has_text(&self, test: &impl Fn(&str) -> bool) -> bool {
        self.as_str().is_some_and(test)
            || self.items().unwrap_or_default().iter().any(|item| item.has_text(test))
            || self.entries().any(|(_, value)| value.has_text(test))
    }

    pub fn to_json(&self) -> String {
        // Its keys are strings, so this can't fail.
        let mut json = serde_json::to_string(self).unwrap_or_default();
        json.shrink_to_fit();
        json
    }

    pub fn into_field(self, key: &str) -> Option<Node> {
        let Content::Map(entries) = self.content else { return None };
        entries.into_iter().find(|(name, _)| name.as_str() == Some(key)).map(|(_, node)| node)
    }

    /// Empty for anything but a list.
    pub fn into_items(self) -> Vec<Node> {
        if let Content::List(items) = self.content { items } else { Vec::new() }
    }

    /// Adds a key to a map.
    pub fn add_text(&mut self, key: &str, text: &str) {
        if let Content::Map(entries) = &mut self.content {
            let node = |text: &str| Self { line: self.line, bytes: 0..0, content: Content::Scalar(text.into()) };
            entries.push((node(key), node(text)));
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Scalar(value) => value.serialize(serializer),
            Content::List(items) => serializer.collect_seq(items),
            Content::Map(_) => serializer.collect_map(self.entries()),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Content>::deserialize(deserializer)?;
        let span = spanned.defined.span();
        let [start, length] = [span.byte_offset(), span.byte_len()].map(|bytes| bytes.unwrap_or_default() as u32);
        Ok(Self { line: spanned.referenced.line(), bytes: start..start + length, content: spanned.value })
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
        while let Some((key, value)) = map.next_entry::<Node, Node>()? {
            if !matches!(key.content, Content::Scalar(_)) {
                return Err(serde::de::Error::custom("a key that is a map or a list; render templates first"));
            }
            entries.push((key, value));
        }
        entries.shrink_to_fit();
        Ok(Content::Map(entries))
    }
}
