//! Grants the pools that Namespaces claim. The grants are in one ConfigMap, so that of two claims one comes first.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::sleep;

use super::api::{self, CONFIG_MAPS, in_time};
use super::{Error, Mirror, Namespaces};
use crate::policy::Grants;
use crate::ports::timing::{PAUSE, RETRY};
use crate::service::{Namespace, Ranges};
use crate::sync::lock;

const NAME: &str = "portkeeper-pools";
const CONCURRENT_CALLS: usize = 8;

/// With the ConfigMap's version. `None` if there is none.
pub async fn stored_grants(client: &Client, own_namespace: &str) -> Result<Option<(Grants, Option<String>)>, Error> {
    let stored = api::get::<ConfigMap>(client, own_namespace, NAME).await?;
    let grant = |(namespace, ranges): (String, String)| Some((namespace, Ranges::parse(&ranges).ok()?));
    Ok(stored
        .map(|one| (Grants(one.data.into_iter().flatten().filter_map(grant).collect()), one.metadata.resource_version)))
}

pub struct Pools {
    client: Client,
    own_namespace: String,
    namespaces: Arc<Namespaces>,
    /// Those that reviews wait for, which the watch may not have shown yet.
    awaited: Mutex<BTreeSet<String>>,
    rounds: watch::Sender<()>,
}

impl Pools {
    pub(super) fn new(client: &Client, own_namespace: &str, namespaces: &Arc<Namespaces>) -> Self {
        let (awaited, rounds) = Default::default();
        Self {
            client: client.clone(),
            own_namespace: own_namespace.into(),
            namespaces: namespaces.clone(),
            awaited,
            rounds,
        }
    }

    /// The Namespace as it is now, once its claim is granted or refused.
    pub async fn settled(&self, name: &str) -> Result<Arc<Namespace>, Error> {
        loop {
            let mut rounds = self.rounds.subscribe();
            let (mut namespace, policy) = (self.namespaces.read(name).await?, self.namespaces.policy.load_full());
            // What it keeps, and whether it is still refused, depends on grants that may have just changed.
            if namespace.pool.problem.is_some()
                && policy.namespace_pools.is_some()
                && let Some((grants, _)) = stored_grants(&self.client, &self.own_namespace).await?
            {
                namespace = Arc::new(grants.applied_to(&namespace, &policy));
            }
            if !namespace.pool.is_unsettled {
                return Ok(namespace);
            }
            lock(&self.awaited).insert(name.to_owned());
            self.namespaces.claims_changed.notify_one();
            let _ = rounds.changed().await;
        }
    }

    pub(super) async fn run(self: Arc<Self>, mirror: Arc<Mirror>) {
        self.namespaces.until_listed().await;
        let mut changes =
            pin!(api::watch(CONFIG_MAPS.within(&self.client, &self.own_namespace), Some(NAME)).ready_chunks(64));
        let adopt = |grants| self.namespaces.set_grants(grants, |old, new| mirror.namespace_changed(old, new));
        loop {
            let is_in_use = self.namespaces.policy.load().namespace_pools.is_some();
            match if is_in_use { self.settle(&adopt).await } else { Ok(Grants::default()) } {
                Ok(grants) => adopt(grants),
                Err(error) if error.status() == Some(409) => {
                    sleep(PAUSE).await;
                    continue;
                }
                Err(error) => {
                    tracing::warn!(%error, "can't grant pools; retrying");
                    sleep(5 * RETRY).await;
                    continue;
                }
            }
            self.rounds.send_replace(());
            tokio::select! {
                _ = changes.next(), if is_in_use => {}
                () = self.namespaces.claims_changed.notified() => {}
            }
        }
    }

    /// The Namespaces are read after the grants, so a replica that lags can't take a grant back.
    async fn settle(&self, adopt: &(impl Fn(Grants) + Sync)) -> Result<Grants, Error> {
        let stored = stored_grants(&self.client, &self.own_namespace).await?;
        // If the ConfigMap was deleted, this replica's memory is all that is left of the order.
        let (mut grants, version) = stored.clone().unwrap_or_else(|| (self.namespaces.grants(), None));
        adopt(grants.clone());
        let awaited = std::mem::take(&mut *lock(&self.awaited));
        let read = |name: String| async move { in_time(self.namespaces.read_with_age(&name)).await };
        let names = awaited.into_iter().chain(self.namespaces.unsettled()).collect::<BTreeSet<_>>();
        let mut namespaces: Vec<_> = stream::iter(names).map(read).buffered(CONCURRENT_CALLS).try_collect().await?;
        namespaces.sort_by_key(|(_, created)| *created);
        grants.settle(namespaces.iter().map(|(namespace, _)| &**namespace), &self.namespaces.policy.load());
        if stored.map_or_default(|(stored, _)| stored) != grants {
            in_time(self.store(&grants, version)).await?;
        }
        Ok(grants)
    }

    async fn store(&self, grants: &Grants, version: Option<String>) -> Result<(), Error> {
        let manifest = ConfigMap {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                resource_version: version,
                labels: Some(api::own_labels()),
                ..Default::default()
            },
            data: Some(grants.0.iter().map(|(namespace, ranges)| (namespace.clone(), ranges.to_string())).collect()),
            ..Default::default()
        };
        api::put(&Api::namespaced(self.client.clone(), &self.own_namespace), &manifest).await.map(drop)
    }
}
