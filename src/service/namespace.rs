//! What scopes and custom rules know of a Service's Namespace.

use super::StringMap;

pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Namespace {
    pub name: String,
    pub labels: StringMap<'static>,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap<'static>,
}

impl Namespace {
    pub fn new(
        name: &str,
        labels: impl IntoIterator<Item = (String, String)>,
        annotations: impl IntoIterator<Item = (String, String)>,
    ) -> Self {
        let labels = labels.into_iter().filter(|(key, _)| key != NAMESPACE_NAME_LABEL);
        Self {
            name: name.to_owned(),
            labels: labels.chain([(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned())]).collect(),
            annotations: annotations.into_iter().collect(),
        }
    }
}
