//! The Namespaces, which scopes select on and custom rules may read.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use foldhash::{HashMap, HashSet};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use tokio::sync::{Notify, SetOnce};

use super::api::{self, Error, NAMESPACES, Object};
use crate::policy::{Grants, Policy};
use crate::service::names::is_dns_label;
use crate::service::{Namespace, POOL_ANNOTATION};
use crate::sync::lock;

/// Larger annotations are kept only while a custom rule may read them.
const MAX_IDLE_ANNOTATIONS: usize = 4 << 10;

#[derive(Clone)]
pub(super) struct Outline {
    pub namespace: Arc<Namespace>,
    /// In seconds.
    pub created: i64,
    is_abridged: bool,
    is_terminating: bool,
}

impl Outline {
    pub fn of(object: &Object, policy: &Policy) -> Self {
        let metadata = object.read::<v1::Namespace>().unwrap_or_default().metadata;
        let mut annotations = metadata.annotations.unwrap_or_default();
        let size: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        let is_abridged = size > MAX_IDLE_ANNOTATIONS && !policy.has_namespace_rules();
        annotations.retain(|key, _| !is_abridged || key == POOL_ANNOTATION);
        let namespace = Namespace::new(object.name(), metadata.labels.unwrap_or_default(), annotations);
        Self {
            namespace: Arc::new(Namespace { uid: metadata.uid.unwrap_or_default(), ..namespace }),
            created: metadata.creation_timestamp.map_or(0, |time| time.0.as_second()),
            is_abridged,
            is_terminating: metadata.deletion_timestamp.is_some(),
        }
    }
}

pub struct Namespaces {
    api: Api<Object>,
    pub(super) policy: Arc<ArcSwap<Policy>>,
    grants: Mutex<Grants>,
    pub(super) claims_changed: Notify,
    by_name: Mutex<HashMap<String, Outline>>,
    listed: SetOnce<()>,
    wanted_whole: Notify,
    /// The first and the latest of a run of failures.
    failures: Mutex<Option<(Instant, Instant)>>,
}

/// A watch that works sends nothing, so a run of failures ends when they stop coming.
const RECOVERY: Duration = Duration::from_secs(8);

impl Namespaces {
    pub(super) fn new(client: &Client, policy: Arc<ArcSwap<Policy>>) -> Self {
        let (grants, claims_changed, by_name, listed, wanted_whole, failures) = Default::default();
        Self { api: NAMESPACES.all(client), policy, grants, claims_changed, by_name, listed, wanted_whole, failures }
    }

    pub fn cached(&self, name: &str) -> Option<Arc<Namespace>> {
        lock(&self.by_name).get(name).filter(|outline| self.suffices(outline)).map(|outline| outline.namespace.clone())
    }

    pub(super) fn is_terminating(&self, name: &str) -> bool {
        lock(&self.by_name).get(name).is_some_and(|outline| outline.is_terminating)
    }

    fn suffices(&self, outline: &Outline) -> bool {
        !outline.is_abridged || !self.policy.load().has_namespace_rules()
    }

    fn outline(&self, object: &Object) -> Outline {
        let policy = self.policy.load();
        let outline = Outline::of(object, &policy);
        Outline { namespace: Arc::new(lock(&self.grants).applied_to(&outline.namespace, &policy)), ..outline }
    }

    pub(super) fn grants(&self) -> Grants {
        lock(&self.grants).clone()
    }

    pub(super) fn set_grants(&self, grants: Grants, changed: impl Fn(&Namespace, &Namespace)) {
        let (policy, mut changes) = (self.policy.load(), Vec::new());
        for Outline { namespace, .. } in lock(&self.by_name).values_mut() {
            let pool = grants.standing(namespace, &policy);
            if pool != namespace.pool {
                let new = Arc::new(Namespace { pool, ..Namespace::clone(namespace) });
                changes.push((std::mem::replace(namespace, new.clone()), new));
            }
        }
        *lock(&self.grants) = grants;
        changes.iter().for_each(|(old, new)| changed(old, new));
    }

    /// Those whose grant should change, as far as the watch has shown.
    pub(super) fn unsettled(&self) -> Vec<String> {
        let (grants, by_name) = (self.grants(), lock(&self.by_name));
        let changed = by_name.iter().filter(|(_, outline)| outline.namespace.pool.is_unsettled).map(|(name, _)| name);
        changed.chain(grants.0.keys().filter(|name| !by_name.contains_key(*name))).cloned().collect()
    }

    pub(super) fn policy_changed(&self) {
        self.claims_changed.notify_one();
        if !lock(&self.by_name).values().all(|outline| self.suffices(outline)) {
            self.wanted_whole.notify_one();
        }
    }

    /// For creates, which often follow the namespace's own by a moment.
    pub async fn read(&self, name: &str) -> Result<Arc<Namespace>, Error> {
        Ok(self.read_with_age(name).await?.0)
    }

    /// One that doesn't exist has only its name.
    pub(super) async fn read_with_age(&self, name: &str) -> Result<(Arc<Namespace>, i64), Error> {
        // The name may come from a review, and goes into a URL.
        let object = if is_dns_label(name) { self.api.get_opt(name).await? } else { None };
        let outline = object.map(|object| self.outline(&object));
        Ok(outline.map_or_else(|| (Arc::new(Namespace::new(name, [], [])), 0), |one| (one.namespace, one.created)))
    }

    pub(super) async fn until_listed(&self) {
        self.listed.wait().await;
    }

    pub(super) fn failing_for(&self) -> Duration {
        let run = lock(&self.failures).filter(|(_, latest)| latest.elapsed() < RECOVERY);
        run.map_or(Duration::ZERO, |(first, _)| first.elapsed())
    }

    /// `changed` gets a Namespace as it was, and as it is.
    pub(super) async fn watch(self: Arc<Self>, changed: impl Fn(&Namespace, &Namespace) + Sync) {
        loop {
            tokio::select! {
                () = self.follow(&changed) => return,
                () = self.wanted_whole.notified() => {}
            }
        }
    }

    async fn follow(&self, changed: impl Fn(&Namespace, &Namespace) + Sync) {
        let mut events = pin!(api::watch(self.api.clone(), None));
        let mut unseen = HashSet::default();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => unseen = lock(&self.by_name).keys().cloned().collect(),
                Ok(Event::InitApply(object) | Event::Apply(object)) => {
                    let new = self.outline(&object);
                    unseen.remove(object.name());
                    let old = lock(&self.by_name).insert(object.name().into(), new.clone());
                    if new.namespace.pool.is_unsettled {
                        self.claims_changed.notify_one();
                    }
                    changed(&old.map_or_default(|old| old.namespace), &new.namespace);
                }
                Ok(Event::InitDone) => {
                    lock(&self.by_name).retain(|name, _| !unseen.remove(name));
                    self.claims_changed.notify_one();
                    let _ = self.listed.set(());
                }
                Ok(Event::Delete(object)) => {
                    lock(&self.by_name).remove(object.name());
                    self.claims_changed.notify_one();
                }
                Err(_) => {
                    let now = Instant::now();
                    let first = now - self.failing_for();
                    *lock(&self.failures) = Some((first, now));
                }
            }
        }
    }
}
