//! Borrowing readers for Kubernetes JSON, in which `null` means absent.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Bounds the memory that one Service can take.
const MAX_ITEMS: usize = 20_000;

/// A string that is copied only if it holds escapes. Empty when absent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Text<'a>(Cow<'a, str>);

impl<'a> Text<'a> {
    pub(super) fn borrowed(&self) -> Option<&'a str> {
        if let Cow::Borrowed(text) = self.0 { Some(text) } else { None }
    }

    pub fn to_static(&self) -> Text<'static> {
        Text::from(self.0.to_string())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(Cow::Borrowed(text))
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(Cow::Owned(text))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string (in YAML, quote it)")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Text::default())
    }
}

/// Fields that this version doesn't know, sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Unknown<'a>(pub Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Unknown<'a> {
    pub(super) fn read<'de: 'a, M: MapAccess<'de>>(&mut self, key: Text<'a>, map: &mut M) -> Result<(), M::Error> {
        let value: &RawValue = map.next_value()?;
        if value.get() != "null" {
            push_bounded(&mut self.0, (key, value))?;
        }
        Ok(())
    }

    pub fn sort(&mut self) {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
    }
}

impl PartialEq for Unknown<'_> {
    fn eq(&self, other: &Self) -> bool {
        let same = |(a, b): (&(Text, &RawValue), &(Text, &RawValue))| a.0 == b.0 && a.1.get() == b.1.get();
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(same)
    }
}

pub(super) fn push_bounded<T, E: Error>(items: &mut Vec<T>, item: T) -> Result<(), E> {
    if items.len() == MAX_ITEMS {
        return Err(E::custom(format!("more than the limit of {MAX_ITEMS} entries")));
    }
    items.push(item);
    Ok(())
}

pub(super) struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<Self, A::Error> {
        while let Some(item) = seq.next_element()? {
            push_bounded(&mut self.0, item)?;
        }
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}

/// An object that is read key by key. serde's `flatten` would copy the unknown ones.
pub(super) trait Fields<'de>: Default {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error>;

    fn finish(&mut self) {}
}

pub(super) struct FieldsVisitor<T>(pub PhantomData<T>);

impl<'de, T: Fields<'de>> Visitor<'de> for FieldsVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<T, M::Error> {
        let mut object = T::default();
        while let Some(key) = map.next_key()? {
            object.read(key, &mut map)?;
        }
        object.finish();
        Ok(object)
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }
}

macro_rules! deserialize_fields {
    ($name:ident) => {
        impl<'de: 'a, 'a> serde::Deserialize<'de> for $name<'a> {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::service::json::FieldsVisitor(std::marker::PhantomData))
            }
        }
    };
}
pub(super) use deserialize_fields;
