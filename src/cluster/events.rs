//! Events about restored and lost ports. They wait until the watch shows that the write happened.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kube::api::PostParams;
use serde_json::json;

use super::api::{Kind, Object};
use super::inventory::Summary;
use super::record::{CLAIM_LIFETIME, PortUse, Time};
use super::{Cluster, Error};
use crate::engine::{Remembered, Slot};
use crate::service::{Service, ServiceName};

const EVENTS: Kind = Kind { api_version: "v1", kind: "Event", plural: "events" };
const MAX_PENDING: usize = 4096;

#[derive(Default)]
pub struct Announcements {
    pending: Mutex<Vec<Pending>>,
    pub restored: AtomicU64,
    pub lost: AtomicU64,
}

struct Pending {
    service: ServiceName,
    /// `None` for the health check.
    place: Option<PortUse>,
    node_port: i32,
    is_lost: bool,
    message: String,
    since: Time,
}

impl Announcements {
    fn pending(&self) -> MutexGuard<'_, Vec<Pending>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn expect(&self, service: &Service, slot: Slot, remembered: &Remembered, message: String) {
        let (name, node_port, now) = (service.name(), remembered.node_port, Time::now());
        let place = match slot {
            Slot::Port(index) => Some((&service.spec.ports[index]).into()),
            Slot::HealthCheck => None,
        };
        let mut pending = self.pending();
        pending.retain(|other| {
            now.since(other.since) < CLAIM_LIFETIME && (other.node_port != node_port || other.service != name)
        });
        if pending.len() < MAX_PENDING {
            pending.push(Pending {
                service: name,
                place,
                node_port,
                is_lost: remembered.lost.is_some(),
                message,
                since: now,
            });
        }
    }
}

impl Pending {
    fn is_shown_by(&self, summary: &Summary) -> bool {
        let has_place = |usage: &super::record::Usage| match &self.place {
            Some(place) => usage.ports.iter().any(|port| (port.port, port.protocol) == (place.port, place.protocol)),
            None => usage.health_check,
        };
        self.service == summary.name
            && Time::now().since(self.since) < CLAIM_LIFETIME
            && summary
                .tenancies
                .iter()
                .any(|(port, tenancy)| (*port != self.node_port) == self.is_lost && has_place(&tenancy.usage))
    }
}

impl Cluster {
    pub(super) fn announce(self: &Arc<Self>, summary: &Arc<Summary>) {
        let shown: Vec<Pending> =
            self.announcements.pending().extract_if(.., |pending| pending.is_shown_by(summary)).collect();
        if shown.is_empty() {
            return;
        }
        let (cluster, summary) = (self.clone(), summary.clone());
        tokio::spawn(async move {
            for pending in shown {
                let counter =
                    if pending.is_lost { &cluster.announcements.lost } else { &cluster.announcements.restored };
                counter.fetch_add(1, Ordering::Relaxed);
                if let Err(error) = cluster.create_event(&summary, &pending).await {
                    tracing::warn!(service = %summary.name, %error, "can't create an Event");
                }
            }
        });
    }

    async fn create_event(&self, summary: &Summary, pending: &Pending) -> Result<(), Error> {
        let ServiceName { namespace, name } = &summary.name;
        let (kind, reason) = if pending.is_lost { ("Warning", "NodePortLost") } else { ("Normal", "NodePortRestored") };
        let now = Time::now().to_string();
        let event = EVENTS.manifest(json!({
            "metadata": {"name": format!("{name}.{:016x}", fastrand::u64(..))},
            "involvedObject": {"apiVersion": "v1", "kind": "Service", "namespace": namespace, "name": name, "uid": summary.uid},
            "type": kind,
            "reason": reason,
            "message": pending.message,
            "source": {"component": "portkeeper"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }));
        EVENTS.within(&self.client, namespace).create(&PostParams::default(), &Object::new(&event)?).await?;
        Ok(())
    }
}
