//! Claims ports for writes in flight, so that replicas don't hand one port to two Services.

use std::time::Duration;

use foldhash::HashSet;
use tokio::time::sleep;

use super::choice::{CLAIM_GRACE, Choice, Domain};
use super::record::{Claim, Time, Usage, is_recordable};
use super::store::Stored;
use super::{Cluster, Error, WATCH_LAG, concurrently};
use crate::engine::{Draft, Slot};
use crate::service::Service;

const POLL: Duration = Duration::from_millis(10);
/// Bounds what reviews, forged or not, can make the validator write.
const MAX_NOTED_PORTS: usize = 64;
const MAX_OPEN_CLAIMS: usize = 2048;

/// Marks a port as being claimed by this replica. Dropped without success, it frees the port.
struct Picking<'c> {
    cluster: &'c Cluster,
    port: i32,
    is_claimed: bool,
}

/// A port to claim, with its record as the cache has it.
type Attempt<'c> = (Picking<'c>, Option<Stored>);

impl Drop for Picking<'_> {
    fn drop(&mut self) {
        if !self.is_claimed {
            self.cluster.cache().picking.remove(&self.port);
        }
    }
}

impl Cluster {
    /// Fills as many of `slots` as the domain allows, from the first on, and returns how many.
    /// The API server allocates in that order, so its own draws can't collide with ours.
    pub(super) async fn pick<'c>(
        &'c self,
        draft: &mut Draft<'_>,
        slots: &[Slot],
        domain: &Domain,
        dry_run: bool,
    ) -> Result<usize, Error> {
        let mut waited = Duration::ZERO;
        let mut own: HashSet<i32> = Slot::filled(&draft.service().spec).map(|(_, port)| port).collect();
        let mut open: Vec<Slot> = slots.to_vec();
        while !open.is_empty() {
            let is_patient = !dry_run && waited < CLAIM_GRACE;
            let (choice, attempts) = self.choose(domain, open.len(), &own, is_patient, dry_run);
            let before = open.len();
            let claim = |(&slot, (picking, stored)): (&Slot, Attempt<'c>)| {
                let (port, usage) = (picking.port, usage_of(draft, slot));
                async move { Ok((dry_run || self.claim_picked(picking, stored, usage).await?).then_some((slot, port))) }
            };
            let claims: Vec<_> = open.iter().zip(attempts).map(claim).collect();
            let filled: Vec<(Slot, i32)> =
                concurrently(claims).await.into_iter().filter_map(Result::transpose).collect::<Result<_, Error>>()?;
            for (slot, port) in &filled {
                draft.assign(*slot, *port);
                own.insert(*port);
            }
            let filled: HashSet<Slot> = filled.into_iter().map(|(slot, _)| slot).collect();
            open.retain(|slot| !filled.contains(slot));
            let gives_up = match choice {
                Choice::Exhausted => !domain.is_binding || waited >= WATCH_LAG,
                // A cache that never catches up must not block what the API server can draw.
                Choice::Wait => !domain.is_binding && !is_patient,
                _ => false,
            };
            if gives_up {
                break;
            }
            if open.len() == before {
                sleep(POLL).await;
                waited += POLL;
            }
        }
        Ok(slots.len() - open.len())
    }

    fn choose(
        &self,
        domain: &Domain,
        count: usize,
        own: &HashSet<i32>,
        is_patient: bool,
        dry_run: bool,
    ) -> (Choice, Vec<Attempt<'_>>) {
        let (mut cache, now) = (self.cache(), Time::now());
        let choice = domain.choose(&cache, count, own, is_patient, now);
        let ports = match &choice {
            Choice::Free(ports) => &ports[..],
            Choice::TakeOver(port) => std::slice::from_ref(port),
            Choice::Wait | Choice::Exhausted => &[],
        };
        if !dry_run {
            cache.picking.extend(ports.iter().map(|port| (*port, now)));
        }
        let attempt = |port: &i32| {
            (Picking { cluster: self, port: *port, is_claimed: dry_run }, cache.records.get(port).cloned())
        };
        let attempts = ports.iter().map(attempt).collect();
        (choice, attempts)
    }

    async fn claim_picked(
        &self,
        mut picking: Picking<'_>,
        stored: Option<Stored>,
        usage: Usage,
    ) -> Result<bool, Error> {
        let rivals: Vec<_> =
            stored.iter().filter_map(Stored::readable).flat_map(|record| record.possible_holders()).cloned().collect();
        if self.confirm_holder(picking.port, &rivals).await?.is_none() {
            picking.is_claimed = self.write_claim(picking.port, stored, usage, true).await?;
        }
        Ok(picking.is_claimed)
    }

    async fn write_claim(&self, port: i32, stored: Option<Stored>, usage: Usage, picked: bool) -> Result<bool, Error> {
        let (version, mut record) = match stored {
            Some(Stored { version, record: Ok(record) }) => (Some(version), record),
            Some(_) => return Ok(false),
            None => Default::default(),
        };
        record.claim = Some(Box::new(Claim { usage, claimed_at: Time::now(), picked }));
        self.store.write(port, version.as_deref(), &record).await
    }

    /// Leaves a trace of the ports that the API server has just allocated. The watch will
    /// record them too, but the Service may be deleted and created again before that.
    pub async fn note_allocated(&self, service: &Service<'_>, mut ports: Vec<i32>) -> Result<(), Error> {
        let name = &service.name();
        let is_noted = |stored: Option<&Stored>| {
            stored.is_some_and(|stored| {
                stored.readable().is_none_or(|record| {
                    record.holder.as_ref().is_some_and(|holder| holder.service() == name && !holder.imported)
                        || record.claim.as_ref().is_some_and(|claim| claim.usage.service == *name)
                })
            })
        };
        {
            let cache = self.cache();
            ports.retain(|port| !is_noted(cache.records.get(port)));
            let claims = || cache.records.values().filter_map(Stored::readable).filter(|record| record.claim.is_some());
            if ports.is_empty()
                || !is_recordable(service)
                || (cache.records.len() > MAX_OPEN_CLAIMS && claims().count() > MAX_OPEN_CLAIMS)
            {
                return Ok(());
            }
        }
        let mut usages = Usage::all_of(service);
        let writes: Vec<_> = ports
            .into_iter()
            .take(MAX_NOTED_PORTS)
            .filter_map(|port| Some((port, usages.remove(&port)?)))
            .map(|(port, usage)| async move {
                let cached = self.cache().records.get(&port).cloned();
                if !self.write_claim(port, cached, usage.clone(), false).await? {
                    let stored = self.store.get(port).await?;
                    if !is_noted(stored.as_ref()) {
                        self.write_claim(port, stored, usage, false).await?;
                    }
                }
                Ok::<_, Error>(())
            })
            .collect();
        concurrently(writes).await.into_iter().collect()
    }
}

fn usage_of(draft: &Draft, slot: Slot) -> Usage {
    let ports = match slot {
        Slot::Port(index) => vec![(&draft.service().spec.ports[index]).into()],
        Slot::HealthCheck => Vec::new(),
    };
    Usage { service: draft.service().name(), ports, health_check: slot == Slot::HealthCheck }
}
