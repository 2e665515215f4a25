//! Kubernetes label selectors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Invalid;
use crate::service::StringMap;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    #[serde(default)]
    match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }

    /// Its `matchLabels`.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.match_labels.iter().map(|(key, value)| (&**key, &**value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let required = self.match_expressions.iter().map(|requirement| &requirement.key);
        self.match_labels.keys().chain(required).map(String::as_str)
    }

    pub(super) fn validate(&self, path: &str) -> Result<(), Invalid> {
        for (index, Requirement { operator, values, .. }) in self.match_expressions.iter().enumerate() {
            let problem = match operator {
                Operator::In | Operator::NotIn if values.is_empty() => "needs values",
                Operator::Exists | Operator::DoesNotExist if !values.is_empty() => "takes no values",
                _ => continue,
            };
            let path = format!("{path}.matchExpressions[{index}].values");
            return Err(Invalid::new(path, format!("the operator {operator:?} {problem}")));
        }
        Ok(())
    }
}

impl Requirement {
    fn matches(&self, labels: &StringMap) -> bool {
        let value = labels.get(&self.key);
        let listed = || self.values.iter().any(|listed| Some(listed.as_str()) == value);
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}
