//! Finds the node ports that a Service once had.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::{sleep, timeout};

use super::cache::Cache;
use super::record::{Tenancy, Time, Usage};
use super::store::Stored;
use super::{Cluster, Error, WATCH_LAG, concurrently};
use crate::engine::{Draft, Remembered};
use crate::service::ServiceName;

const MAX_SINGLE_READS: usize = 64;

/// One port that the Service is known to have had.
struct Trace {
    port: i32,
    usage: Usage,
    /// When it let go; `None` for a claim, which anyone could have forged and so ranks last.
    until: Option<Time>,
    lost: Option<String>,
    rivals: Vec<ServiceName>,
}

pub(super) struct Memory {
    /// Latest first.
    pub ports: Vec<Remembered>,
    /// Those of them that come from an earlier try at this write.
    pub claimed: HashSet<i32>,
}

impl Cluster {
    /// The records that mention a Service, as they are now. A list by label can make the API server
    /// decode every record, so that is kept for when the cache can't be shown to have them all.
    pub(super) async fn current_records_of(&self, name: &ServiceName) -> Result<BTreeMap<i32, Stored>, Error> {
        let count = self.store.count().await?;
        let caught_up = async {
            while self.cache().records.len() < count {
                sleep(Duration::from_millis(1)).await;
            }
        };
        let is_complete = timeout(WATCH_LAG, caught_up).await.is_ok();
        let cached = self.cache().records_of(name);
        // Only its labels say whose an unreadable record is.
        let has_unreadable = self.cache().records.values().any(|stored| stored.record.is_err());
        if !is_complete || has_unreadable || cached.len() > MAX_SINGLE_READS {
            return self.store.list(Some(name)).await;
        }
        let reads =
            cached.into_keys().map(|port| async move { Ok(self.store.get(port).await?.map(|stored| (port, stored))) });
        concurrently(reads.collect()).await.into_iter().filter_map(Result::transpose).collect()
    }

    /// `records` are those that mention the Service. Others' hold on a port is confirmed if `may_call`.
    pub(super) async fn recall(
        &self,
        draft: &Draft<'_>,
        records: &BTreeMap<i32, Stored>,
        may_call: bool,
    ) -> Result<Memory, Error> {
        let mut traces = traces(&self.cache(), draft, records);
        for trace in traces.iter_mut().filter(|trace| trace.lost.is_none() && !trace.rivals.is_empty()) {
            let holder = match may_call {
                true => self.confirm_holder(trace.port, &trace.rivals).await?.map(|holder| holder.service),
                false => trace.rivals.first().cloned(),
            };
            trace.lost = holder.map(taken_by);
        }
        traces.retain(|trace| trace.until.is_some() || trace.lost.is_none());
        traces.sort_by_key(|trace| Reverse(trace.until));
        let claimed = traces.iter().filter(|trace| trace.until.is_none()).map(|trace| trace.port).collect();
        let ports = traces.iter().flat_map(|Trace { port, usage, lost, .. }| {
            let ports =
                usage.ports.iter().map(|used| Some(used.to_port(*port))).chain(usage.health_check.then_some(None));
            ports.map(|used| Remembered { node_port: *port, port: used, lost: lost.clone() })
        });
        Ok(Memory { ports: ports.collect(), claimed })
    }
}

fn taken_by(service: ServiceName) -> String {
    format!("{service} has taken it")
}

fn traces(cache: &Cache, draft: &Draft, records: &BTreeMap<i32, Stored>) -> Vec<Trace> {
    let (name, now, policy) = (draft.service().name(), Time::now(), draft.policy);
    // What the old Service holds is for inheritance to hand on, not memory.
    let mut known: HashSet<i32> = draft.write.old.into_iter().flat_map(|old| old.spec.node_ports()).collect();
    let mut traces = Vec::new();
    let mut add = |port: i32, usage: &Usage, until: Option<Time>, lost: Option<String>| {
        if usage.service == name && known.insert(port) {
            let record = records.get(&port).or(cache.records.get(&port)).and_then(Stored::readable);
            let out_of_range = policy.node_port_range.filter(|range| !range.contains(port));
            let lost = lost.or(out_of_range.map(|range| format!("it is outside nodePortRange {range}")));
            traces.push(Trace { port, usage: usage.clone(), until, lost, rivals: cache.rivals(port, record, &name) });
        }
    };
    let mut add_tenancy = |port: i32, tenancy: &Tenancy, lost: Option<String>| {
        if tenancy.service() == &name && !tenancy.clone().released(now).is_expired(now) {
            add(port, &tenancy.usage, tenancy.released_at.or(Some(now)), lost);
        }
    };
    let readable = || records.iter().filter_map(|(port, stored)| Some((*port, stored.readable()?)));

    // The watch of Services is ahead of the records, which are written from it.
    for (port, tenancy) in cache.inventory.get(&name).into_iter().flat_map(|summary| &summary.tenancies) {
        add_tenancy(*port, tenancy, None);
    }
    cache.releases.iter().for_each(|(port, release)| add_tenancy(*port, release, None));
    for (port, record) in readable() {
        let Some(holder) = &record.holder else { continue };
        add_tenancy(port, holder, None);
        record
            .displaced
            .iter()
            .for_each(|displaced| add_tenancy(port, displaced, Some(taken_by(holder.service().clone()))));
    }
    for (port, record) in
        readable().filter(|(port, _)| policy.pool_of(*port).map(|(_, pool)| pool) == draft.settings.pool)
    {
        if let Some(claim) = record.claim.as_ref().filter(|claim| claim.picked || record.holder.is_none()) {
            add(port, &claim.usage, None, None);
        }
    }
    traces
}
