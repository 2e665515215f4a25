//! Finds the Services that a ServiceMonitor selects, without trying them all.

use foldhash::HashMap;

use super::PortRef;
use crate::policy::LabelSelector;
use crate::service::StringMap;

#[derive(Debug)]
pub struct Monitor {
    pub scope: Scope,
    pub ports: Box<[PortRef]>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    /// `None` for all.
    pub namespaces: Option<Box<[Box<str>]>>,
    pub selector: LabelSelector,
}

/// A Service's namespace and labels.
pub type Labelled<'s> = (&'s str, StringMap<'s>);

impl Scope {
    pub fn takes(&self, namespace: &str, labels: &StringMap) -> bool {
        self.namespaces.as_ref().is_none_or(|listed| listed.iter().any(|name| **name == *namespace))
            && self.selector.matches(labels)
    }
}

/// Positions in a list of Services.
pub struct Directory<'s> {
    services: &'s [Labelled<'s>],
    all: Vec<usize>,
    by_namespace: HashMap<&'s str, Vec<usize>>,
    by_label: HashMap<(&'s str, &'s str), Vec<usize>>,
}

impl<'s> Directory<'s> {
    pub fn of(services: &'s [Labelled<'s>]) -> Self {
        let all = (0..services.len()).collect();
        let mut directory = Self { services, all, by_namespace: HashMap::default(), by_label: HashMap::default() };
        for (at, (namespace, labels)) in services.iter().enumerate() {
            directory.by_namespace.entry(namespace).or_default().push(at);
            labels.iter().for_each(|label| directory.by_label.entry(label).or_default().push(at));
        }
        directory
    }

    /// Tries only the shortest list that must hold them all.
    pub fn within(&'s self, scope: &'s Scope) -> impl Iterator<Item = usize> {
        let by_namespace = match scope.namespaces.as_deref() {
            Some([only]) => self.by_namespace.get(&**only),
            _ => Some(&self.all),
        };
        let lists = scope.selector.labels().map(|label| self.by_label.get(&label)).chain([by_namespace]);
        let shortest = lists.min_by_key(|list| list.map_or(0, Vec::len)).flatten();
        shortest.into_iter().flatten().copied().filter(|at| {
            let (namespace, labels) = &self.services[*at];
            scope.takes(namespace, labels)
        })
    }
}
