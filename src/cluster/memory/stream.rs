//! The stream of Services: watched from a position, replayed between two, or listed at one.

use std::pin::pin;

use futures_util::{Stream, TryStreamExt};
use kube::Client;
use kube::api::{ListParams, VersionMatch, WatchEvent, WatchParams};
use tokio::time::timeout;

use crate::cluster::api::{self, Error, Object, SERVICES, WATCH_SECONDS, in_time};
use crate::policy::{Policy, Settings};
use crate::ports::timing::MAX_LAG;
use crate::ports::{How, Position, Sighting};
use crate::service::Service;

pub struct Change {
    pub object: Object,
    pub position: Position,
    pub how: How,
}

impl Change {
    pub fn sighting<'a>(&self, service: &'a Service, policy: &Policy, settings: &Settings) -> Sighting<'a> {
        Sighting {
            service,
            position: self.position,
            how: self.how,
            retention: settings.retention,
            keeps_cluster_ip: settings.keeps_cluster_ip,
            limit: policy.node_port_range,
        }
    }
}

/// kube's watcher would start with a listing, and so skip what came and went since `after`.
pub async fn watch(
    client: &Client,
    after: Position,
) -> Result<impl Stream<Item = Result<Change, Error>> + use<>, Error> {
    let (api, params) = (SERVICES.all(client), WatchParams::default().timeout(WATCH_SECONDS).disable_bookmarks());
    let events = in_time(async { Ok(api.watch(&params, &after.version.to_string()).await?) }).await?;
    Ok(events.err_into().try_filter_map(move |event| async move {
        let (object, how) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, How::Written),
            WatchEvent::Deleted(object) => (object, How::Deleted),
            WatchEvent::Bookmark(_) => return Ok(None),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        };
        Ok(Some(Change { position: Position { version: object.version()?, ..after }, object, how }))
    }))
}

#[derive(PartialEq)]
pub enum History {
    Shown,
    /// The API server no longer has it, or the user may not watch.
    Unavailable,
}

/// Shows all that came after one position and before a mark.
pub async fn replay(
    client: &Client,
    after: Position,
    mark: Position,
    mut show: impl FnMut(&Change),
) -> Result<History, Error> {
    if after.era != mark.era || after >= mark {
        return Ok(if after == mark { History::Shown } else { History::Unavailable });
    }
    let replay = async {
        let mut changes = pin!(watch(client, after).await?);
        loop {
            match timeout(MAX_LAG, changes.try_next()).await.map_err(|_| Error::Timeout)?? {
                Some(change) if change.position < mark => show(&change),
                Some(_) => return Ok(History::Shown),
                None => return Err(Error::Other("the watch ended early".into())),
            }
        }
    };
    match replay.await {
        Err(error) if matches!(error.status(), Some(403 | 410)) => Ok(History::Unavailable),
        result => result,
    }
}

/// Shows every Service as it was at exactly that position, or else as it is now.
pub async fn list(client: &Client, position: Option<Position>, mut show: impl FnMut(&Change)) -> Result<(), Error> {
    let exactly =
        |position: Position| ListParams::default().at(&position.version.to_string()).matching(VersionMatch::Exact);
    api::list(&SERVICES.all(client), position.map_or_default(exactly), |object| {
        show(&Change { object, position: position.unwrap_or_default(), how: How::Listed })
    })
    .await
}
