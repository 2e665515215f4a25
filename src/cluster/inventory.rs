//! What is kept of the cluster's Services: their ports, their addresses and their findings.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::api::Object;
use super::record::{Tenancy, Usage};
use crate::engine::{Finding, Inspection, judge_address_conflict};
use crate::policy::{Policy, Settings};
use crate::service::{Endpoint, ReadError, Service, ServiceName, StringMap};

pub struct Summary {
    pub name: ServiceName,
    pub uid: String,
    pub tenancies: Box<[(i32, Tenancy)]>,
    /// Whether the API server or portkeeper chose its node ports.
    pub has_drawn_ports: bool,
    endpoints: Box<[(Endpoint, usize)]>,
    /// Terminating, or never shown to the webhook.
    is_exempt: bool,
    /// `None` when there is nothing to report.
    inspection: Option<Box<Inspection>>,
    /// What judged it, for the findings that depend on other Services.
    settings: Arc<Settings>,
}

impl Summary {
    /// `is_covered` says whether the webhook sees the Service at all.
    pub fn read(
        object: &Object,
        policy: &Policy,
        namespace_labels: Option<&StringMap>,
        is_covered: impl Fn(&ServiceName) -> bool,
    ) -> Result<Self, ReadError> {
        let mut service = Service::from_json(object.json())?;
        service.spec.apply_defaults(None);
        let settings = policy.select(&service.metadata, namespace_labels).settings;
        let name = service.name();
        let inspection = is_covered(&name).then(|| Inspection::of(&service, policy, settings));
        let tenancies: Box<[_]> = Usage::all_of(&service)
            .into_iter()
            .map(|(port, usage)| (port, Tenancy::held(usage, settings.retention)))
            .collect();
        let is_typed = || object.json().contains("\"f:nodePort\"");
        Ok(Self {
            name,
            uid: service.metadata.uid.to_string(),
            has_drawn_ports: !tenancies.is_empty() && !is_typed(),
            tenancies,
            endpoints: service.endpoints().into(),
            is_exempt: service.metadata.terminating || inspection.is_none(),
            inspection: inspection.filter(|inspection| !inspection.is_clean()).map(Box::new),
            settings: settings.clone(),
        })
    }

    pub fn tenancy(&self, port: i32) -> Option<&Tenancy> {
        let index = self.tenancies.binary_search_by_key(&port, |(port, _)| *port).ok()?;
        Some(&self.tenancies[index].1)
    }
}

#[derive(Default)]
pub struct Inventory {
    services: BTreeMap<ServiceName, Arc<Summary>>,
    holders: HashMap<i32, Arc<Summary>>,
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

    pub fn get(&self, name: &ServiceName) -> Option<&Arc<Summary>> {
        self.services.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &ServiceName> {
        self.services.keys()
    }

    pub fn holder(&self, port: i32) -> Option<&Tenancy> {
        self.holders.get(&port)?.tenancy(port)
    }

    pub fn held_ports(&self) -> impl Iterator<Item = i32> {
        self.holders.keys().copied()
    }

    pub fn has_namespace(&self, namespace: &str) -> bool {
        let first = ServiceName { namespace: namespace.to_owned(), name: String::new() };
        self.services.range(first..).next().is_some_and(|(name, _)| name.namespace == namespace)
    }

    /// Another Service on this external address and port.
    pub fn rival(&self, endpoint: &Endpoint, name: &ServiceName) -> Option<&ServiceName> {
        self.endpoints.get(endpoint)?.iter().map(|user| &user.name).find(|user| *user != name)
    }

    /// Returns the summary that it replaces.
    pub fn insert(&mut self, summary: Arc<Summary>) -> Option<Arc<Summary>> {
        let previous = self.remove(&summary.name);
        self.holders.extend(summary.tenancies.iter().map(|(port, _)| (*port, summary.clone())));
        for (endpoint, _) in &summary.endpoints {
            let users = self.endpoints.entry(*endpoint).or_default();
            users.insert(users.partition_point(|user| user.name < summary.name), summary.clone());
        }
        self.services.insert(summary.name.clone(), summary);
        previous
    }

    pub fn remove(&mut self, name: &ServiceName) -> Option<Arc<Summary>> {
        let summary = self.services.remove(name)?;
        for (port, _) in &summary.tenancies {
            // During a new listing, the port's next holder may be seen first.
            if self.holders.get(port).is_some_and(|holder| holder.name == *name) {
                self.holders.remove(port);
            }
        }
        for (endpoint, _) in &summary.endpoints {
            let Some(users) = self.endpoints.get_mut(endpoint) else { continue };
            if let Ok(index) = users.binary_search_by(|user| user.name.cmp(name)) {
                users.remove(index);
            }
            if users.is_empty() {
                self.endpoints.remove(endpoint);
            }
        }
        Some(summary)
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
