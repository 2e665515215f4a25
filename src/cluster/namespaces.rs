//! The labels of Namespaces, which scopes select on.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client, ResourceExt};
use tokio::sync::SetOnce;

use super::api::{self, Error};
use super::lock;
use crate::policy::Policy;
use crate::service::StringMap;
use crate::service::names::is_dns_label;

pub type Labels = Arc<StringMap<'static>>;
pub type LabelsByName = HashMap<String, Labels>;

fn labels_of(namespace: &Namespace) -> Labels {
    Arc::new(namespace.labels().iter().collect())
}

/// Reads Namespaces only if the policy needs them, so that listing Services is enough of a right.
pub async fn read_namespaces(client: &Client, policy: &Policy) -> Result<LabelsByName, Error> {
    let mut namespaces = LabelsByName::default();
    if policy.reads_namespace_labels() {
        let add = |page: Vec<Namespace>, _| namespaces.extend(page.iter().map(|one| (one.name_any(), labels_of(one))));
        api::list(&Api::all(client.clone()), ListParams::default(), add).await?;
    }
    Ok(namespaces)
}

pub struct Namespaces {
    api: Api<Namespace>,
    labels: Mutex<LabelsByName>,
    listed: SetOnce<()>,
    /// The first and the latest of a run of failures.
    failures: Mutex<Option<(Instant, Instant)>>,
}

/// A watch that works sends nothing, so a run of failures ends when they stop coming.
const RECOVERY: Duration = Duration::from_secs(8);

impl Namespaces {
    pub(super) fn new(client: Client) -> Self {
        Self { api: Api::all(client), labels: Mutex::default(), listed: SetOnce::new(), failures: Mutex::default() }
    }

    pub fn cached(&self, name: &str) -> Option<Labels> {
        lock(&self.labels).get(name).cloned()
    }

    /// For creates, which often follow the namespace's own by a moment.
    pub async fn read(&self, name: &str) -> Result<Labels, Error> {
        // The name comes from a review, and goes into a URL.
        if !is_dns_label(name) {
            return Ok(Labels::default());
        }
        Ok(self.api.get_opt(name).await?.as_ref().map(labels_of).unwrap_or_default())
    }

    pub(super) async fn until_listed(&self) {
        self.listed.wait().await;
    }

    pub(super) fn failing_for(&self) -> Duration {
        let run = lock(&self.failures).filter(|(_, latest)| latest.elapsed() < RECOVERY);
        run.map_or(Duration::ZERO, |(first, _)| first.elapsed())
    }

    /// `changed` gets a namespace's name, and a test for whether a label differs from before.
    pub(super) async fn watch(self: Arc<Self>, changed: impl Fn(&str, &dyn Fn(&str) -> bool)) {
        let mut events = pin!(api::watch(self.api.clone(), None));
        let mut unseen = LabelsByName::default();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unseen = lock(&self.labels).clone(),
                Ok(Event::InitApply(namespace) | Event::Apply(namespace)) => {
                    let (name, labels) = (namespace.name_any(), labels_of(&namespace));
                    unseen.remove(&name);
                    let previous = lock(&self.labels).insert(name.clone(), labels.clone());
                    changed(&name, &|key| {
                        previous.as_ref().is_none_or(|previous| previous.get(key) != labels.get(key))
                    });
                }
                Ok(Event::InitDone) => {
                    lock(&self.labels).retain(|name, _| unseen.remove(name).is_none());
                    let _ = self.listed.set(());
                }
                Ok(Event::Delete(namespace)) => drop(lock(&self.labels).remove(&namespace.name_any())),
                Err(_) => {
                    let now = Instant::now();
                    let first = now - self.failing_for();
                    *lock(&self.failures) = Some((first, now));
                }
            }
        }
    }
}
