//! The index of referrers, and the references that don't fit.

use std::sync::Arc;

use foldhash::HashMap;

use super::monitors::{Directory, Monitor};
use super::{Fault, Kind, Object, Offer, PortRef, Problem, Referrer};
use crate::service::{Service, ServiceName};

/// Most faults that one Service is given for its references.
const MAX_FAULTS: usize = 100;

#[derive(Clone, Default)]
pub struct References {
    /// Those that name their Services.
    referrers: HashMap<Arc<Object>, Arc<Referrer>>,
    by_service: HashMap<ServiceName, Vec<Arc<Referrer>>>,
    monitors: HashMap<Arc<Object>, Arc<Monitor>>,
}

type Reference<'r> = (&'r Arc<Object>, &'r PortRef);

impl Referrer {
    fn services(&self) -> impl Iterator<Item = &ServiceName> {
        self.named.chunk_by(|a, b| a.0 == b.0).map(|same| &same[0].0)
    }

    fn ports_of<'r>(&'r self, service: &ServiceName) -> impl Iterator<Item = &'r PortRef> {
        let first = self.named.partition_point(|(name, _)| name < service);
        self.named[first..].iter().take_while(move |(name, _)| name == service).map(|(_, port)| port)
    }
}

impl References {
    /// Takes in an object that was added or changed. `namespace` is empty for a kind that has none.
    pub fn apply(&mut self, kind: &Kind, namespace: &str, name: &str, json: &str) {
        match Referrer::read(kind, json) {
            Some(referrer) => self.insert(referrer),
            None => self.delete(kind, namespace, name),
        }
    }

    pub fn delete(&mut self, kind: &Kind, namespace: &str, name: &str) {
        self.remove(&Object { kind: kind.kind, namespace: namespace.into(), name: name.into(), place: None });
    }

    /// Puts a new list in the place of all of one kind.
    pub fn replace(&mut self, kind: &Kind, listed: impl IntoIterator<Item = Referrer>) {
        self.monitors.retain(|object, _| object.kind != kind.kind);
        self.referrers.retain(|object, _| object.kind != kind.kind);
        self.by_service.retain(|_, referrers| {
            referrers.retain(|referrer| referrer.object.kind != kind.kind);
            !referrers.is_empty()
        });
        listed.into_iter().for_each(|referrer| self.insert(referrer));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.referrers.is_empty() && self.monitors.is_empty()
    }

    pub(super) fn insert(&mut self, referrer: Referrer) {
        self.remove(&referrer.object);
        if let Some(monitor) = referrer.monitor {
            self.monitors.insert(referrer.object, monitor);
            return;
        }
        let referrer = Arc::new(referrer);
        for service in referrer.services() {
            self.by_service.entry(service.clone()).or_insert_with(|| Vec::with_capacity(1)).push(referrer.clone());
        }
        self.referrers.insert(referrer.object.clone(), referrer);
    }

    fn remove(&mut self, object: &Object) {
        self.monitors.remove(object);
        let Some(referrer) = self.referrers.remove(object) else { return };
        for service in referrer.services() {
            let Some(list) = self.by_service.get_mut(service) else { continue };
            list.retain(|listed| !Arc::ptr_eq(listed, &referrer));
            if list.is_empty() {
                self.by_service.remove(service);
            }
        }
    }

    /// The references that fitted `old` and don't fit `new`. An update that keeps its ports costs one comparison.
    pub fn broken_by(&self, old: &Service, new: &Service) -> Vec<Fault> {
        let (before, after) = (&old.spec.ports, &new.spec.ports);
        let keeps_ports = old.spec.type_name == new.spec.type_name
            && before.len() <= after.len()
            && before.iter().zip(after).all(|(a, b)| a.name == b.name && a.key() == b.key() && a.target == b.target);
        if keeps_ports {
            return Vec::new();
        }
        let (namespace, labels) = (&new.metadata.namespace, &new.metadata.labels);
        let (old, new) = (Offer::of(old), Offer::of(new));
        let mut references = Vec::new();
        for referrer in self.by_service.get(&*new.name).into_iter().flatten() {
            references.extend(referrer.ports_of(&new.name).map(|port| (&referrer.object, port)));
        }
        for (object, monitor) in self.monitors.iter().filter(|(_, monitor)| monitor.scope.takes(namespace, labels)) {
            references.extend(monitor.ports.iter().map(|port| (object, port)));
        }
        references.retain(|(_, port)| old.has(port) && !new.has(port));
        faults(references, |port| Problem::ReferenceRemoved { port: port.clone() })
    }

