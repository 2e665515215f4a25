//! Every node port in a cluster, read once from its Services and its records, for `portkeeper ports`.

use std::collections::BTreeMap;

use kube::Client;
use kube::api::ListParams;
use serde::Serialize;

use super::api::{self, SERVICES};
use super::record::{Record, Tenancy, Time, Usage};
pub use super::statistics::Fill;
use super::store::{Store, Stored};
use super::{Error, namespaces};
use crate::policy::Policy;
use crate::service::{Service, ServiceName, ServiceType};

pub struct Ledger {
    pub(super) store: Store,
    pub(super) entries: BTreeMap<i32, Entry>,
}

#[derive(Default)]
pub(super) struct Entry {
    /// The Service that holds the port now.
    pub live: Option<Tenancy>,
    pub stored: Option<Stored>,
    external: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Held,
    Reserved,
    Claimed,
    Unreadable,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row<'l> {
    pub node_port: i32,
    pub state: State,
    #[serde(flatten)]
    pub usage: Option<&'l Usage>,
    pub pool: Option<&'l str>,
    pub expires_at: Option<Time>,
    pub external: &'l [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<&'l str>,
}

impl Entry {
    pub fn record(&self) -> Option<&Record> {
        self.stored.as_ref()?.readable()
    }

    /// The hold or reservation on the port, whether or not the record has caught up.
    pub fn tenancy(&self, now: Time) -> Option<&Tenancy> {
        self.live.as_ref().or_else(|| self.record()?.holder.as_ref()).filter(|tenancy| !tenancy.is_expired(now))
    }
}

impl Ledger {
    pub async fn read(client: &Client, policy: &Policy) -> Result<Self, Error> {
        let store = Store::new(client);
        let mut entries: BTreeMap<i32, Entry> = BTreeMap::new();
        let namespaces = namespaces::read_namespaces(client, policy).await?;
        let services = SERVICES.all(client);
        let read_services = api::list(&services, ListParams::default(), |page, _| {
            for service in page.iter().filter_map(|object| object.read::<Service>().ok()) {
                let labels = namespaces.get(&*service.metadata.namespace).map(|labels| &**labels);
                for (port, usage) in Usage::all_of(&service) {
                    let external = external_addresses(&service, &usage);
                    let live = Some(Tenancy::held(usage, policy.select(&service.metadata, labels).settings.retention));
                    entries.insert(port, Entry { live, stored: None, external });
                }
            }
        });
        let (read_services, records) = tokio::join!(read_services, store.list(None));
        read_services?;
        match records {
            // Before portkeeper is installed there are Services, but no records.
            Err(error) if error.status() == Some(404) => {}
            records => {
                records?.into_iter().for_each(|(port, stored)| entries.entry(port).or_default().stored = Some(stored))
            }
        }
        Ok(Self { store, entries })
    }

    pub fn rows<'l>(&'l self, policy: &'l Policy) -> Vec<Row<'l>> {
        let now = Time::now();
        let row = |(port, entry): (&i32, &'l Entry)| {
            let tenancy = entry.tenancy(now);
            let claim = entry.record().and_then(|record| record.claim.as_ref());
            let problem = entry.stored.as_ref().and_then(|stored| stored.record.as_ref().err());
            let state = match (tenancy, claim) {
                _ if entry.live.is_some() => State::Held,
                (Some(_), _) => State::Reserved,
                (None, Some(_)) => State::Claimed,
                (None, None) => problem.map(|_| State::Unreadable)?,
            };
            Some(Row {
                node_port: *port,
                state,
                usage: tenancy.map(|tenancy| &tenancy.usage).or(claim.map(|claim| &claim.usage)),
                pool: policy.pool_of(*port).map(|(name, _)| name),
                expires_at: tenancy.and_then(|tenancy| tenancy.expires_at),
                external: &entry.external,
                problem: problem.map(String::as_str),
            })
        };
        self.entries.iter().filter_map(row).collect()
    }

    pub fn fills(rows: &[Row], policy: &Policy) -> Vec<Fill> {
        let ports = |state| rows.iter().filter(|row| row.state == state).map(|row| row.node_port).collect::<Vec<_>>();
        Fill::all(policy, &ports(State::Held), &ports(State::Reserved))
    }

    /// The ports that are reserved for a Service.
    pub fn reserved_for(&self, service: &ServiceName) -> Vec<i32> {
        let is_reserved = |entry: &Entry| {
            entry.live.is_none() && entry.tenancy(Time::now()).is_some_and(|tenancy| tenancy.service() == service)
        };
        self.entries.iter().filter(|(_, entry)| is_reserved(entry)).map(|(port, _)| *port).collect()
    }

    /// Why a port can't be released, if it can't.
    pub fn release_problem(&self, port: i32) -> Option<String> {
        match self.entries.get(&port) {
            Some(Entry { live: Some(holder), .. }) => {
                Some(format!("{port} is in use by {}; only a reservation can be released", holder.service()))
            }
            Some(Entry { stored: Some(Stored { record: Err(problem), .. }), .. }) => Some(format!(
                "the record of {port} is unreadable ({problem}); to discard it, run: kubectl delete nodeportrecord {port}"
            )),
            Some(_) => None,
            None => Some(format!("{port} is not reserved")),
        }
    }

    /// Ends a reservation. Returns false if the port was taken meanwhile.
    pub async fn release(&self, port: i32) -> Result<bool, Error> {
        let Some(entry) = self.entries.get(&port) else { return Ok(true) };
        let owner = |record: Option<&Record>| record?.holder.as_ref().map(|holder| holder.service().clone());
        let mut stored = entry.stored.clone();
        // Just after a deletion, a replica is turning the hold into a reservation.
        for _ in 0..3 {
            let Some(current) = &stored else { return Ok(true) };
            if owner(current.readable()) != owner(entry.record()) && owner(entry.record()).is_some() {
                break;
            }
            if self.store.write(port, Some(&current.version), &Record::default()).await? {
                return Ok(true);
            }
            stored = self.store.get(port).await?;
        }
        Ok(false)
    }
}

/// Where a balancer takes the traffic for these ports: its IP, else its hostname, else pending.
fn external_addresses(service: &Service, usage: &Usage) -> Vec<String> {
    let is_balancer = service.spec.service_type() == ServiceType::LoadBalancer;
    let Some(port) = usage.ports.first().filter(|_| is_balancer).map(|port| port.port) else { return Vec::new() };
    let hosts =
        service.ingress.iter().map(|ingress| if ingress.ip.is_empty() { &ingress.hostname } else { &ingress.ip });
    let mut addresses: Vec<String> = hosts
        .filter(|host| !host.is_empty())
        .map(|host| if host.contains(':') { format!("[{}]:{port}", &**host) } else { format!("{}:{port}", &**host) })
        .collect();
    if addresses.is_empty() {
        addresses.push("pending".into());
    }
    addresses
}
