//! Follows the Services and the records, and shows each change to the keeper and the inventory.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use arc_swap::ArcSwap;
use foldhash::HashSet;
use futures_util::TryStreamExt;
use kube::Client;
use tokio::sync::{Notify, SetOnce};
use tokio::time::{Instant, interval, sleep};

use super::api::{Error, SERVICES, in_time};
use super::memory::stream::{self, Change, History};
use super::memory::{Allocator, RecordWatch};
use super::reporting::{Addresses, Compressed, Inventory, Summary};
use super::{Coverage, Namespaces};
use crate::policy::{Policy, Settings};
use crate::ports::journal::{Beat, EDITED};
use crate::ports::timing::{MAX_LAG, PAUSE, RETRY};
use crate::ports::{How, Position};
use crate::service::{Namespace, Service, ServiceName};
use crate::sync::lock;

pub struct Mirror {
    client: Client,
    coverage: ArcSwap<Coverage>,
    policy: Arc<ArcSwap<Policy>>,
    allocator: Arc<Allocator>,
    namespaces: Arc<Namespaces>,
    inventory: Mutex<Inventory>,
    pub addresses: Arc<Addresses>,
    /// The namespaces whose Services are to be judged again.
    outdated: Mutex<BTreeSet<String>>,
    became_outdated: Notify,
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
        let (inventory, outdated, became_outdated, listed): (Inventory, _, _, _) = Default::default();
        Self {
            client,
            coverage: ArcSwap::from_pointee(coverage),
            policy,
            allocator,
            namespaces,
            addresses: inventory.addresses.clone(),
            inventory: Mutex::new(inventory),
            outdated,
            became_outdated,
            listed,
        }
    }

    pub(super) fn inventory(&self) -> MutexGuard<'_, Inventory> {
        lock(&self.inventory)
    }

    pub async fn until_listed(&self) {
        self.listed.wait().await;
    }

    /// Whether the stream has shown a write of the Service, or its deletion, since that resourceVersion.
    pub fn has_changed(&self, service: &ServiceName, since: u64) -> bool {
        // Read first, because the inventory is shown each change before the ledger.
        let shown = self.allocator.look(|keeper, _| keeper.ledger.position.version);
        self.inventory().version_of(service).unwrap_or(shown) > since
    }

    pub(super) fn judge_again(&self) {
        lock(&self.outdated).extend(self.inventory().names().map(|name| name.namespace.clone()));
        self.became_outdated.notify_one();
    }

    pub(super) fn namespace_changed(&self, old: &Namespace, new: &Namespace) {
        if self.policy.load().tells_apart(old, new) && self.inventory().within(&new.name).next().is_some() {
            lock(&self.outdated).insert(new.name.clone());
            self.became_outdated.notify_one();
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
            let Err(error) = self.catch_up_and_follow().await;
            self.allocator.tell(|keeper, now| keeper.interrupt(now));
            tracing::warn!(%error, "can't follow the Services; starting anew");
            pause = if started.elapsed() > MAX_LAG { RETRY } else { (2 * pause).min(5 * RETRY) };
            sleep(pause).await;
        }
    }

    async fn catch_up_and_follow(&self) -> Result<!, Error> {
        // A claim leaves the journal only once its records are saved, so these are read second.
        let mark = self.allocator.journal.create_and_mark().await?;
        let mut records = RecordWatch::start(&self.allocator).await?;
        self.allocator.learn_range().await?;
        let journal: Service = mark.journal.read()?;
        let mut edited = journal.metadata.annotations.get(EDITED).map(str::to_owned);
        self.replay(Beat::read(&journal.metadata.annotations).saved, mark.position).await?;
        self.allocator.tell(|keeper, now| keeper.see_journal(&journal.metadata.annotations, mark.position, now));
        self.list(mark.position).await?;

        let (mut position, mut judging, mut stalled) =
            (mark.position, pin!(self.judge_outdated()), pin!(self.until_stalled()));
        loop {
            let mut changes = pin!(stream::watch(&self.client, position).await?);
            // A new range takes a restart of the API server, and that ends the watch.
            self.allocator.learn_range().await?;
            loop {
                let change = tokio::select! {
                    change = changes.try_next() => change?,
                    failed = records.follow(&self.allocator) => return failed,
                    never = &mut judging => match never {},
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
            if stream::replay(&self.client, start, mark, |change| self.show(change)).await? == History::Shown {
                break;
            }
        }
        Ok(())
    }

    async fn list(&self, position: Position) -> Result<(), Error> {
        let mut unseen: HashSet<ServiceName> = self.inventory().names().cloned().collect();
        stream::list(&self.client, Some(position), |change| {
            unseen.remove(&change.object.service_name());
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
        let settings = if change.how == How::Deleted {
            self.inventory().remove(&service.name());
            policy.select(&service.metadata, self.namespaces.cached(object.namespace()).as_deref()).settings
        } else {
            let room = self.inventory().room_for_copies();
            self.take_stock(&service, &policy, Compressed::of(object, room))
        };
        let sighting = change.sighting(&service, &policy, &settings);
        self.allocator.tell(|keeper, now| match self.allocator.journal.is(object) {
            true => keeper.see_journal(&service.metadata.annotations, change.position, now),
            false => keeper.see_service(&sighting, now),
        });
    }

    /// Returns the settings that it was judged by.
    fn take_stock(&self, service: &Service, policy: &Policy, copy: Compressed) -> Arc<Settings> {
        let namespace = self.namespaces.cached(&service.metadata.namespace);
        let mut summary = Summary::of(service, policy, namespace.as_deref(), &self.coverage.load());
        summary.copy = copy;
        let settings = summary.settings.clone();
        self.inventory().insert(summary);
        settings
    }

    /// Runs beside the watch, so that ports are handed out meanwhile.
    async fn judge_outdated(&self) -> ! {
        loop {
            if lock(&self.outdated).is_empty() {
                self.became_outdated.notified().await;
            } else if let Err(error) = self.judge_some().await {
                tracing::warn!(%error, "can't judge the Services again; retrying");
                sleep(5 * RETRY).await;
            }
        }
    }

    async fn judge_some(&self) -> Result<(), Error> {
        // A record takes a new retention only from a later position.
        let mark = self.allocator.journal.mark().await?.position;
        while self.allocator.look(|keeper, _| keeper.ledger.position < mark) {
            sleep(PAUSE).await;
        }
        while let Some(namespace) = { lock(&self.outdated).pop_first() } {
            let summaries: Vec<_> = self.inventory().within(&namespace).cloned().collect();
            for summary in summaries {
                self.judge(&summary).await.inspect_err(|_| lock(&self.outdated).extend([namespace.clone()]))?;
                tokio::task::coop::consume_budget().await;
            }
        }
        Ok(())
    }

    /// A Service that has changed meanwhile is left to the watch.
    async fn judge(&self, summary: &Arc<Summary>) -> Result<(), Error> {
        let read = async {
            let stored = SERVICES.within(&self.client, &summary.name.namespace).get_opt(&summary.name.name).await?;
            let same = stored.filter(|stored| stored.version().is_ok_and(|version| version == summary.copy.version));
            Ok(same.map(|same| same.json().to_owned()))
        };
        let json = match summary.copy.json() {
            None => in_time(read).await?,
            copy => copy,
        };
        let json = json.filter(|_| self.inventory().is_current(summary));
        if let Some(service) = json.as_deref().and_then(|json| Service::stored(json).ok()) {
            let settings = self.take_stock(&service, &self.policy.load(), summary.copy.clone());
            self.allocator.tell(|keeper, now| keeper.ledger.set_terms(&service, &settings, now));
        }
        Ok(())
    }
}
