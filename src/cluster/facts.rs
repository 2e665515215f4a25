//! Gathers what the cross-Service rules need to know.

use std::time::Duration;

use foldhash::HashSet;
use tokio::time::{Instant, timeout_at};

use super::record::{Record, Time};
use super::{Cluster, Error, concurrently};
use crate::engine::{Draft, Facts, Stage};
use crate::service::ServiceName;

/// Beyond this many ports or rivals, one review makes no more live reads.
const MAX_LIVE_READS: usize = 32;
/// The API server refuses a taken port anyway, so naming its holder isn't worth a long wait.
const PATIENCE: Duration = Duration::from_secs(2);

impl Cluster {
    /// Whether [`Cluster::facts`] could find anything.
    pub fn has_facts_for(draft: &Draft) -> bool {
        (draft.write.stage == Stage::Mutating && !draft.new_node_ports().is_empty())
            || !draft.service().endpoints().is_empty()
    }

    /// Makes no API call for an update that asks for no new port.
    pub async fn facts(&self, draft: &Draft<'_>, deadline: Instant) -> Facts {
        let deadline = deadline.min(Instant::now() + PATIENCE);
        let mut facts = Facts::default();
        let requested = if draft.write.stage == Stage::Mutating { draft.new_node_ports() } else { Vec::new() };
        if !requested.is_empty() {
            let name = &draft.service().name();
            let lookups: Vec<_> = requested
                .into_iter()
                .enumerate()
                .map(|(index, port)| {
                    self.look_up(port, name, if index < MAX_LIVE_READS { Some(deadline) } else { None })
                })
                .collect();
            for found in concurrently(lookups).await {
                facts.taken.extend(found.taken);
                facts.reserved.extend(found.reserved);
                facts.own.extend(found.own);
            }
        }
        self.find_shared_endpoints(draft, &mut facts, deadline).await;
        facts
    }

    async fn look_up(&self, port: i32, name: &ServiceName, deadline: Option<Instant>) -> Facts {
        let mut facts = Facts::default();
        let record: Option<Record> = match in_time(deadline, self.store.get(port)).await {
            Ok(stored) => stored.and_then(|stored| stored.record.ok()),
            Err(_) => self.cache().record(port).cloned(),
        };
        let (rivals, seen) = {
            let cache = self.cache();
            let seen = cache.inventory.holder(port).or(cache.releases.get(&port)).cloned();
            (cache.rivals(port, record.as_ref(), name), seen)
        };
        match in_time(deadline, self.confirm_holder(port, &rivals)).await {
            Ok(Some(holder)) => drop(facts.taken.insert(port, holder)),
            Err(_) if !rivals.is_empty() => {}
            // A second pass over the same write is shown our pick as if it were typed.
            _ if record
                .as_ref()
                .and_then(|record| record.claim.as_ref())
                .is_some_and(|claim| claim.picked && claim.is_for(name)) =>
            {
                facts.own.insert(port);
            }
            _ => match seen
                .or(record.and_then(|record| record.holder))
                .filter(|tenancy| !tenancy.is_expired(Time::now()))
            {
                Some(tenancy) if tenancy.service() == name => drop(facts.own.insert(port)),
                Some(tenancy) => drop(facts.reserved.insert(port, tenancy.usage.service)),
                None => {}
            },
        }
        facts
    }

    async fn find_shared_endpoints(&self, draft: &Draft<'_>, facts: &mut Facts, deadline: Instant) {
        let endpoints = draft.service().endpoints();
        if endpoints.is_empty() {
            return;
        }
        let name = draft.service().name();
        {
            let cache = self.cache();
            let shared = endpoints
                .iter()
                .filter_map(|(endpoint, _)| Some((*endpoint, cache.inventory.rival(endpoint, &name)?.clone())));
            facts.shared_endpoints.extend(shared);
        }
        if draft.write.old.is_some() {
            return;
        }
        // A create often replaces a Service that was deleted a moment ago.
        let rivals: HashSet<ServiceName> = facts.shared_endpoints.values().cloned().collect();
        for rival in rivals.iter().take(MAX_LIVE_READS) {
            if let Ok(live) = in_time(Some(deadline), self.read_service(rival)).await {
                let in_use: HashSet<_> = live.into_iter().flat_map(|live| live.endpoints).collect();
                facts.shared_endpoints.retain(|endpoint, user| user != rival || in_use.contains(endpoint));
            }
        }
    }
}

async fn in_time<T>(deadline: Option<Instant>, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let deadline = deadline.filter(|deadline| Instant::now() < *deadline).ok_or(Error::Timeout)?;
    timeout_at(deadline, call).await.unwrap_or(Err(Error::Timeout))
}
