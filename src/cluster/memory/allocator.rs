//! Runs this replica's [`Keeper`]: makes the calls that it asks for, and brings reviews their answers.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kube::Client;
use tokio::sync::{Notify, oneshot};

use super::events::Events;
use super::journal::Journal;
use super::now;
use super::probe::Prober;
use super::store::Store;
use crate::cluster::api::in_time;
use crate::cluster::{Error, Tasks};
use crate::ports::timing::{PAUSE, RETRY};
use crate::ports::{Action, Answer, Delivery, Keeper, Key, Now, Request, Ticket};
use crate::service::ServiceName;
use crate::sync::lock;

/// An answer, and the claim to withdraw if the write is refused after all.
type Reply = (Answer, Option<String>);

pub struct Allocator {
    pub(in crate::cluster) journal: Journal,
    pub(in crate::cluster) store: Store,
    pub(in crate::cluster) events: Arc<Events>,
    prober: Prober,
    keeper: Mutex<Keeper>,
    waiting: Mutex<HashMap<Ticket, oneshot::Sender<Reply>>>,
    told: Notify,
}

impl Allocator {
    pub(in crate::cluster) fn start(client: &Client, namespace: &str, tasks: &mut Tasks) -> Arc<Self> {
        let allocator = Arc::new(Self {
            journal: Journal::new(client, namespace),
            store: Store::new(client),
            events: Events::start(client, tasks),
            prober: Prober::new(client, namespace),
            keeper: Mutex::new(Keeper::new(fastrand::u64(..) >> 16)),
            waiting: Mutex::default(),
            told: Notify::new(),
        });
        tasks.spawn("node ports", allocator.clone().run());
        allocator
    }

    pub(in crate::cluster) fn tell<T>(&self, news: impl FnOnce(&mut Keeper, Now) -> T) -> T {
        let result = self.look(news);
        self.told.notify_one();
        result
    }

    pub(in crate::cluster) fn look<T>(&self, look: impl FnOnce(&mut Keeper, Now) -> T) -> T {
        // The clock is read under the lock, so that the keeper never sees it go back.
        look(&mut lock(&self.keeper), now())
    }

    pub fn lag(&self) -> Option<Duration> {
        self.look(|keeper, now| keeper.lag(now))
    }

    pub fn would_restore(&self, request: &Request) -> bool {
        self.look(|keeper, now| keeper.would_restore(request, now))
    }

    pub fn depends_on(&self, service: &ServiceName, keys: &[Key], is_pooled: bool) -> bool {
        self.look(|keeper, _| keys.iter().any(|key| keeper.depends_on(service, *key, is_pooled)))
    }

    pub async fn ask(&self, request: Request, patience: Duration) -> Reply {
        let (sender, reply) = oneshot::channel();
        self.tell(|keeper, now| lock(&self.waiting).insert(keeper.submit(request, patience, now), sender));
        reply.await.unwrap_or_else(|_| (Answer::TryAgain("it is shutting down".into()), None))
    }

    pub fn withdraw(&self, claim: String) {
        self.tell(|keeper, now| keeper.withdraw(claim, now));
    }

    /// Fails only while no range is known at all.
    pub(in crate::cluster) async fn learn_range(&self) -> Result<(), Error> {
        match self.prober.range().await {
            Ok(range) if self.tell(|keeper, _| keeper.range.replace(range)) != Some(range) => {
                tracing::info!(%range, "learned the API server's range of node ports");
            }
            Ok(_) => {}
            Err(error) if self.look(|keeper, _| keeper.range.is_none()) => return Err(error),
            Err(error) => tracing::warn!(%error, "keeping the range of node ports that was known"),
        }
        Ok(())
    }

    async fn run(self: Arc<Self>) {
        let mut calls = FuturesUnordered::new();
        loop {
            let (actions, is_busy) = self.look(|keeper, now| (keeper.poll(now), keeper.is_busy()));
            calls.extend(actions.into_iter().map(|action| self.perform(action)));
            tokio::select! {
                Some(()) = calls.next() => {}
                () = self.told.notified() => {}
                () = tokio::time::sleep(if is_busy { PAUSE } else { RETRY }) => {}
            }
        }
    }

    async fn perform(&self, action: Action) {
        match action {
            Action::Beat(patch) => {
                let result = in_time(self.journal.write(&patch)).await;
                let delivery =
                    match result.inspect_err(|error| tracing::warn!(%error, "can't write the journal; retrying")) {
                        Ok(_) => Delivery::Stored,
                        Err(error) if error.status().is_some() => Delivery::Refused(error.to_string()),
                        Err(error) => Delivery::Unanswered(error.to_string()),
                    };
                self.tell(|keeper, now| keeper.sent(delivery, now));
            }
            Action::Probe { ticket, keys, dry_run } => {
                let verdict = self.prober.probe(&keys, dry_run).await;
                self.tell(|keeper, now| keeper.probed(ticket, verdict, now));
            }
            Action::Answer { ticket, answer, claim } => {
                let sender = lock(&self.waiting).remove(&ticket);
                if let Some(Err((_, Some(claim)))) = sender.map(|sender| sender.send((answer, claim))) {
                    self.withdraw(claim);
                }
            }
            Action::Save { key, version, record } => {
                let result = in_time(self.store.write(key, version, &record)).await;
                let result = result.map_err(
                    |error| tracing::warn!(record = key.record_name(), %error, "can't save a record; retrying"),
                );
                self.tell(|keeper, now| keeper.saved(key, result.map(|written| written.stored), now));
            }
            Action::Discard { key, version } => match in_time(self.store.delete(key, version)).await {
                Err(error) if !matches!(error.status(), Some(404 | 409)) => {
                    tracing::warn!(record = key.record_name(), %error, "can't delete a spent record; retrying");
                }
                _ => {}
            },
            Action::Announce(notice) => self.events.announce(notice),
        }
    }
}