    /// For each of `offers`, the references to it that don't fit. It takes all Services at once, because a reference
    /// that may mean several is content with any one, and is otherwise reported on the first.
    pub fn broken(&self, offers: &[&Offer]) -> Vec<Vec<Fault>> {
        let mut broken = vec![Vec::new(); offers.len()];
        self.find_by_name(offers, &mut broken);
        if !self.monitors.is_empty() {
            self.find_by_label(offers, &mut broken);
        }
        let describe = |(references, offer): (_, &&Offer)| {
            faults(references, |port| Problem::ReferenceMissing { port: port.clone(), offered: offer.instead_of(port) })
        };
        broken.into_iter().zip(offers).map(describe).collect()
    }

    fn find_by_name<'r>(&'r self, offers: &[&Offer], broken: &mut [Vec<Reference<'r>>]) {
        // Files may hold several Services of one name. Each is listed under its own file, and under none.
        let mut namesakes: HashMap<(&ServiceName, Option<usize>), Vec<usize>> = HashMap::default();
        for (at, offer) in offers.iter().enumerate().filter(|(_, offer)| self.by_service.contains_key(&*offer.name)) {
            for input in [None].into_iter().chain(offer.input.map(Some)) {
                namesakes.entry((&*offer.name, input)).or_default().push(at);
            }
        }
        let mut verdicts = HashMap::default();
        for (object, referrer) in &self.referrers {
            for (service, port) in &referrer.named {
                let meant = |input| namesakes.get_key_value(&(service, input));
                let Some((key, meant)) = meant(object.input()).or_else(|| meant(None)) else { continue };
                let judge = || blamed(offers, meant.iter().copied(), port);
                let blamed =
                    if meant.len() == 1 { judge() } else { *verdicts.entry((key, port)).or_insert_with(judge) };
                if let Some(at) = blamed {
                    broken[at].push((object, port));
                }
            }
        }
    }

    fn find_by_label<'r>(&'r self, offers: &[&Offer], broken: &mut [Vec<Reference<'r>>]) {
        let services: Vec<_> = offers.iter().map(|offer| offer.labelled()).collect();
        let (directory, mut verdicts) = (Directory::of(&services), HashMap::default());
        for (object, Monitor { scope, ports }) in self.monitors.iter().map(|(object, monitor)| (object, &**monitor)) {
            for port in ports {
                let verdict = verdicts.entry((scope, port));
                let blamed = *verdict.or_insert_with(|| blamed(offers, directory.within(scope), port));
                if let Some(at) = blamed {
                    broken[at].push((object, port));
                }
            }
        }
    }
}

/// The first of the Services that a reference may mean, if none of them has the port.
fn blamed(offers: &[&Offer], meant: impl Iterator<Item = usize>, port: &PortRef) -> Option<usize> {
    let mut meant = meant.peekable();
    let first = meant.peek().copied();
    first.filter(|_| !meant.any(|at| offers[at].has(port)))
}

/// Sorted, so that every replica says the same.
fn faults(mut broken: Vec<Reference>, problem: impl Fn(&PortRef) -> Problem) -> Vec<Fault> {
    broken.sort_unstable();
    let fault = |(object, port): Reference| Fault { other: object.clone(), problem: problem(port) };
    broken.into_iter().take(MAX_FAULTS).map(fault).collect()
}
