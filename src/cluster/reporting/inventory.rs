//! What is kept of the cluster's Services: their addresses and their findings.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::Coverage;
use crate::engine::{Finding, Inspection, judge_address_conflict};
use crate::policy::{Policy, Settings};
use crate::service::{Endpoint, Namespace, Service, ServiceName};

pub struct Summary {
    name: ServiceName,
    uid: String,
    endpoints: Box<[(Endpoint, usize)]>,
    /// Terminating, or never shown to the webhook.
    is_exempt: bool,
    /// `None` when there is nothing to report.
    inspection: Option<Box<Inspection>>,
    /// What judged it, for the findings that depend on other Services.
    settings: Arc<Settings>,
}

impl Summary {
    /// `service` has its defaults applied.
    pub fn of(service: &Service, policy: &Policy, namespace: Option<&Namespace>, coverage: &Coverage) -> Self {
        let (settings, is_covered) =
            (policy.select(&service.metadata, namespace).settings, coverage.includes(&service.metadata));
        let inspection = is_covered.then(|| Inspection::of(service, policy, settings, namespace));
        Self {
            name: service.name(),
            uid: service.metadata.uid.to_string(),
            endpoints: service.endpoints().into(),
            is_exempt: service.metadata.terminating || !is_covered,
            inspection: inspection.filter(|inspection| !inspection.is_clean()).map(Box::new),
            settings: settings.clone(),
        }
    }
}

#[derive(Default)]
pub struct Inventory {
    services: BTreeMap<ServiceName, Arc<Summary>>,
    /// Sorted by name, so that every replica names the same rival.
    endpoints: HashMap<Endpoint, Vec<Arc<Summary>>>,
}

/// One Service with something to report.
#[derive(serde::Serialize)]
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

    pub fn has_namespace(&self, namespace: &str) -> bool {
        let first = ServiceName { namespace: namespace.to_owned(), name: String::new() };
        self.services.range(first..).next().is_some_and(|(name, _)| name.namespace == namespace)
    }

    /// Another Service on this external address and port.
    pub fn rival(&self, endpoint: &Endpoint, name: &ServiceName) -> Option<&ServiceName> {
        self.endpoints.get(endpoint)?.iter().map(|user| &user.name).find(|user| *user != name)
    }

    pub fn insert(&mut self, summary: Summary) {
        self.remove(&summary.name);
        let summary = Arc::new(summary);
        for (endpoint, _) in &summary.endpoints {
            let users = self.endpoints.entry(*endpoint).or_default();
            users.insert(users.partition_point(|user| user.name < summary.name), summary.clone());
        }
        self.services.insert(summary.name.clone(), summary);
    }

    pub fn remove(&mut self, name: &ServiceName) {
        let Some(summary) = self.services.remove(name) else { return };
        for (endpoint, _) in &summary.endpoints {
            let Some(users) = self.endpoints.get_mut(endpoint) else { continue };
            if let Ok(index) = users.binary_search_by(|user| user.name.cmp(name)) {
                users.remove(index);
            }
            if users.is_empty() {
                self.endpoints.remove(endpoint);
            }
        }
    }

    /// The Services with something to report, by name.
    pub fn audit(&self) -> impl Iterator<Item = Audited> {
        self.services.values().filter_map(|summary| {
            let mut inspection = summary.inspection.as_deref().cloned().unwrap_or_default();
            inspection.findings.extend(self.conflicts(summary));
            (!inspection.is_clean()).then(|| Audited {
                name: summary.name.clone(),
                uid: summary.uid.clone(),
                inspection,
            })
        })
    }

    fn conflicts(&self, summary: &Summary) -> impl Iterator<Item = Finding> {
        summary.endpoints.iter().filter(|_| !summary.is_exempt).flat_map(|(endpoint, index)| {
            let rival = self.rival(endpoint, &summary.name);
            rival.map(|rival| judge_address_conflict(&summary.settings, *endpoint, *index, rival)).unwrap_or_default()
        })
    }
}
