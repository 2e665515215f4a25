//! Carries ports from one cluster to another: `ports export` and `ports import`.

use std::time::Duration;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use super::record::{PortUse, Record, Tenancy, Time, Usage};
use super::store::FORMAT;
use super::{Error, concurrently};
use crate::document::{Dialect, FileError, Node, Source};
use crate::policy::{Policy, Span};
use crate::service::ServiceName;
use crate::service::names::is_dns_label;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Export {
    format: u64,
    node_ports: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Item {
    node_port: i32,
    namespace: String,
    name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ports: Vec<PortUse>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    health_check: bool,
    retention_seconds: Option<u32>,
    /// Absent for a port that was in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    released_at: Option<Time>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("nothing was imported:\n{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Refused(Vec<FileError>),
    #[error("the import was undone: {0}")]
    Undone(String),
    #[error("the import stopped ({0}) and couldn't be undone; run it again to complete it")]
    Partial(String),
    #[error(transparent)]
    Cluster(#[from] Error),
}

/// An export that is sound in itself.
pub struct Import {
    source: Source,
    root: Node,
    items: Vec<Item>,
}

impl Item {
    fn service(&self) -> ServiceName {
        ServiceName { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    fn problem(&self, range: Span) -> Option<(&'static str, String)> {
        Some(if !range.contains(self.node_port) {
            ("nodePort", format!("{} is outside {range}", self.node_port))
        } else if !is_dns_label(&self.namespace) {
            ("namespace", "not a namespace's name".into())
        } else if !is_dns_label(&self.name) {
            ("name", "not a Service's name".into())
        } else if self.ports.is_empty() && !self.health_check {
            ("ports", "give the ports that use it, or healthCheck: true".into())
        } else if self.ports.iter().any(|port| !Span::ALL_PORTS.contains(port.port)) {
            ("ports", "a port is outside 1-65535".into())
        } else {
            return None;
        })
    }

    /// The retention starts anew, so that an old export is still of use.
    fn reservation(&self, retention: Duration, now: Time) -> Tenancy {
        let usage = Usage { service: self.service(), ports: self.ports.clone(), health_check: self.health_check };
        let retention = self.retention_seconds.map_or(retention, |seconds| Duration::from_secs(seconds.into()));
        let tenancy = Tenancy::held(usage, retention).released(now);
        // The time of release still says which of a port's numbers was its latest.
        Tenancy { imported: true, released_at: self.released_at.or(Some(now)), ..tenancy }
    }
}

impl Import {
    pub fn read(source: Source, policy: &Policy) -> Result<Self, ImportError> {
        let refused = |error| ImportError::Refused(vec![error]);
        // A later format may have other keys, and then the format is the thing to complain of.
        if let Some(root) = source.documents(Dialect::Config).map_err(refused)?.first()
            && root.get("format").is_some_and(|format| serde_json::json!(format) != FORMAT)
        {
            return Err(refused(source.error_at(root, "format", format!("this version reads only format {FORMAT}"))));
        }
        let (export, root): (Export, _) = source.config().map_err(refused)?;
        let import = Self { source, root, items: export.node_ports };
        let mut seen = HashSet::default();
        import.refuse_where(|item| {
            let repeated =
                || (!seen.insert(item.node_port)).then(|| ("nodePort", format!("{} is listed twice", item.node_port)));
            item.problem(policy.node_port_range.unwrap_or(Span::ALL_PORTS)).or_else(repeated)
        })?;
        Ok(import)
    }

    fn refuse_where(
        &self,
        mut problem: impl FnMut(&Item) -> Option<(&'static str, String)>,
    ) -> Result<(), ImportError> {
        let error = |(index, item)| {
            let (key, problem) = problem(item)?;
            Some(self.source.error_at(&self.root, &format!("nodePorts[{index}].{key}"), problem))
        };
        let errors: Vec<FileError> = self.items.iter().enumerate().filter_map(error).collect();
        if errors.is_empty() { Ok(()) } else { Err(ImportError::Refused(errors)) }
    }
}

impl Ledger {
    pub fn export(&self) -> Export {
        let now = Time::now();
        let item = |(port, entry): (&i32, &super::ledger::Entry)| {
            let tenancy = entry.tenancy(now)?;
            let recorded = entry
                .record()
                .and_then(|record| record.holder.as_ref())
                .filter(|holder| holder.service() == tenancy.service());
            let Usage { service: ServiceName { namespace, name }, ports, health_check } = tenancy.usage.clone();
            let retention_seconds = Some(recorded.unwrap_or(tenancy).retention_seconds);
            Some(Item {
                node_port: *port,
                namespace,
                name,
                ports,
                health_check,
                retention_seconds,
                released_at: tenancy.released_at,
            })
        };
        Export { format: FORMAT, node_ports: self.entries.iter().filter_map(item).collect() }
    }

    /// Reserves every port of the export, or none. Returns how many were new, and how many it lists.
    pub async fn import(&self, import: &Import, policy: &Policy, dry_run: bool) -> Result<(usize, usize), ImportError> {
        let now = Time::now();
        let tenancy = |port| self.entries.get(&port).and_then(|entry| entry.tenancy(now));
        import.refuse_where(|item| {
            let port = item.node_port;
            if self.entries.get(&port).is_some_and(|entry| entry.stored.is_some() && entry.record().is_none()) {
                return Some(("nodePort", format!("the cluster's record of {port} is unreadable")));
            }
            let other = tenancy(port).filter(|tenancy| *tenancy.service() != item.service())?;
            let verb = if self.entries.get(&port)?.live.is_some() { "held by" } else { "reserved for" };
            Some(("nodePort", format!("{port} is {verb} {}, not {}", other.service(), item.service())))
        })?;
        let new: Vec<&Item> = import.items.iter().filter(|item| tenancy(item.node_port).is_none()).collect();
        if !dry_run && !new.is_empty() {
            if self.store.is_undefined().await {
                self.store.define().await?;
            }
            self.reserve_all(&new, policy.base.retention, now).await?;
        }
        Ok((new.len(), import.items.len()))
    }

    async fn reserve_all(&self, items: &[&Item], retention: Duration, now: Time) -> Result<(), ImportError> {
        let writes: Vec<_> = items
            .iter()
            .map(|item| async move {
                let entry = self.entries.get(&item.node_port);
                let record = Record { holder: Some(item.reservation(retention, now)), ..Record::default() };
                let version = entry.and_then(|entry| entry.stored.as_ref()).map(|stored| &*stored.version);
                (item.node_port, self.store.write(item.node_port, version, &record).await, record)
            })
            .collect();
        let (mut written, mut failure) = (Vec::new(), None);
        for (port, result, record) in concurrently(writes).await {
            match result {
                Ok(true) => {}
                Ok(false) => failure = Some(format!("{port} was taken meanwhile")),
                Err(error) => failure = Some(error.to_string()),
            }
            // A write that failed may have happened all the same.
            written.push((port, record));
        }
        let Some(failure) = failure else { return Ok(()) };
        for (port, record) in written {
            let undo = async {
                match self.store.get(port).await?.filter(|stored| stored.readable() == Some(&record)) {
                    Some(stored) => self.store.write(port, Some(&stored.version), &Record::default()).await,
                    None => Ok(true),
                }
            };
            undo.await.map_err(|_| ImportError::Partial(failure.clone()))?;
        }
        Err(ImportError::Undone(failure))
    }
}
