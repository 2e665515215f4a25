//! What is kept of the cluster's Services: their addresses, their findings and a copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Addresses;
use super::copy::{Compressed, MAX_COPIES};
use crate::cluster::Coverage;
use crate::engine::{Inspection, judge_address_conflict, judge_wiring};
use crate::policy::{Policy, Settings};
use crate::service::{Endpoint, Namespace, Service, ServiceName};
use crate::wiring::{Fault, Offer, References};

pub struct Summary {
    pub name: ServiceName,
    pub copy: Compressed,
    pub uid: String,
    endpoints: Box<[(Endpoint, usize)]>,
    /// Terminating, or never shown to the webhook.
    pub is_exempt: bool,
    offer: Offer,
    /// `None` when there is nothing to report.
    inspection: Option<Box<Inspection>>,
    /// What judged it, for the findings that depend on other Services.
    pub settings: Arc<Settings>,
}

impl Summary {
    /// `service` has its defaults applied.
    pub fn of(service: &Service, policy: &Policy, namespace: Option<&Namespace>, coverage: &Coverage) -> Self {
        let (settings, is_covered) =
            (policy.select(&service.metadata, namespace).settings, coverage.includes(&service.metadata));
        let inspection = is_covered.then(|| Inspection::of(service, policy, &settings, namespace));
        Self {
            name: service.name(),
            copy: Compressed::default(),
            uid: service.metadata.uid.to_string(),
            endpoints: service.endpoints().into(),
            offer: Offer::of(service),
            is_exempt: service.metadata.terminating || !is_covered,
            inspection: inspection.filter(|inspection| !inspection.is_clean()).map(Box::new),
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
        (!inspection.is_clean()).then(|| Audited { name: self.name.clone(), uid: self.uid.clone(), inspection })
    }
}

#[derive(Default)]
pub struct Inventory {
    services: BTreeMap<ServiceName, Arc<Summary>>,
    pub addresses: Arc<Addresses>,
    copied_bytes: usize,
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
        self.services.keys()
    }

    pub fn within(&self, namespace: &str) -> impl Iterator<Item = &Arc<Summary>> {
        let first = ServiceName { namespace: namespace.to_owned(), name: String::new() };
        self.services.range(first..).map(|(_, summary)| summary).take_while(move |one| one.name.namespace == namespace)
    }

    pub fn is_current(&self, summary: &Arc<Summary>) -> bool {
        self.services.get(&summary.name).is_some_and(|current| Arc::ptr_eq(current, summary))
    }

    pub fn room_for_copies(&self) -> usize {
        MAX_COPIES.saturating_sub(self.copied_bytes)
    }

    pub fn insert(&mut self, summary: Summary) {
        let summary = Arc::new(summary);
        let old = self.services.insert(summary.name.clone(), summary.clone());
        self.addresses.replace(&summary.name, old.as_ref().map_or(&[], |old| &old.endpoints), &summary.endpoints);
        self.copied_bytes = self.copied_bytes + summary.copy.size() - old.map_or(0, |old| old.copy.size());
    }

    pub fn remove(&mut self, name: &ServiceName) {
        let Some(old) = self.services.remove(name) else { return };
        self.addresses.replace(name, &old.endpoints, &[]);
        self.copied_bytes -= old.copy.size();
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
