//! Which scope a Service belongs to.

use std::sync::Arc;

use regex::Regex;

use super::file::MatchFile;
use super::selector::LabelSelector;
use super::{Invalid, Settings};
use crate::service::{Metadata, NAMESPACE_NAME_LABEL, StringMap};

pub struct Scope {
    pub settings: Arc<Settings>,
    namespace_regex: Option<Regex>,
    namespace_selector: Option<LabelSelector>,
    object_selector: Option<LabelSelector>,
}

impl Scope {
    pub(super) fn new(settings: Settings, given: MatchFile, path: &str) -> Result<Self, Invalid> {
        let regex = given.namespace_regex.as_deref().map(Regex::new).transpose().map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Invalid::new(format!("{path}.namespaceRegex"), format!("not a regular expression: {cause}"))
        })?;
        for (key, selector) in
            [("namespaceSelector", &given.namespace_selector), ("objectSelector", &given.object_selector)]
        {
            if let Some(selector) = selector {
                selector.validate(&format!("{path}.{key}"))?;
            }
        }
        Ok(Self {
            settings: Arc::new(settings),
            namespace_regex: regex,
            namespace_selector: given.namespace_selector,
            object_selector: given.object_selector,
        })
    }

    pub fn name(&self) -> &str {
        self.settings.scope.as_deref().unwrap_or_default()
    }

    /// The namespace labels that the scope looks at.
    pub fn namespace_keys(&self) -> impl Iterator<Item = &str> {
        self.namespace_selector.iter().flat_map(LabelSelector::keys)
    }

    /// `None` if the answer depends on namespace labels that weren't given.
    pub(super) fn matches(&self, service: &Metadata, namespace_labels: Option<&StringMap>) -> Option<bool> {
        if self.object_selector.as_ref().is_some_and(|selector| !selector.matches(&service.labels))
            || self.namespace_regex.as_ref().is_some_and(|regex| !regex.is_match(&service.namespace))
        {
            return Some(false);
        }
        match (&self.namespace_selector, namespace_labels) {
            (None, _) => Some(true),
            (Some(selector), Some(labels)) => Some(selector.matches(labels)),
            (Some(selector), None) => selector
                .keys()
                .all(|key| key == NAMESPACE_NAME_LABEL)
                .then(|| selector.matches(&StringMap::from_iter([(NAMESPACE_NAME_LABEL, &*service.namespace)]))),
        }
    }
}
