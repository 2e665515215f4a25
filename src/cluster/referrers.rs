//! Follows what refers to Services. A kind whose resource isn't installed is picked up when it appears.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use kube::Client;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::api::{self, Error};
use crate::sync::lock;
use crate::wiring::{Kind, REFERRERS, References, Referrer};

/// Also how far an API server may trail a new definition.
const RETRY: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_secs(300);
const ASK_AGAIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Referrers {
    /// Copied on a change while it is being read, so that readers hold up nobody.
    references: Mutex<Arc<References>>,
    definitions_changed: watch::Sender<()>,
}

impl Referrers {
    pub fn references(&self) -> Arc<References> {
        lock(&self.references).clone()
    }

    pub(super) async fn watch(self: Arc<Self>, client: Client) {
        join_all(REFERRERS.iter().map(|kind| self.watch_kind(&client, kind))).await;
    }

    async fn watch_kind(&self, client: &Client, kind: &Kind) {
        let mut definitions = self.definitions_changed.subscribe();
        loop {
            definitions.mark_unchanged();
            match self.follow_any_version(client, kind).await {
                None => {
                    self.change(|references| references.replace(kind, []));
                    let _ = timeout(LOOK_AGAIN, definitions.changed()).await;
                }
                Some(error) => {
                    tracing::warn!(resource = kind.plural, %error, "can't follow what refers to Services; retrying");
                    if error.status() == Some(403) {
                        sleep(ASK_AGAIN).await;
                    }
                }
            }
            sleep(RETRY).await;
        }
    }

    /// `None` if the kind isn't installed.
    async fn follow_any_version(&self, client: &Client, kind: &Kind) -> Option<Error> {
        for api_version in kind.api_versions {
            let result = self.follow(client, api_version, kind).await;
            if let Some(error) = result.err().filter(|error| error.status() != Some(404)) {
                return Some(error);
            }
        }
        None
    }

    async fn follow(&self, client: &Client, api_version: &'static str, kind: &Kind) -> Result<(), Error> {
        let api = api::Kind { api_version, kind: kind.kind, plural: kind.plural }.all(client);
        let (mut events, mut listed) = (pin!(api::until_broken(api, None)), Vec::new());
        while let Some(event) = events.try_next().await? {
            match &event {
                Event::Init => {}
                Event::InitApply(object) => listed.extend(Referrer::read(kind, object.json())),
                Event::InitDone => self.change(|references| references.replace(kind, std::mem::take(&mut listed))),
                Event::Apply(one) => self.change(|all| all.apply(kind, one.namespace(), one.name(), one.json())),
                Event::Delete(one) => self.change(|all| all.delete(kind, one.namespace(), one.name())),
            }
            // Definitions and API services are referrers too, and are named after their group.
            if let Event::InitApply(object) | Event::Apply(object) = &event
                && object.namespace().is_empty()
                && REFERRERS.iter().any(|kind| !kind.is_built_in() && object.name().ends_with(kind.group()))
            {
                self.definitions_changed.send_replace(());
            }
        }
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut References)) {
        change(Arc::make_mut(&mut lock(&self.references)));
    }
}
