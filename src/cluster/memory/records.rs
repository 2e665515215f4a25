//! Shows the keeper the stored records. It may lag: no answer depends on how soon it does.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use kube::runtime::watcher::Event;
use tokio::time::timeout;

use super::Allocator;
use super::store::read;
use crate::cluster::api::{self, Error, Object, in_time};
use crate::ports::timing::MAX_LAG;
use crate::ports::{How, Key, Ledger};

pub struct RecordWatch {
    events: BoxStream<'static, Result<Event<Object>, Error>>,
    /// What a listing hasn't shown yet. If it never does, that was deleted.
    unseen: BTreeSet<Key>,
}

impl RecordWatch {
    /// Returns once the keeper has every record that was stored before the call.
    pub async fn start(allocator: &Allocator) -> Result<Self, Error> {
        in_time(allocator.store.define()).await?;
        let mut watch = Self { events: api::watch(allocator.store.api.clone(), None).boxed(), unseen: BTreeSet::new() };
        while !matches!(timeout(MAX_LAG, watch.step(allocator)).await.map_err(|_| Error::Timeout)??, Event::InitDone) {}
        Ok(watch)
    }

    pub async fn follow(&mut self, allocator: &Allocator) -> Result<!, Error> {
        loop {
            self.step(allocator).await?;
        }
    }

    async fn step(&mut self, allocator: &Allocator) -> Result<Event<Object>, Error> {
        let event = self.events.next().await.ok_or(Error::Timeout)??;
        let (object, how) = match &event {
            Event::Init => {
                let stored = |ledger: &Ledger| {
                    ledger.everything().filter_map(|(key, entry)| entry.stored.and(Some(key))).collect()
                };
                self.unseen = allocator.look(|keeper, _| stored(&keeper.ledger));
                return Ok(event);
            }
            Event::InitDone => {
                let deleted = std::mem::take(&mut self.unseen).into_iter();
                deleted.for_each(|key| allocator.tell(|keeper, now| keeper.ledger.merge(key, None, now)));
                return Ok(event);
            }
            Event::InitApply(object) => (object, How::Listed),
            Event::Apply(object) => (object, How::Written),
            Event::Delete(object) => (object, How::Deleted),
        };
        let Some(key) = Key::of_record(object.name()) else {
            tracing::warn!(record = object.name(), "record is not named after a port or an address; leaving it alone");
            return Ok(event);
        };
        let stored = read(object)?;
        if let Err(unreadable) = &stored.record {
            tracing::warn!(
                record = object.name(),
                problem = unreadable.problem,
                "record is unreadable; leaving it alone"
            );
        }
        self.unseen.remove(&key);
        allocator.tell(|keeper, now| keeper.see_record(key, stored, how, now));
        Ok(event)
    }
}
