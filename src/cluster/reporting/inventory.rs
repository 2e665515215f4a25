//! What is kept of the cluster's Services: their addresses, their findings and a copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::Addresses;
use super::copy::{Compressed, MAX_COPIES};
use crate::cluster::Coverage;
use crate::engine::{Inspection, judge_address_conflict, judge_wiring};
use crate::policy::{Policy, Settings};
use crate::service::{Endpoint, Namespace, Service, ServiceName};
use crate::wiring::{Fault, Offer, References};

pub struct Summary {
    pub name: Arc<ServiceName>,
    pub copy: Compressed,
    pub uid: Box<str>,
    endpoints: Box<[(Endpoint, usize)]>,
    /// Terminating, or never shown to the webhook.
    pub is_exempt: bool,
    offer: Offer,
    /// `None` when there is nothing to report.
    inspection: Option<Arc<Inspection>>,
    /// What judged it, for the findings that depend on other Services.
    pub settings: Arc<Settings>,
}

impl Summary {
    /// `service` has its defaults applied.
    pub fn of(service: &Service, policy: &Policy, namespace: Option<&Namespace>, coverage: &Coverage) -> Self {
        let (settings, is_covered) =
            (policy.select(&service.metadata, namespace).settings, coverage.includes(&service.metadata));
        let inspection = is_covered.then(|| Inspection::of(service, policy, &settings, namespace));
        let offer = Offer::of(service);
        Self {
            name: offer.name.clone(),
            copy: Compressed::default(),
            uid: (*service.metadata.uid).into(),
            endpoints: service.endpoints().into(),
            offer,
            is_exempt: service.metadata.terminating || !is_covered,
            inspection: inspection.filter(|inspection| !inspection.is_clean()).map(Arc::new),
            settings,
        }
    }

    /// `None` if there is nothing to report.
    pub fn audit(&self, addresses: &Addresses, broken: &[Fault]) -> Option<Audited> {
        let mut inspection = self.inspection.as_deref().cloned().unwrap_or_default();
        for (endpoint, index) in self.endpoints.iter().filter(|_| !self.is_exempt) {
            if let Some(rival) = addresses.rival(endpoint, &self.name) {
                inspection.findings.extend(judge_address_conflict(&self.settings, *endpoint, *index, &rival));
            }
        }
        if !self.is_exempt {
            inspection.findings.extend(judge_wiring(&self.settings, &self.name.namespace, broken));
        }
        (!inspection.is_clean()).then(|| Audited { name: (*self.name).clone(), uid: self.uid.to_string(), inspection })
    }
}

#[derive(Default)]
pub struct Inventory {
    services: BTreeMap<Arc<ServiceName>, Arc<Summary>>,
    inspections: Inspections,
    pub addresses: Arc<Addresses>,
    copied_bytes: usize,
}

/// Services from one chart or one habit have the same findings. Each set is kept once, with the count of its Services.
#[derive(Default)]
struct Inspections(HashMap<Arc<Inspection>, usize>);

impl Inspections {
    fn share(&mut self, inspection: &Inspection) -> Arc<Inspection> {
        // A clone has no spare capacity.
        let shared =
            self.0.get_key_value(inspection).map_or_else(|| Arc::new(inspection.clone()), |(known, _)| known.clone());
        *self.0.entry(shared.clone()).or_default() += 1;
        shared
    }

    fn release(&mut self, inspection: &Inspection) {
        match self.0.get_mut(inspection) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.0.remove(inspection)),
        }
    }
}

/// One Service with something to report.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Audited {
    #[serde(flatten)]
    pub name: ServiceName,
    #[serde(skip)]
    pub uid: String,
    #[serde(flatten)]
    pub inspection: Inspection,
}

