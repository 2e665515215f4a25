//! Reads and judges every Service in a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;

use futures_util::TryStreamExt;
use kube::Client;
use kube::api::ListParams;

use super::{Filter, RefusedPool, Tenants, Wiring};
use crate::cluster::Error;
use crate::cluster::api::{self, Listed, SERVICES};
use crate::cluster::registration::Registration;
use crate::cluster::reporting::{Audited, Inventory, Summary};
use crate::cluster::view::AuditView;
use crate::document::Source;
use crate::engine::Inspection;
use crate::policy::{Granted, Policy, Rule};
use crate::service::{Service, ServiceName};

pub struct Audit {
    pub service_count: usize,
    /// Those with something to report, by name.
    pub services: Vec<Audited>,
    pub unreadable: Vec<String>,
    pub exceptions: Vec<Granted>,
    pub refused_pools: Vec<RefusedPool>,
    /// The resources that the wiring was judged without.
    pub unlisted: Vec<String>,
}

/// `progress` gets the number of Services read and, if it is known, the number to come.
pub async fn run(
    client: &Client,
    policy: &Policy,
    own_namespace: &str,
    filter: &Filter,
    mut progress: impl FnMut(usize, Option<i64>),
) -> Result<Audit, Error> {
    let tenants = Tenants::read(client, policy, own_namespace, filter).await?;
    // Listing Services is enough of a right.
    let coverage = Registration::read(client).await.or_else(Error::unless_forbidden)?.coverage(own_namespace);
    let mut inventory = Inventory::default();
    let (mut unreadable, mut wiring) = (Vec::new(), Wiring::default());
    let mut listing = pin!(api::listing(filter.widest_api(client, SERVICES).await, ListParams::default()));
    while let Some(listed) = listing.try_next().await? {
        match listed {
            Listed::EndOfPage(page) => progress(inventory.service_count(), page.remaining_item_count),
            Listed::Object(object) => match Service::stored(object.json()) {
                Ok(service) => {
                    let summary = Summary::of(&service, policy, tenants.get(object.namespace()), &coverage);
                    let settings = (!summary.is_exempt).then(|| summary.settings.clone());
                    inventory.insert(summary);
                    wiring.add_service(object, settings);
                }
                Err(_) if !filter.includes(&object.service_name()) => {}
                Err(error) => unreadable.push(format!("{}: {error}", object.service_name())),
            },
        }
    }
    wiring.list_the_rest(client, filter).await?;
    Ok(Audit {
        service_count: inventory.names().filter(|name| filter.includes(name)).count(),
        services: wiring.add_to(inventory.audit(Arc::default())),
        unreadable,
        unlisted: wiring.unlisted,
        exceptions: policy.exceptions.list().collect(),
        refused_pools: tenants.refused_pools(filter),
    }
    .narrowed(filter))
}

/// A replica's findings for one namespace, with the wiring that the user can list.
pub async fn complete(client: &Client, view: AuditView, filter: &Filter) -> Result<Audit, Error> {
    let mut settings = BTreeMap::new();
    for text in view.levels.values().collect::<BTreeSet<_>>() {
        let policy = Policy::parse(&Source::new("the running portkeeper's rules", text));
        settings.insert(
            text,
            policy.map_err(|error| Error::Other(format!("{error}; use the command of its version")))?.base,
        );
    }
    let (mut wiring, mut service_count) = (Wiring::default(), 0);
    api::list(&filter.api(client, SERVICES), ListParams::default(), |object| {
        service_count += usize::from(filter.includes(&object.service_name()));
        let settings = view.levels.get(object.name()).and_then(|text| settings.get(text)).cloned();
        wiring.add_service(object, settings);
    })
    .await?;
    wiring.list_the_rest(client, filter).await?;
    Ok(Audit {
        service_count,
        services: wiring.add_to(view.services.into_iter()),
        unreadable: Vec::new(),
        unlisted: wiring.unlisted,
        exceptions: view.exceptions,
        refused_pools: view.refused_pool.into_iter().collect(),
    }
    .narrowed(filter))
}

impl Audit {
    fn narrowed(mut self, filter: &Filter) -> Self {
        self.services.retain(|service| filter.includes(&service.name));
        self.exceptions.retain(|Granted { exception, .. }| match exception.name.clone() {
            Some(name) => filter.includes(&ServiceName { namespace: exception.namespace.clone(), name }),
            None => filter.has_namespace(&exception.namespace),
        });
        self
    }

    /// Keeps only what is about these rules.
    pub fn keep_rules(&mut self, ids: &[String]) {
        let is_kept = |id: &str| ids.iter().any(|kept| kept == id);
        for Audited { inspection, .. } in &mut self.services {
            let Inspection { mut findings, mut outside_pool, .. } = std::mem::take(inspection);
            findings.retain(|finding| is_kept(&finding.rule));
            outside_pool.retain(|_| is_kept(Rule::NodePortPool.info().id));
            *inspection = Inspection { findings, outside_pool, ..Inspection::default() };
        }
        self.services.retain(|service| !service.inspection.is_clean());
        self.exceptions.retain(|granted| is_kept(&granted.exception.rule));
        self.refused_pools.retain(|_| is_kept(Rule::NamespacePool.info().id));
    }
}
