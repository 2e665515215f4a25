//! The Namespaces, which scopes select on and custom rules may read.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::StreamExt;
use k8s_openapi::api::core::v1;
use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use tokio::sync::SetOnce;

use super::api::{self, Error};
use super::lock;
use crate::policy::Policy;
use crate::service::Namespace;
use crate::service::names::is_dns_label;

pub type ByName = HashMap<String, Arc<Namespace>>;

fn outline(namespace: &v1::Namespace) -> Arc<Namespace> {
    Arc::new(Namespace::new(&namespace.name_any(), namespace.labels().clone(), namespace.annotations().clone()))
}

/// Reads Namespaces only if the policy needs them, so that listing Services is enough of a right.
pub async fn read_namespaces(client: &Client, policy: &Policy) -> Result<ByName, Error> {
    let mut namespaces = ByName::default();
    if policy.reads_namespaces() {
        let add =
            |page: Vec<v1::Namespace>, _| namespaces.extend(page.iter().map(|one| (one.name_any(), outline(one))));
        api::list(&Api::all(client.clone()), ListParams::default(), add).await?;
    }
    Ok(namespaces)
}

pub struct Namespaces {
    api: Api<v1::Namespace>,
    by_name: Mutex<ByName>,
    listed: SetOnce<()>,
    /// The first and the latest of a run of failures.
    failures: Mutex<Option<(Instant, Instant)>>,
}

/// A watch that works sends nothing, so a run of failures ends when they stop coming.
const RECOVERY: Duration = Duration::from_secs(8);

impl Namespaces {
    pub(super) fn new(client: Client) -> Self {
        Self { api: Api::all(client), by_name: Mutex::default(), listed: SetOnce::new(), failures: Mutex::default() }
    }

    pub fn cached(&self, name: &str) -> Option<Arc<Namespace>> {
        lock(&self.by_name).get(name).cloned()
    }

    /// For creates, which often follow the namespace's own by a moment.
    pub async fn read(&self, name: &str) -> Result<Arc<Namespace>, Error> {
        // The name comes from a review, and goes into a URL.
        if !is_dns_label(name) {
            return Ok(Arc::default());
        }
        Ok(self.api.get_opt(name).await?.as_ref().map(outline).unwrap_or_default())
    }

    pub(super) async fn until_listed(&self) {
        self.listed.wait().await;
    }

    pub(super) fn failing_for(&self) -> Duration {
        let run = lock(&self.failures).filter(|(_, latest)| latest.elapsed() < RECOVERY);
        run.map_or(Duration::ZERO, |(first, _)| first.elapsed())
    }

    /// `changed` gets a Namespace as it was, and as it is.
    pub(super) async fn watch(self: Arc<Self>, changed: impl Fn(&Namespace, &Namespace)) {
        let mut events = pin!(api::watch(self.api.clone(), None));
        let mut unseen = ByName::default();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unseen = lock(&self.by_name).clone(),
                Ok(Event::InitApply(namespace) | Event::Apply(namespace)) => {
                    let namespace = outline(&namespace);
                    unseen.remove(&namespace.name);
                    let previous = lock(&self.by_name).insert(namespace.name.clone(), namespace.clone());
                    changed(&previous.unwrap_or_default(), &namespace);
                }
                Ok(Event::InitDone) => {
                    lock(&self.by_name).retain(|name, _| unseen.remove(name).is_none());
                    let _ = self.listed.set(());
                }
                Ok(Event::Delete(namespace)) => drop(lock(&self.by_name).remove(&namespace.name_any())),
                Err(_) => {
                    let now = Instant::now();
                    let first = now - self.failing_for();
                    *lock(&self.failures) = Some((first, now));
                }
            }
        }
    }
}
