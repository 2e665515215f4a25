//! Turns notices into Events.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::cluster::Tasks;
use crate::cluster::api::in_time;
use crate::ports::{Notice, Reason};
use crate::service::names::is_dns_label;

const MAX_QUEUED: usize = 8192;
const CONCURRENT_CALLS: usize = 4;
/// A second apart, to outlast a restart of the API server.
const TRIES: usize = 30;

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

    /// kube's `Recorder` names an Event after the time, so each replica would add its own.
    async fn publish(&self, client: &Client, notice: Notice) {
        let Notice { reason, service, uid, message, identity } = notice;
        let (kind, name, counter) = match reason {
            Reason::Restored => ("Normal", "NodePortRestored", Some(&self.restored)),
            Reason::Lost => ("Warning", "NodePortLost", Some(&self.lost)),
            Reason::ReservationLost => ("Warning", "NodePortReservationLost", None),
        };
        let now = SystemTime::now().try_into().ok().map(Time);
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{}", service.name, hex::encode(&Sha256::digest(identity)[..8]))),
                ..Default::default()
            },
            involved_object: ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Service".into()),
                namespace: Some(service.namespace.clone()),
                name: Some(service.name.clone()),
                uid,
                ..Default::default()
            },
            type_: Some(kind.into()),
            reason: Some(name.into()),
            message: Some(message),
            source: Some(EventSource { component: Some("portkeeper".into()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Default::default()
        };
        let api = Api::namespaced(client.clone(), &service.namespace);
        for tries_left in (0..TRIES).rev() {
            match in_time(async { Ok(api.create(&PostParams::default(), &event).await?) }).await {
                Ok(_) => break,
                // Another replica was first, or the owner's namespace is gone.
                Err(error) if matches!(error.status(), Some(404 | 409)) => return,
                Err(error) if tries_left == 0 || error.status().is_some_and(|status| status < 500) => {
                    tracing::warn!(%service, %error, "can't create an Event");
                    break;
                }
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
        counter.map(|counter| counter.fetch_add(1, Ordering::Relaxed));
    }
}
