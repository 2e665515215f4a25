//! A Service's metadata.

use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess};
use serde_json::value::RawValue;

use super::json::{Fields, List, Text, deserialize_fields, push_bounded};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Metadata<'a> {
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub uid: Text<'a>,
    pub labels: StringMap<'a>,
    pub annotations: Annotations<'a>,
    /// Whether the JSON has an `annotations` object that a patch can add to.
    pub has_annotations: bool,
    pub owner_kinds: Vec<Text<'a>>,
    pub terminating: bool,
    pub managed_fields: Option<&'a RawValue>,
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
    pub fn set(&mut self, key: &'a str, value: Option<String>) {
        match (self.position(key), value) {
            (Ok(index), Some(value)) => self.0[index].1 = value.into(),
            (Ok(index), None) => drop(self.0.remove(index)),
            (Err(index), Some(value)) => self.0.insert(index, (key.into(), value.into())),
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

#[derive(Clone, Debug, Default)]
pub struct Annotations<'a> {
    /// All but kubectl's last-applied annotation.
    pub entries: StringMap<'a>,
    /// Left encoded: it is large, full of escapes and rarely needed.
    pub last_applied: Option<&'a RawValue>,
}

impl Annotations<'_> {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries.get(key)
    }

    /// The manifest that `kubectl apply` last recorded.
    pub fn last_applied_json(&self) -> Option<String> {
        serde_json::from_str(self.last_applied?.get()).ok()
    }

    /// Whether the API server would refuse the annotations for their size.
    pub fn exceed_limit(&self) -> bool {
        let others: usize = self.entries.iter().map(|(key, value)| key.len() + value.len()).sum();
        let exceeds = |last_applied: Option<usize>| {
            others + last_applied.map_or(0, |length| LAST_APPLIED.len() + length) > MAX_ANNOTATION_BYTES
        };
        // The encoded length is an upper bound, and costs nothing to know.
        exceeds(self.last_applied.map(|raw| raw.get().len()))
            && exceeds(self.last_applied_json().map(|json| json.len()))
    }
}

#[derive(Deserialize)]
struct Owner<'a> {
    #[serde(borrow, default)]
    kind: Text<'a>,
}

impl<'de: 'a, 'a> Fields<'de> for Metadata<'a> {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error> {
        match &*key {
            "name" => self.name = map.next_value()?,
            "namespace" => self.namespace = map.next_value()?,
            "uid" => self.uid = map.next_value()?,
            "labels" => self.labels = map.next_value()?,
            "annotations" => {
                let annotations: Option<Annotations> = map.next_value()?;
                self.has_annotations = annotations.is_some();
                self.annotations = annotations.unwrap_or_default();
            }
            "ownerReferences" => {
                let owners = map.next_value::<List<Owner>>()?.0;
                self.owner_kinds = owners.into_iter().map(|owner| owner.kind).collect();
            }
            "deletionTimestamp" => self.terminating = !map.next_value::<Text>()?.is_empty(),
            "managedFields" => self.managed_fields = map.next_value()?,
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

impl<'de: 'a, 'a> Fields<'de> for Annotations<'a> {
    fn read<M: MapAccess<'de>>(&mut self, key: Text<'de>, map: &mut M) -> Result<(), M::Error> {
        if &*key != LAST_APPLIED {
            return self.entries.read(key, map);
        }
        self.last_applied = map.next_value()?;
        Ok(())
    }

    fn finish(&mut self) {
        Fields::finish(&mut self.entries);
    }
}

deserialize_fields!(Metadata);
deserialize_fields!(StringMap);
deserialize_fields!(Annotations);
