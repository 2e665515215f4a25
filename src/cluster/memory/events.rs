//! Turns notices into Events.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::{StreamExt, stream};
use kube::Client;
use tokio::sync::mpsc;

use crate::cluster::Tasks;
use crate::cluster::event::Event;
use crate::ports::{Key, Notice, Reason};
use crate::service::names::is_dns_label;

const MAX_QUEUED: usize = 8192;
const CONCURRENT_CALLS: usize = 4;

pub struct Events {
    queue: mpsc::Sender<Notice>,
    pub restored: AtomicU64,
    pub lost: AtomicU64,
}

impl Events {
    pub fn start(client: &Client, tasks: &mut Tasks) -> Arc<Self> {
        let (queue, mut notices) = mpsc::channel(MAX_QUEUED);
        let events = Arc::new(Self { queue, restored: 0.into(), lost: 0.into() });
        let (client, shared) = (client.clone(), events.clone());
        tasks.spawn("Events", async move {
            let notices = stream::poll_fn(|context| notices.poll_recv(context));
            notices.for_each_concurrent(CONCURRENT_CALLS, |notice| shared.publish(&client, notice)).await;
        });
        events
    }

    pub fn announce(&self, notice: Notice) {
        // A record's names may be anything, and go into a URL.
        if is_dns_label(&notice.service.namespace) && self.queue.try_send(notice).is_err() {
            tracing::warn!("too many Events are waiting; dropping one");
        }
    }

    async fn publish(&self, client: &Client, notice: Notice) {
        let Notice { reason, key, service, uid, message, identity } = notice;
        let (kind, reason, counter) = match (key, reason) {
            (Key::Port(_), Reason::Restored) => ("Normal", "NodePortRestored", Some(&self.restored)),
            (Key::Port(_), Reason::Lost) => ("Warning", "NodePortLost", Some(&self.lost)),
            (Key::Port(_), Reason::ReservationLost) => ("Warning", "NodePortReservationLost", None),
            (Key::ClusterIp(_), Reason::Restored) => ("Normal", "ClusterIPRestored", None),
            (Key::ClusterIp(_), Reason::Lost) => ("Warning", "ClusterIPLost", None),
            (Key::ClusterIp(_), Reason::ReservationLost) => ("Warning", "ClusterIPReservationLost", None),
            (Key::Balancer(_), _) => ("Warning", "BalancerAddressChanged", None),
        };
        let is_told = Event { kind, reason, service, uid, message, identity }.create(client.clone()).await;
        if is_told && let Some(counter) = counter {
            counter.fetch_add(1, Ordering::Relaxed);
        }
    }
}
