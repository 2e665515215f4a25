//! A set of label and annotation keys, in which `*` matches any text.

use foldhash::HashSet;
use wildmatch::WildMatch;

/// Every key of every review is looked up, so the two usual shapes skip the pattern matcher.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    exact: HashSet<String>,
    prefixes: Vec<String>,
    patterns: Vec<WildMatch>,
}

impl Keys {
    pub fn new(patterns: &[String]) -> Self {
        let mut keys = Self::default();
        for pattern in patterns {
            match pattern.find(['*', '?']).map(|index| pattern.split_at(index)) {
                None => drop(keys.exact.insert(pattern.clone())),
                Some((prefix, "*")) => keys.prefixes.push(prefix.to_owned()),
                Some(_) => keys.patterns.push(WildMatch::new(pattern)),
            }
        }
        keys
    }

    pub fn contains(&self, key: &str) -> bool {
        self.exact.contains(key)
            || self.prefixes.iter().any(|prefix| key.starts_with(prefix))
            || self.patterns.iter().any(|pattern| pattern.matches(key))
    }
}