impl Inventory {
    pub fn service_count(&self) -> usize {
        self.services.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &ServiceName> {
        self.services.keys().map(|name| &**name)
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<Summary>> {
        let first = ServiceName { namespace: namespace.to_owned(), name: String::new() };
        self.services
            .range::<ServiceName, _>(first..)
            .map(|(_, summary)| summary)
            .take_while(move |one| one.name.namespace == namespace)
    }

    pub fn version_of(&self, name: &ServiceName) -> Option<u64> {
        self.services.get(name).map(|summary| summary.copy.version)
    }

    pub fn is_current(&self, summary: &Arc<Summary>) -> bool {
        self.services.get(&summary.name).is_some_and(|current| Arc::ptr_eq(current, summary))
    }

    pub fn room_for_copies(&self) -> usize {
        MAX_COPIES.saturating_sub(self.copied_bytes)
    }

    pub fn insert(&mut self, mut summary: Summary) {
        summary.inspection = summary.inspection.map(|inspection| self.inspections.share(&inspection));
        let summary = Arc::new(summary);
        // A map keeps the key that it has, which would be a second copy of the name.
        let old = self.services.remove(&summary.name);
        self.addresses.replace(&summary.name, old.as_ref().map_or(&[], |old| &old.endpoints), &summary.endpoints);
        self.copied_bytes += summary.copy.size();
        self.services.insert(summary.name.clone(), summary);
        if let Some(old) = old {
            self.give_back(&old);
        }
    }

    pub fn remove(&mut self, name: &ServiceName) {
        let Some(old) = self.services.remove(name) else { return };
        self.addresses.replace(name, &old.endpoints, &[]);
        self.give_back(&old);
    }

    fn give_back(&mut self, old: &Summary) {
        self.copied_bytes -= old.copy.size();
        if let Some(inspection) = &old.inspection {
            self.inspections.release(inspection);
        }
    }

    /// The Services with something to report, by name. The work is done as they are taken, and needs no lock on this.
    pub fn audit(&self, references: Arc<References>) -> impl Iterator<Item = Audited> + use<> {
        let (summaries, addresses) = (self.services.values().cloned().collect::<Vec<_>>(), self.addresses.clone());
        let audit = move || {
            let broken = references.broken(&summaries.iter().map(|summary| &summary.offer).collect::<Vec<_>>());
            summaries.into_iter().zip(broken).filter_map(move |(summary, broken)| summary.audit(&addresses, &broken))
        };
        std::iter::once_with(audit).flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_findings_are_kept_once_and_go_with_their_last_service() {
        let (policy, mut inventory) = (Policy::load(None).unwrap(), Inventory::default());
        let mut kept_after = |name: &str, port: i32| {
            let json = format!(r#"{{"metadata": {{"name": "{name}"}}, "spec": {{"ports": [{{"port": {port}}}]}}}}"#);
            inventory.insert(Summary::of(
                &Service::stored(&json).unwrap(),
                &policy,
                None,
                &Coverage::as_shipped("own"),
            ));
            inventory.inspections.0.len()
        };
        // Only 3306 has something to report: its appProtocol.
        let writes = [("a", 3306), ("b", 3306), ("b", 3306), ("a", 80), ("b", 80)];
        assert_eq!(writes.map(|(name, port)| kept_after(name, port)), [1, 1, 1, 1, 0]);
    }

    #[test]
    fn reviews_and_changes_go_on_while_the_findings_are_read() {
        let (policy, inventory) = (Policy::load(None).unwrap(), std::sync::Mutex::new(Inventory::default()));
        let add = |name: &str| {
            let spec = r#"{"externalIPs": ["192.0.2.1"], "ports": [{"port": 80}]}"#;
            let json = format!(r#"{{"metadata": {{"namespace": "n", "name": "{name}"}}, "spec": {spec}}}"#);
            let service = Service::stored(&json).unwrap();
            inventory.try_lock().unwrap().insert(Summary::of(&service, &policy, None, &Coverage::as_shipped("own")));
            (service.name(), service.endpoints()[0].0)
        };
        let [(a, endpoint), (b, _)] = ["a", "b"].map(add);
        let (addresses, mut audit) =
            inventory.lock().map(|held| (held.addresses.clone(), held.audit(Arc::default()))).unwrap();
        assert_eq!(audit.next().unwrap().name, a);
        add("c");
        let held = inventory.try_lock().unwrap();
        assert_eq!(addresses.rival(&endpoint, &a), Some(b));
        assert_eq!((audit.count(), held.audit(Arc::default()).count()), (1, 3));
    }
}
