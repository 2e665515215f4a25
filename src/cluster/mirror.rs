//! Follows the Services and the records, and shows each change to the keeper and the inventory.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use futures_util::TryStreamExt;
use kube::Client;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, interval, sleep, sleep_until};

use super::api::Error;
use super::memory::stream::{self, Change};
use super::memory::{Allocator, RecordWatch};
use super::reporting::{Inventory, Summary};
use super::{Coverage, Namespaces, lock};
use crate::policy::Policy;
use crate::ports::journal::{Beat, EDITED};
use crate::ports::timing::{MAX_LAG, RETRY};
use crate::ports::{How, Position};
use crate::service::{Namespace, Service, ServiceName};

/// The least time between two listings of all Services that a change of policy or labels asks for.
const RELIST_PAUSE: Duration = Duration::from_secs(3);

pub struct Mirror {
    client: Client,
    coverage: ArcSwap<Coverage>,
    policy: Arc<ArcSwap<Policy>>,
    allocator: Arc<Allocator>,
    namespaces: Arc<Namespaces>,
    inventory: Mutex<Inventory>,
    outdated: Notify,
    listed: SetOnce<()>,
}

impl Mirror {
    pub(super) fn new(
        client: Client,
        coverage: Coverage,
        policy: Arc<ArcSwap<Policy>>,
        allocator: Arc<Allocator>,
        namespaces: Arc<Namespaces>,
    ) -> Self {
        let (inventory, outdated, listed) = Default::default();
        Self {
            client,
            coverage: ArcSwap::from_pointee(coverage),
            policy,
            allocator,
            namespaces,
            inventory,
            outdated,
            listed,
        }
    }

    pub fn inventory(&self) -> MutexGuard<'_, Inventory> {
        lock(&self.inventory)
    }

    pub async fn until_listed(&self) {
        self.listed.wait().await;
    }

    /// Services aren't kept whole, so judging them again means listing them again.
    pub fn judge_again(&self) {
        self.outdated.notify_one();
    }

    pub(super) fn namespace_changed(&self, old: &Namespace, new: &Namespace) {
        if self.inventory().has_namespace(&new.name) && self.policy.load().tells_apart(old, new) {
            self.judge_again();
        }
    }

    pub fn set_coverage(&self, coverage: Coverage) {
        if **self.coverage.load() != coverage {
            self.coverage.store(Arc::new(coverage));
            self.judge_again();
        }
    }

    /// Any failure starts it all anew, because etcd may have been restored meanwhile.
    pub(super) async fn run(self: Arc<Self>) {
        self.namespaces.until_listed().await;
        let mut pause = RETRY;
        loop {
            let started = Instant::now();
            let result = self.catch_up_and_follow().await;
            self.allocator.tell(|keeper, now| keeper.interrupt(now));
            if let Err(error) = result {
                tracing::warn!(%error, "can't follow the Services; starting anew");
                pause = if started.elapsed() > MAX_LAG { RETRY } else { (2 * pause).min(5 * RETRY) };
                sleep(pause).await;
            }
        }
    }

    async fn catch_up_and_follow(&self) -> Result<(), Error> {
        // A claim leaves the journal only once its records are saved, so these are read second.
        let mark = self.allocator.journal.create_and_mark().await?;
        let mut records = RecordWatch::start(&self.allocator).await?;
        self.allocator.learn_range().await?;
        let journal: Service = mark.journal.read()?;
        let mut edited = journal.metadata.annotations.get(EDITED).map(str::to_owned);
        self.replay(Beat::read(&journal.metadata.annotations).saved, mark.position).await?;
        self.allocator.tell(|keeper, now| keeper.see_journal(&journal.metadata.annotations, mark.position, now));
        self.list(mark.position).await?;

        let (started, mut position) = (Instant::now(), mark.position);
        let mut outdated = pin!(async {
            self.outdated.notified().await;
            sleep_until(started + RELIST_PAUSE).await;
        });
        let mut stalled = pin!(self.until_stalled());
        loop {
            let mut changes = pin!(stream::watch(&self.client, position).await?);
            // A new range takes a restart of the API server, and that ends the watch.
            self.allocator.learn_range().await?;
            loop {
                let change = tokio::select! {
                    change = changes.try_next() => change?,
                    failed = records.follow(&self.allocator) => return failed.map(|never: Infallible| match never {}),
                    () = &mut outdated => return Ok(()),
                    () = &mut stalled => return Err(Error::Other("the watch doesn't show this replica's writes".into())),
                };
                let Some(change) = change else { break };
                position = change.position;
                if self.allocator.journal.is(&change.object) {
                    if change.how == How::Deleted {
                        return Err(Error::Other("the journal was deleted".into()));
                    }
                    let token = change.object.read::<Service>()?.metadata.annotations.get(EDITED).map(str::to_owned);
                    if std::mem::replace(&mut edited, token) != edited {
                        records = RecordWatch::start(&self.allocator).await?;
                    }
                }
                self.show(&change);
            }
        }
    }

    async fn replay(&self, saved: Position, mark: Position) -> Result<(), Error> {
        for start in self.allocator.look(|keeper, _| keeper.starts(saved, mark)) {
            self.allocator.tell(|keeper, now| keeper.start_at(start, now));
            if stream::replay(&self.client, start, mark, |change| self.show(change)).await? {
                break;
            }
        }
        Ok(())
    }

    async fn list(&self, position: Position) -> Result<(), Error> {
        let mut unseen: HashSet<ServiceName> = self.inventory().names().cloned().collect();
        stream::list(&self.client, Some(position), |change| {
            unseen.remove(&ServiceName {
                namespace: change.object.namespace().into(),
                name: change.object.name().into(),
            });
            self.show(change);
        })
        .await?;
        unseen.iter().for_each(|name| self.inventory().remove(name));
        self.allocator.tell(|keeper, now| keeper.listed(position, now));
        let _ = self.listed.set(());
        Ok(())
    }

    async fn until_stalled(&self) {
        sleep(MAX_LAG).await;
        let mut looks = interval(Duration::from_secs(1));
        while self.allocator.lag().is_some_and(|lag| lag < MAX_LAG) {
            looks.tick().await;
        }
    }

    fn show(&self, change: &Change) {
        let (object, policy) = (&change.object, self.policy.load());
        let service = match Service::stored(object.json()) {
            Ok(service) => service,
            Err(error) => {
                return tracing::warn!(
                    namespace = object.namespace(),
                    name = object.name(),
                    field = error.path,
                    "can't read Service"
                );
            }
        };
        let namespace = self.namespaces.cached(object.namespace());
        let settings = policy.select(&service.metadata, namespace.as_deref()).settings;
        if change.how == How::Deleted {
            self.inventory().remove(&service.name());
        } else {
            let summary = Summary::of(&service, &policy, namespace.as_deref(), &self.coverage.load());
            self.inventory().insert(summary);
        }
        let sighting = change.sighting(&service, &policy, settings);
        self.allocator.tell(|keeper, now| match self.allocator.journal.is(object) {
            true => keeper.see_journal(&service.metadata.annotations, change.position, now),
            false => keeper.see_service(&sighting, now),
        });
    }
}
