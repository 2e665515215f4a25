//! All that talks to Kubernetes: watches, port records, events and the webhook's registration.

pub mod access;
mod allocate;
mod api;
pub mod audit;
mod cache;
mod choice;
mod claims;
mod events;
mod facts;
mod installed_policy;
mod inventory;
pub mod ledger;
mod memory;
mod namespaces;
mod reconcile;
pub mod record;
pub mod registration;
mod reports;
pub mod secret;
mod statistics;
mod store;
mod time;
pub mod transfer;
mod watches;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::{StreamExt, stream};
use kube::Client;
use tokio::sync::{Notify, watch};

pub use allocate::Allocation;
pub use api::Error;
pub use installed_policy::installed_policy;
pub use inventory::Audited;
pub use statistics::Statistics;

use crate::engine::Holder;
use crate::policy::Policy;
use crate::service::names::is_dns_label;
use crate::service::{Endpoint, Service, ServiceName, StringMap};
use cache::Cache;
use events::Announcements;
use record::Usage;
use store::Store;

/// How long a change may take to reach the cache while the watches are well.
const WATCH_LAG: Duration = Duration::from_millis(200);
/// How many API calls one job makes at a time.
const CONCURRENT_CALLS: usize = 8;

/// Runs the calls a few at a time. The results are in no order.
async fn concurrently<F: Future>(calls: Vec<F>) -> Vec<F::Output> {
    stream::iter(calls).buffer_unordered(CONCURRENT_CALLS).collect().await
}

/// A replica's connection to the cluster.
pub struct Cluster {
    pub client: Client,
    /// portkeeper's own.
    pub namespace: String,
    store: Store,
    policy: Arc<ArcSwap<Policy>>,
    cache: Mutex<Cache>,
    announcements: Announcements,
    synced: watch::Sender<Synced>,
    /// Wakes the reconciler.
    changed: Notify,
    /// Asks for every Service to be judged again.
    outdated: Notify,
}

#[derive(Clone, Copy, Default)]
struct Synced {
    namespaces: bool,
    services: bool,
    records: bool,
}

impl Synced {
    fn is_complete(&self) -> bool {
        self.namespaces && self.services && self.records
    }
}

/// A Service as the API server has it at this moment.
struct Live {
    usages: BTreeMap<i32, Usage>,
    endpoints: Vec<Endpoint>,
    terminating: bool,
}

/// Whether the shipped registration shows a Service to the webhook.
fn is_covered(service: &ServiceName, own_namespace: &str) -> bool {
    let is_api_server = service.namespace == "default" && service.name == "kubernetes";
    !is_api_server && service.namespace != "kube-system" && service.namespace != own_namespace
}

impl Cluster {
    /// Starts the watches and the reconciler.
    pub fn start(client: Client, namespace: String, policy: Arc<ArcSwap<Policy>>, publish_reports: bool) -> Arc<Self> {
        let cluster = Arc::new(Self {
            store: Store::new(&client),
            client,
            namespace,
            policy,
            cache: Mutex::default(),
            announcements: Announcements::default(),
            synced: watch::Sender::default(),
            changed: Notify::new(),
            outdated: Notify::new(),
        });
        tokio::spawn(cluster.clone().watch_namespaces());
        tokio::spawn(cluster.clone().watch_services());
        tokio::spawn(cluster.clone().watch_records());
        tokio::spawn(cluster.clone().reconcile());
        if publish_reports {
            tokio::spawn(cluster.clone().publish_reports());
        }
        cluster
    }

    pub fn is_synced(&self) -> bool {
        self.synced.borrow().is_complete()
    }

    pub async fn until_synced(&self) {
        // The sender lives as long as `self`.
        let _ = self.synced.subscribe().wait_for(Synced::is_complete).await;
    }

    pub fn policy_changed(&self) {
        self.outdated.notify_one();
    }

    /// A namespace's labels. `live` is for creates, which often follow the namespace's own by a moment.
    pub async fn namespace_labels(&self, namespace: &str, live: bool) -> Result<Arc<StringMap<'static>>, Error> {
        if !live && let Some(labels) = self.cache().namespaces.get(namespace) {
            return Ok(labels.clone());
        }
        if !is_dns_label(namespace) {
            return Ok(Arc::default());
        }
        let object = api::NAMESPACES.all(&self.client).get_opt(namespace).await?;
        Ok(object.as_ref().map(namespaces::labels_of).unwrap_or_default())
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read_service(&self, name: &ServiceName) -> Result<Option<Live>, Error> {
        // The names may come from a review or a record, and go into a URL.
        if !is_dns_label(&name.namespace) || !is_dns_label(&name.name) {
            return Ok(None);
        }
        let Some(object) = api::SERVICES.within(&self.client, &name.namespace).get_opt(&name.name).await? else {
            return Ok(None);
        };
        let service: Service = object.read()?;
        Ok(Some(Live {
            usages: Usage::all_of(&service),
            endpoints: service.endpoints().into_iter().map(|(endpoint, _)| endpoint).collect(),
            terminating: service.metadata.terminating,
        }))
    }

    /// Which of `rivals` really holds the port.
    async fn confirm_holder(&self, port: i32, rivals: &[ServiceName]) -> Result<Option<Holder>, Error> {
        for rival in rivals {
            if let Some(live) = self.read_service(rival).await?.filter(|live| live.usages.contains_key(&port)) {
                return Ok(Some(Holder { service: rival.clone(), terminating: live.terminating }));
            }
        }
        Ok(None)
    }
}
