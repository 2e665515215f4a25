//! Gives a draft the node ports it lacks: first those it had, then picked ones.

use std::collections::BTreeMap;

use super::choice::Domain;
use super::record::{Time, is_recordable};
use super::store::Stored;
use super::{Cluster, Error};
use crate::engine::{Draft, Slot};
use crate::service::ServiceName;

pub enum Allocation {
    /// Whatever is still unfilled is left to the API server.
    Done,
    /// No port is left for this place.
    Full(Slot),
    /// The create names a Service that exists. Restoring its ports would turn the API server's
    /// 409 into a 422, and not restoring them would lose them if it vanished in between.
    AlreadyExists,
}

impl Cluster {
    pub async fn allocate(&self, draft: &mut Draft<'_>, dry_run: bool) -> Result<Allocation, Error> {
        if !is_recordable(draft.service()) {
            return Ok(Allocation::Done);
        }
        // A new twin shares its sibling's port, so it alone is worth no API call.
        let needs_new_port = !draft.unfilled().is_empty();
        if needs_new_port {
            self.until_synced().await;
        }
        let name = draft.service().name();
        if !name.name.is_empty() {
            let records = match needs_new_port {
                true => self.current_records_of(&name).await?,
                false => self.cache().records_of(&name),
            };
            if needs_new_port && draft.write.old.is_none() && self.exists(&name, &records).await? {
                return Ok(Allocation::AlreadyExists);
            }
            self.restore(draft, &records, needs_new_port, dry_run).await?;
        }
        let slots = draft.unfilled();
        let Some(domain) = (!slots.is_empty()).then(|| self.domain(draft)).flatten() else {
            return Ok(Allocation::Done);
        };
        let picked = self.pick(draft, &slots, &domain, dry_run).await?;
        Ok(match slots.get(picked) {
            Some(slot) if domain.is_binding => Allocation::Full(*slot),
            _ => Allocation::Done,
        })
    }

    async fn exists(&self, name: &ServiceName, records: &BTreeMap<i32, Stored>) -> Result<bool, Error> {
        // Even a reservation may be out of date by a quick create.
        let may_exist = !records.is_empty() || self.cache().inventory.get(name).is_some();
        Ok(may_exist && self.read_service(name).await?.is_some())
    }

    async fn restore(
        &self,
        draft: &mut Draft<'_>,
        records: &BTreeMap<i32, Stored>,
        may_call: bool,
        dry_run: bool,
    ) -> Result<(), Error> {
        let memory = self.recall(draft, records, may_call).await?;
        let mut outcomes = draft.restore(&memory.ports);
        let is_restored = |port: &i32| outcomes.iter().any(|outcome| memory.ports[outcome.index].node_port == *port);
        for (port, _) in records.iter().filter(|(port, stored)| stored.record.is_err() && !is_restored(port)) {
            draft.notes.push(format!("NodePort {port} can't be restored: its NodePortRecord is unreadable"));
        }
        outcomes.dedup_by_key(|outcome| memory.ports[outcome.index].node_port);
        for outcome in outcomes {
            let remembered = &memory.ports[outcome.index];
            let (port, place) = (remembered.node_port, outcome.slot.describe(&draft.service().spec));
            let message = match &remembered.lost {
                None if memory.claimed.contains(&port) => continue,
                None => format!("restored NodePort {port} to {place}"),
                Some(cause) => format!("{place} lost NodePort {port} and gets a new one: {cause}"),
            };
            if remembered.lost.is_some() {
                draft.notes.push(message.clone());
            }
            if !dry_run {
                self.announcements.expect(draft.service(), outcome.slot, remembered, message);
            }
        }
        Ok(())
    }

    /// Where to pick from, unless the API server's own draw is just as good.
    fn domain(&self, draft: &Draft) -> Option<Domain> {
        let cache = self.cache();
        // On an update the API server would give two new twins different ports.
        let lacking = draft.service().spec.ports.iter().filter(|port| port.node_port == 0).count();
        let has_new_twins = draft.write.old.is_some()
            && draft.service().spec.allocates_node_ports()
            && lacking > draft.unfilled().iter().filter(|slot| **slot != Slot::HealthCheck).count();
        let must_pick = has_new_twins
            || draft.policy.pools().next().is_some()
            || cache.reserved_ports(Time::now()).next().is_some();
        must_pick.then(|| Domain::new(draft.policy, draft.settings.pool, cache.seen, cache.has_seen_draw)).flatten()
    }
}
