//! A Service's metadata.

use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess};

use super::json::{Fields, List, Text, deserialize_fields, push_bounded};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Metadata<'a> {
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub uid: Text<'a>,
    pub resource_version: Text<'a>,
    pub creation_timestamp: Text<'a>,
    pub labels: StringMap<'a>,
    pub annotations: StringMap<'a>,
    /// Whether the JSON has an `annotations` object that a patch can add to.
    pub has_annotations: bool,
    pub owner_kinds: Vec<Text<'a>>,
    pub terminating: bool,
    /// The field managers, in `managedFields`.
    pub managers: Vec<Text<'a>>,
    managed_fields_key: Option<&'a str>,
}

/// Labels, annotations or a selector, sorted by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StringMap<'a>(Vec<(Text<'a>, Text<'a>)>);

impl<'a> StringMap<'a> {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.position(key).ok().map(|index| &*self.0[index].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sets a key, or removes it for `None`.
    pub fn set(&mut self, key: impl Into<Text<'a>>, value: Option<String>) {
        let key = key.into();
        match (self.position(&key), value) {
            (Ok(index), Some(value)) => self.0[index].1 = value.into(),
            (Ok(index), None) => drop(self.0.remove(index)),
            (Err(index), Some(value)) => self.0.insert(index, (key, value.into())),
            (Err(_), None) => {}
        }
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(name, _)| (**name).cmp(key))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for StringMap<'static> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let owned = |(key, value): (K, V)| (key.into().into(), value.into().into());
        let mut map = Self(entries.into_iter().map(owned).collect());
        Fields::finish(&mut map);
        map
    }
}

impl<'a> Metadata<'a> {
    /// The manifest that `kubectl apply` last recorded.
    pub fn last_applied(&self) -> Option<&str> {
        self.annotations.get(LAST_APPLIED)
    }

    /// Whether the API server would refuse the annotations for their size.
    pub fn has_oversized_annotations(&self) -> bool {
        self.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES
    }

    /// Reads `managedFields` from `source`, the JSON that this was borrowed from. They are a third
    /// of a review and rarely needed, so only their place is kept; a `RawValue` would scan them twice.
    pub(super) fn managed_fields<T: Deserialize<'a>>(&self, source: &'a str) -> Option<T> {
        let after_key = source.get(source.substr_range(self.managed_fields_key?)?.end..)?;
        T::deserialize(&mut serde_json::Deserializer::from_str(after_key.split_once(':')?.1)).ok()
    }
}

#[derive(Deserialize)]
struct Owner<'a> {
    #[serde(borrow, default)]
    kind: Text<'a>,
}

#[derive(Deserialize)]
struct Manager<'a> {
    #[serde(borrow, default)]
    manager: Text<'a>,
}

impl<'de: 'a, 'a> Fields<'de> for Metadata<'a> {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error> {
        match &*key {
            "name" => self.name = map.next_value()?,
            "namespace" => self.namespace = map.next_value()?,
            "uid" => self.uid = map.next_value()?,
            "resourceVersion" => self.resource_version = map.next_value()?,
            "creationTimestamp" => self.creation_timestamp = map.next_value()?,
            "labels" => self.labels = map.next_value()?,
            "annotations" => {
                let annotations: Option<StringMap> = map.next_value()?;
                self.has_annotations = annotations.is_some();
                self.annotations = annotations.unwrap_or_default();
            }
            "ownerReferences" => {
                let owners = map.next_value::<List<Owner>>()?.0;
                self.owner_kinds = owners.into_iter().map(|owner| owner.kind).collect();
            }
            "deletionTimestamp" => self.terminating = !map.next_value::<Text>()?.is_empty(),
            "managedFields" => {
                self.managers = map.next_value::<List<Manager>>()?.0.into_iter().map(|entry| entry.manager).collect();
                self.managed_fields_key = key.borrowed();
            }
            _ => drop(map.next_value::<IgnoredAny>()?),
        }
        Ok(())
    }
}

impl<'de: 'a, 'a> Fields<'de> for StringMap<'a> {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error> {
        push_bounded(&mut self.0, (key, map.next_value()?))
    }

    fn finish(&mut self) {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
    }
}

deserialize_fields!(Metadata);
deserialize_fields!(StringMap);
