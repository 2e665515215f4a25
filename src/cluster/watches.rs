//! Keeps the cache current.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::StreamExt;
use kube::runtime::watcher::Event;
use tokio::time::{Instant, sleep, sleep_until};

use super::api::{self, NAMESPACES, Object, SERVICES};
use super::inventory::Summary;
use super::namespaces::labels_of;
use super::store::{RECORDS, Stored};
use super::{Cluster, is_covered};
use crate::policy::Scope;
use crate::service::ServiceName;

/// The least time between two listings of all Services that a change of policy or labels asks for.
const RELIST_PAUSE: Duration = Duration::from_secs(3);

enum Change {
    Put(Box<Object>),
    Remove { namespace: String, name: String },
    Listed,
}

/// Turns a watcher's events into changes. What a new listing lacks was deleted in the gap.
#[derive(Default)]
struct Listing {
    unseen: HashSet<(String, String)>,
}

impl Listing {
    fn changes(&mut self, event: Event<Object>, known: impl FnOnce() -> HashSet<(String, String)>) -> Vec<Change> {
        let key = |object: &Object| (object.namespace().to_owned(), object.name().to_owned());
        let remove = |(namespace, name)| Change::Remove { namespace, name };
        match event {
            Event::Init => {
                self.unseen = known();
                Vec::new()
            }
            Event::InitApply(object) => {
                self.unseen.remove(&key(&object));
                vec![Change::Put(object.into())]
            }
            Event::InitDone => {
                std::mem::take(&mut self.unseen).into_iter().map(remove).chain([Change::Listed]).collect()
            }
            Event::Apply(object) => vec![Change::Put(object.into())],
            Event::Delete(object) => vec![remove(key(&object))],
        }
    }
}

impl Cluster {
    pub(super) async fn watch_namespaces(self: Arc<Self>) {
        let mut events = pin!(api::watch(NAMESPACES.all(&self.client), None).filter_map(std::future::ready));
        let mut listing = Listing::default();
        while let Some(event) = events.next().await {
            let known = || self.cache().namespaces.keys().map(|name| (String::new(), name.clone())).collect();
            for change in listing.changes(event, known) {
                match change {
                    Change::Put(object) => self.put_namespace(&object),
                    Change::Remove { name, .. } => drop(self.cache().namespaces.remove(&name)),
                    Change::Listed => self.synced.send_modify(|synced| synced.namespaces = true),
                }
            }
        }
    }

    fn put_namespace(&self, object: &Object) {
        let labels = labels_of(object);
        let mut cache = self.cache();
        let previous = cache.namespaces.insert(object.name().to_owned(), labels.clone());
        let differs = |key| previous.as_ref().is_none_or(|previous| previous.get(key) != labels.get(key));
        if cache.inventory.has_namespace(object.name())
            && self.policy.load().scopes.iter().flat_map(Scope::namespace_keys).any(differs)
        {
            self.outdated.notify_one();
        }
    }

    /// Services aren't kept whole, so judging them again means listing them again.
    pub(super) async fn watch_services(self: Arc<Self>) {
        let _ = self.synced.subscribe().wait_for(|synced| synced.namespaces).await;
        loop {
            let earliest_relist = Instant::now() + RELIST_PAUSE;
            let mut outdated = pin!(async {
                self.outdated.notified().await;
                sleep_until(earliest_relist).await;
            });
            let mut events = pin!(api::watch(SERVICES.all(&self.client), None).filter_map(std::future::ready));
            let mut listing = Listing::default();
            let mut is_listed = false;
            loop {
                let event = tokio::select! {
                    Some(event) = events.next() => event,
                    () = &mut outdated, if is_listed => break,
                };
                let known =
                    || self.cache().inventory.names().map(|name| (name.namespace.clone(), name.name.clone())).collect();
                for change in listing.changes(event, known) {
                    match change {
                        Change::Put(object) => self.put_service(&object),
                        Change::Remove { namespace, name } => {
                            self.cache().remove_service(&ServiceName { namespace, name })
                        }
                        Change::Listed => {
                            is_listed = true;
                            self.synced.send_modify(|synced| synced.services = true);
                        }
                    }
                }
                self.changed.notify_one();
                // A page of a listing arrives at once, and reviews shouldn't wait for all of it.
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    fn put_service(self: &Arc<Self>, object: &Object) {
        let labels = self.cache().namespaces.get(object.namespace()).cloned();
        match Summary::read(object, &self.policy.load(), labels.as_deref(), |name| is_covered(name, &self.namespace)) {
            Ok(summary) => {
                let summary = Arc::new(summary);
                self.cache().put_service(summary.clone());
                self.announce(&summary);
            }
            Err(error) => tracing::warn!(
                namespace = object.namespace(),
                name = object.name(),
                field = error.path,
                "can't read Service"
            ),
        }
    }

    pub(super) async fn watch_records(self: Arc<Self>) {
        self.define_records().await;
        let mut events = pin!(api::watch(RECORDS.all(&self.client), None));
        let mut listing = Listing::default();
        while let Some(event) = events.next().await {
            let Some(event) = event else {
                // The cause may be that someone deleted the definition.
                self.define_records().await;
                continue;
            };
            let known = || self.cache().records.keys().map(|port| (String::new(), port.to_string())).collect();
            for change in listing.changes(event, known) {
                match change {
                    Change::Put(object) => self.put_record(&object),
                    Change::Remove { name, .. } => {
                        Stored::port_named(&name).into_iter().for_each(|port| self.cache().remove_record(port))
                    }
                    Change::Listed => self.synced.send_modify(|synced| synced.records = true),
                }
            }
            self.changed.notify_one();
        }
    }

    async fn define_records(&self) {
        while let Err(error) = self.store.define().await {
            tracing::warn!(%error, "can't define NodePortRecords; retrying");
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn put_record(&self, object: &Object) {
        let Some((port, stored)) = Stored::read(object) else {
            return tracing::warn!(record = object.name(), "record is not named after a port; leaving it alone");
        };
        if let Err(problem) = &stored.record {
            tracing::warn!(record = object.name(), problem, "record is unreadable; leaving it alone");
        }
        self.cache().put_record(port, stored);
    }
}
