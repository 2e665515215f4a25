//! `ports import`: reserves all of an export, or nothing.

use std::time::Duration;

use foldhash::HashSet;
use futures_util::{StreamExt, stream};

use super::Snapshot;
use super::export::{Export, FORMAT, Item};
use crate::cluster::Error;
use crate::document::{Dialect, FileError, Lines, Source};
use crate::policy::Policy;
use crate::ports::{Entry, Key, Record, Tenancy};
use crate::service::Span;

const CONCURRENT_CALLS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("nothing was imported:\n{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Refused(Vec<FileError>),
    #[error("the import was undone: {0}")]
    Undone(String),
    #[error("the import stopped ({0}) and couldn't be undone; run it again to complete it")]
    Partial(String),
    #[error("the ports are reserved, but a replica may take a moment to notice: {0}")]
    Unpublished(Error),
    #[error(transparent)]
    Cluster(#[from] Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Conflicts {
    Refuse,
    Skip,
}

pub struct Imported {
    pub new_ports: usize,
    pub new_addresses: usize,
    pub in_place: usize,
    pub skipped: Vec<FileError>,
}

/// An export that is sound in itself.
pub struct Import {
    source: Source,
    lines: Lines,
    export: Export,
}

impl Import {
    pub fn read(source: Source, policy: &Policy) -> Result<Self, ImportError> {
        let refused = |error| ImportError::Refused(vec![error]);
        // A later format may have other keys, and then the format is the thing to complain of.
        if let Some(root) = source.documents(Dialect::Config).map_err(refused)?.first()
            && root.get("format").is_some_and(|format| serde_json::json!(format) != FORMAT)
        {
            return Err(refused(source.error_at(
                &Lines::of(root),
                "format",
                format!("this version reads only format {FORMAT}"),
            )));
        }
        let (export, lines): (Export, _) = source.config().map_err(refused)?;
        let import = Self { source, lines, export };
        let mut seen = HashSet::default();
        let faults = import.faults(|item| {
            let repeated =
                || (!seen.insert(item.key())).then(|| (item.key().kind(), format!("{} is listed twice", item.key())));
            item.problem(policy.node_port_range.unwrap_or(Span::ALL_PORTS)).or_else(repeated)
        });
        if faults.is_empty() { Ok(import) } else { Err(ImportError::Refused(faults)) }
    }

    /// The ports that can't come back while the API server has this range.
    pub fn outside(&self, range: Span) -> usize {
        self.items().filter_map(|item| item.node_port).filter(|port| !range.contains(*port)).count()
    }

    fn items(&self) -> impl Iterator<Item = &Item> {
        self.export.node_ports.iter().chain(&self.export.addresses)
    }

    fn faults(&self, mut problem: impl FnMut(&Item) -> Option<(&'static str, String)>) -> Vec<FileError> {
        let error = |(list, index, item)| {
            let (key, problem) = problem(item)?;
            Some(self.source.error_at(&self.lines, &format!("{list}[{index}].{key}"), problem))
        };
        let lists = [("nodePorts", &self.export.node_ports), ("addresses", &self.export.addresses)];
        let items = lists
            .into_iter()
            .flat_map(|(list, items)| items.iter().enumerate().map(move |(index, item)| (list, index, item)));
        items.filter_map(error).collect()
    }
}

impl Snapshot {
    /// Reserves every port of the export that is no conflict, or none.
    pub async fn import(
        &self,
        import: &Import,
        policy: &Policy,
        dry_run: bool,
        conflicts: Conflicts,
    ) -> Result<Imported, ImportError> {
        let conflict = |item: &Item| self.conflict(item.key(), &item.service());
        let skipped = import.faults(|item| conflict(item).map(|problem| (item.key().kind(), problem)));
        if conflicts == Conflicts::Refuse && !skipped.is_empty() {
            return Err(ImportError::Refused(skipped));
        }
        let is_new = |item: &&Item| self.tenancy(item.key()).is_none() || (item.forever && !self.is_pinned(item.key()));
        let (new, in_place): (Vec<&Item>, Vec<_>) =
            import.items().filter(|item| conflict(item).is_none()).partition(is_new);
        if !dry_run && !new.is_empty() {
            self.define_records().await?;
            let result = self.reserve_all(&new, policy.base.retention).await;
            result.and(self.publish().await.map_err(ImportError::Unpublished))?;
        }
        let new_ports = new.iter().filter(|item| item.node_port.is_some()).count();
        Ok(Imported { new_ports, new_addresses: new.len() - new_ports, in_place: in_place.len(), skipped })
    }

    async fn reserve_all(&self, items: &[&Item], retention: Duration) -> Result<(), ImportError> {
        // A port that a Service holds now must outrank an imported one, even if no replica sees it go.
        for service in items.iter().map(|item| item.service()).collect::<HashSet<_>>() {
            let is_held = |(key, entry): &(Key, &Entry)| {
                let recorded = entry.record.current(self.now.wall).map(Tenancy::service);
                self.ledger.holds(&service, *key)
                    && recorded == Some(&service)
                    && !self.ledger.unreadable.contains_key(key)
            };
            for (key, _) in self.ledger.everything_of(&service).filter(is_held) {
                self.edit(key, Some(&service), |record| record.confirm_hold(&service, self.position.next())).await?;
            }
        }
        let reservation = |item: &Item| item.reservation(retention, self.position, self.now.wall);
        let reserve = async |item: &&Item| {
            let change = |record: &mut Record| {
                if self.tenancy(item.key()).is_none() {
                    record.put(reservation(item));
                }
                if item.forever {
                    record.pin_to(&item.service(), self.position);
                }
            };
            self.edit(item.key(), Some(&item.service()), change).await
        };
        let results: Vec<_> =
            stream::iter(items).map(|item| reserve(item)).buffer_unordered(CONCURRENT_CALLS).collect().await;
        let Some(failure) = results.into_iter().find_map(Result::err).map(|error| error.to_string()) else {
            return Ok(());
        };
        // A write that failed may have happened all the same. Only a deletion makes replicas forget it.
        for item in items.iter().filter(|item| self.tenancy(item.key()).is_none()) {
            let undo = async {
                let Some(stored) = self.store.get(item.key()).await? else { return Ok(()) };
                let current = stored.record.as_ref().ok().and_then(|record| record.current(self.now.wall));
                match current.is_some_and(|current| current.imported && *current.service() == item.service()) {
                    true => self.store.delete(item.key(), stored.version).await,
                    false => Ok(()),
                }
            };
            undo.await.map_err(|_| ImportError::Partial(failure.clone()))?;
        }
        Err(ImportError::Undone(failure))
    }
}
