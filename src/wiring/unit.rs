//! Judges Services among the objects that are present with them.

use std::sync::Arc;

use foldhash::HashMap;

use super::pods::Pods;
use super::selection::Selection;
use super::workload::{Labels, Workload, comparable};
use super::{Fault, Kind, Object, Offer, Place, Problem, References, Referrer, near_miss};
use crate::service::{Mark, Port, Service, ServiceType, Target, Transport};

/// An object other than a Service, cut down to what matters here.
#[derive(Debug)]
pub struct Part(Role);

#[derive(Debug)]
enum Role {
    Referrer(Referrer),
    Workload(Workload),
}

impl Part {
    /// `namespace` is that of an object that names none. `None` if nothing in it matters.
    pub fn read(kind: &Kind, json: &str, namespace: &str, place: Option<Place>) -> Option<Self> {
        match kind.is_workload() {
            true => Workload::read(kind, json, namespace, place).map(Role::Workload),
            false => Referrer::read_at(kind, json, namespace, place).map(Role::Referrer),
        }
        .map(Self)
    }
}

#[derive(Default)]
pub struct Unit {
    references: References,
    workloads: Vec<Workload>,
}

/// A Service with its defaults applied, and its place if it is a manifest.
type Member<'s> = (&'s Service<'s>, Option<&'s Place>);

impl Unit {
    pub fn add(&mut self, part: Part) {
        match part.0 {
            Role::Referrer(referrer) => self.references.insert(referrer),
            Role::Workload(workload) => self.workloads.push(workload),
        }
    }

    /// The faults of each Service, whether or not their rules are on.
    pub fn judge(&self, services: &[Member]) -> Vec<Vec<Fault>> {
        let offer = |(service, place): &Member| {
            let mut offer = Offer::of(service);
            offer.input = place.map(|place| place.input);
            offer
        };
        let mut all_faults = match self.references.is_empty() {
            true => vec![Vec::new(); services.len()],
            false => self.references.broken(&services.iter().map(offer).collect::<Vec<_>>().iter().collect::<Vec<_>>()),
        };
        let pods = Pods::of(&self.workloads);
        let mut selections: HashMap<(&str, Labels), (Selection, Backend)> = HashMap::default();
        let mut targets = Targets::default();
        for (member @ (service, _), faults) in services.iter().zip(&mut all_faults) {
            faults.extend(pods.host_port_conflicts(&service.spec));
            let (namespace, selector) = (&*service.metadata.namespace, comparable(service.spec.selector.iter()));
            if selector.is_empty() || service.spec.service_type() == ServiceType::ExternalName {
                continue;
            }
            let number = selections.len();
            let (selection, backend) = selections.entry((namespace, selector.clone())).or_insert_with(|| {
                let selection = Selection::of(&pods.selected(namespace, &selector));
                let backend = selection.server.map_or(Backend::Selector(number), |server| Backend::Workload(server));
                (selection, backend)
            });
            faults.extend(selection.is_empty.then(|| near_miss::find(&pods, service, &selector)).flatten());
            faults.extend(selection.target_faults(service));
            faults.extend(selection.width_faults(service));
            faults.extend(targets.compare(*member, *backend, selection));
        }
        all_faults
    }
}

/// Equal for Services that reach the same pods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Backend {
    Workload(*const Workload),
    /// The pods are absent, and the selectors equal.
    Selector(usize),
}

type User<'s> = (Member<'s>, &'s Port<'s>);

/// The first Service to use each target.
#[derive(Default)]
struct Targets<'s> {
    with_app_protocol: HashMap<(Backend, Target<'s>, Transport), User<'s>>,
    by_name: HashMap<(Backend, &'s Target<'s>), User<'s>>,
}

impl<'s> Targets<'s> {
    fn compare(&mut self, member: Member<'s>, backend: Backend, selection: &Selection) -> Vec<Fault> {
        let mut faults = Vec::new();
        let mut add = |(other, place): Member, problem| {
            let (namespace, name) = (&*other.metadata.namespace, &*other.metadata.name);
            if name != &*member.0.metadata.name {
                let place = place.cloned().map(Box::new);
                let other = Arc::new(Object { kind: "Service", namespace: namespace.into(), name: name.into(), place });
                faults.push(Fault { other, problem });
            }
        };
        for (index, port) in member.0.spec.ports.iter().enumerate() {
            let (target, transport) = (|| port.target.to_static(), port.transport());
            if let Some(ours) = port.app_protocol.as_deref().filter(|_| port.filled.app_protocol != Mark::Ours) {
                let resolved = selection.resolve(&port.target, transport).map_or(port.target.clone(), Target::Number);
                let (other, first) =
                    *self.with_app_protocol.entry((backend, resolved, transport)).or_insert((member, port));
                if let Some(theirs) = first.app_protocol.as_deref().filter(|theirs| *theirs != ours) {
                    let (ours, theirs) = (ours.to_owned(), theirs.to_owned());
                    add(other, Problem::AppProtocols { index, target: target(), ours, theirs });
                }
            }
            // Where the pods are present, they say which of the two is wrong.
            if matches!((&port.target, backend), (Target::Name(_), Backend::Selector(_))) {
                let (other, first) = *self.by_name.entry((backend, &port.target)).or_insert((member, port));
                if first.transport() != transport {
                    let theirs = first.transport();
                    add(other, Problem::Transports { index, target: target(), ours: transport, theirs });
                }
            }
        }
        faults
    }
}
