//! Brings the records in line with the Services. Only this makes lasting changes, and it
//! goes by what the API server says, never by a review.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::cache::{Cache, Cause};
use super::record::{CLAIM_LIFETIME, Record, Tenancy, Time, Usage};
use super::{Cluster, Error, concurrently};
use crate::service::ServiceName;

/// Lets a burst of changes to one port become one write.
const DEBOUNCE: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps a backlog, as when adopting a whole cluster, from delaying fresh releases.
const BATCH: usize = 64;

struct Plan {
    version: Option<String>,
    record: Record,
    /// What the cache says each Service in question does with the port.
    assumptions: Vec<(ServiceName, Option<Usage>)>,
}

impl Cluster {
    pub(super) async fn reconcile(self: Arc<Self>) {
        self.until_synced().await;
        // A claim may be the only trace of a Service that came and went while no replica ran.
        let claims_expire_from = Instant::now() + CLAIM_LIFETIME;
        let mut next_sweep = Instant::now();
        let mut retries = Vec::new();
        loop {
            let expire_claims = Instant::now() >= claims_expire_from;
            if Instant::now() >= next_sweep {
                next_sweep = Instant::now() + TICK;
                let mut cache = self.cache();
                sweep(&mut cache, expire_claims);
                retries.drain(..).for_each(|(port, cause)| cache.unsettle(port, cause));
            }
            let batch = take_batch(&mut self.cache());
            if batch.is_empty() {
                if timeout(TICK, self.changed.notified()).await.is_ok() {
                    sleep(DEBOUNCE).await;
                }
                continue;
            }
            let this = &self;
            let outcomes: Vec<_> = batch
                .into_iter()
                .map(|(port, cause)| async move {
                    (
                        port,
                        cause,
                        timeout(CALL_TIMEOUT, this.settle(port, cause, expire_claims))
                            .await
                            .unwrap_or(Err(Error::Timeout)),
                    )
                })
                .collect();
            let mut failure = None;
            for (port, cause, outcome) in concurrently(outcomes).await {
                if !matches!(outcome, Ok(true)) {
                    retries.push((port, cause));
                }
                failure = outcome.err().or(failure);
            }
            if let Some(error) = failure {
                tracing::warn!(%error, "can't write port records; retrying");
                sleep(TICK).await;
            }
        }
    }

    /// Returns false if the port must be looked at again.
    async fn settle(&self, port: i32, cause: Cause, expire_claims: bool) -> Result<bool, Error> {
        let Some(plan) = plan(&mut self.cache(), port, cause, expire_claims) else { return Ok(true) };
        // Without this, a replica whose watch lags would undo the other's work.
        for (service, assumed) in &plan.assumptions {
            if self.read_service(service).await?.and_then(|mut live| live.usages.remove(&port)) != *assumed {
                return Ok(false);
            }
        }
        self.store.write(port, plan.version.as_deref(), &plan.record).await
    }
}

fn sweep(cache: &mut Cache, expire_claims: bool) {
    let now = Time::now();
    let is_due =
        |record: &Record| record.has_expired_reservation(now) || (expire_claims && record.has_expired_claim(now));
    let due: Vec<i32> = cache
        .records
        .iter()
        .filter(|(_, stored)| stored.readable().is_some_and(is_due))
        .map(|(port, _)| *port)
        .collect();
    due.into_iter().for_each(|port| cache.unsettle(port, Cause::Record));
    cache.picking.retain(|_, since| now.since(*since) < CLAIM_LIFETIME);
    cache.releases.retain(|_, release| !release.is_expired(now));
}

fn take_batch(cache: &mut Cache) -> Vec<(i32, Cause)> {
    let released = cache.releases.keys().filter(|port| cache.unsettled.contains_key(port));
    let ports: Vec<i32> = released.chain(cache.unsettled.keys()).copied().take(BATCH).collect();
    ports.into_iter().filter_map(|port| Some((port, cache.unsettled.remove(&port)?))).collect()
}

fn plan(cache: &mut Cache, port: i32, cause: Cause, expire_claims: bool) -> Option<Plan> {
    let now = Time::now();
    let stored = cache.records.get(&port);
    let current = match stored {
        Some(stored) => stored.readable()?.clone(),
        None => Record::default(),
    };
    let mut holder = cache.inventory.holder(port).cloned();
    // While a new policy reaches one replica before the other, they must not fight over it.
    if let (Cause::Record, Some(holder), Some(recorded)) = (cause, &mut holder, &current.holder)
        && holder.usage == recorded.usage
        && recorded.is_held()
    {
        holder.retention_seconds = recorded.retention_seconds;
    }
    let release = cache.releases.get(&port);
    let mut record = current.clone().settled(holder.clone(), release.cloned(), now);
    if expire_claims && record.has_expired_claim(now) {
        record.claim = None;
    }
    if record == current {
        cache.releases.remove(&port);
        return None;
    }
    let mut involved: Vec<&ServiceName> = Vec::new();
    // A first record can overwrite nothing, so adoption needs no confirmation.
    if current.holder.is_some() || holder.is_none() {
        involved.extend(holder.iter().chain(release).map(Tenancy::service).chain(current.possible_holders()));
        involved.sort();
        involved.dedup();
    }
    let assumed =
        |service| holder.as_ref().filter(|holder| holder.service() == service).map(|holder| holder.usage.clone());
    Some(Plan {
        version: stored.map(|stored| stored.version.clone()),
        assumptions: involved.into_iter().map(|service| (service.clone(), assumed(service))).collect(),
        record,
    })
}
