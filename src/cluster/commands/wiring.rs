//! Lists what refers to Services and what they select, and adds the wiring findings to an audit.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Client;
use kube::api::ListParams;

use super::Filter;
use crate::cluster::Error;
use crate::cluster::api::{self, Object};
use crate::cluster::reporting::Audited;
use crate::engine::{Inspection, judge_wiring};
use crate::policy::Settings;
use crate::service::Service;
use crate::wiring::{Kind, Part, REFERRERS, Unit, WORKLOADS};

/// The cluster as one unit.
#[derive(Default)]
pub struct Wiring {
    /// Each with the settings that judge it, unless it is exempt.
    services: Vec<(Object, Option<Arc<Settings>>)>,
    unit: Unit,
    /// The resources that the user may not list, such as `deployments.apps`.
    pub unlisted: Vec<String>,
}

impl Wiring {
    pub fn add_service(&mut self, service: Object, settings: Option<Arc<Settings>>) {
        self.services.push((service, settings));
    }

    pub async fn list_the_rest(&mut self, client: &Client, filter: &Filter) -> Result<(), Error> {
        for kind in REFERRERS.iter().chain(WORKLOADS) {
            self.list(client, kind, filter).await?;
        }
        Ok(())
    }

    async fn list(&mut self, client: &Client, kind: &Kind, filter: &Filter) -> Result<(), Error> {
        for api_version in kind.api_versions {
            let resource = api::Kind { api_version, kind: kind.kind, plural: kind.plural };
            let api =
                if kind.is_namespaced() { filter.widest_api(client, resource).await } else { resource.all(client) };
            let listed = api::list(&api, ListParams::default(), |object| {
                if let Some(part) = Part::read(kind, object.json(), "", None) {
                    self.unit.add(part);
                }
            });
            match listed.await {
                Ok(()) => break,
                Err(error) if error.status() == Some(404) => {}
                // The API server refuses before it looks whether the resource exists.
                Err(error) if error.status() == Some(403) && !is_served(client, api_version, kind).await => {}
                // An aggregated API, such as OpenShift's, may be down.
                Err(error) if error.status().is_some() => {
                    self.unlisted.push(format!("{}.{}", kind.plural, kind.group()).trim_end_matches('.').to_owned());
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// `audited` with the wiring findings, by name.
    pub fn add_to(&self, audited: impl Iterator<Item = Audited>) -> Vec<Audited> {
        let mut by_name: BTreeMap<_, _> = audited.map(|service| (service.name.clone(), service)).collect();
        let (services, settings): (Vec<Service>, Vec<Option<&Settings>>) = self
            .services
            .iter()
            .filter_map(|(object, by)| Some((Service::stored(object.json()).ok()?, by.as_deref())))
            .unzip();
        let faults = self.unit.judge(&services.iter().map(|service| (service, None)).collect::<Vec<_>>());
        for ((service, settings), faults) in services.iter().zip(settings).zip(faults) {
            let findings = settings.map(|settings| judge_wiring(settings, &service.metadata.namespace, &faults));
            let Some(findings) = findings.filter(|findings| !findings.is_empty()) else { continue };
            let (name, uid) = (service.name(), service.metadata.uid.to_string());
            let entry = by_name.entry(name.clone()).or_insert(Audited { name, uid, inspection: Inspection::default() });
            entry.inspection.findings.extend(findings);
        }
        by_name.into_values().collect()
    }
}

/// Every user may ask that.
async fn is_served(client: &Client, api_version: &str, kind: &Kind) -> bool {
    let resources = match kind.group() {
        "" => return true,
        _ => client.list_api_group_resources(api_version).await.map_err(Error::from),
    };
    match resources {
        Ok(list) => list.resources.iter().any(|resource| resource.name == kind.plural),
        Err(error) => error.status() != Some(404),
    }
}
