//! Every node port in a cluster, read once, and the ending of reservations.

use foldhash::HashMap;
use kube::Client;

use crate::cluster::Error;
use crate::cluster::memory::journal::{Journal, Mark};
use crate::cluster::memory::now;
use crate::cluster::memory::store::Store;
use crate::cluster::memory::stream::{self, Change};
use crate::cluster::namespaces::read_namespaces;
use crate::policy::{Policy, Span};
use crate::ports::journal::{Beat, Claim};
use crate::ports::{Ledger, Now, Position, Record, Tenancy};
use crate::service::{Service, ServiceName, ServiceType};

/// A replica may be saving the same record, but not again and again.
const TRIES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Read,
    /// Takes a place in the stream, and folds in what no replica has saved yet.
    Edit,
}

pub struct Snapshot {
    pub(super) ledger: Ledger,
    pub(super) now: Now,
    /// Where edits take effect.
    pub(super) position: Position,
    /// The API server's, as a replica last reported it.
    pub range: Option<Span>,
    pub(super) claims: Vec<Claim>,
    /// For each balancer, its IPs or hostnames.
    pub(super) hosts: HashMap<ServiceName, Vec<String>>,
    pub(super) store: Store,
    /// `None` if there is none, or the user may not write it.
    journal: Option<Journal>,
}

impl Snapshot {
    pub async fn read(client: &Client, policy: &Policy, own_namespace: &str, intent: Intent) -> Result<Self, Error> {
        let (journal, store, now) = (Journal::new(client, own_namespace), Store::new(client), now());
        let namespaces = read_namespaces(client, policy).await?;
        let mark = match intent {
            Intent::Read => None,
            Intent::Edit => journal
                .mark()
                .await
                .map(Some)
                .or_else(|error| matches!(error.status(), Some(403 | 404)).then_some(None).ok_or(error))?,
        };
        let (mut ledger, mut range, mut claims, mut hosts) = (Ledger::default(), None, Vec::new(), HashMap::default());
        let mut show = |change: &Change| {
            let Ok(service) = Service::stored(change.object.json()) else { return };
            if journal.is(&change.object) {
                range = Beat::read(&service.metadata.annotations).range;
                claims = Claim::all_in(&service.metadata.annotations)
                    .filter_map(|(_, text)| serde_json::from_str(text).ok())
                    .collect();
            }
            if service.spec.service_type() == ServiceType::LoadBalancer {
                hosts.insert(service.name(), hosts_of(&service));
            }
            let namespace = namespaces.get(change.object.namespace()).map(|namespace| &**namespace);
            ledger.apply(&change.sighting(&service, policy, policy.select(&service.metadata, namespace).settings), now);
        };
        let services = async {
            if let Some(Mark { position, journal }) = &mark {
                let saved = Beat::read(&journal.read::<Service>()?.metadata.annotations).saved;
                stream::replay(client, saved, *position, &mut show).await?;
            }
            stream::list(client, mark.as_ref().map(|mark| mark.position), &mut show).await
        };
        let ((), records) = tokio::try_join!(services, store.list())?;
        mark.iter().for_each(|mark| ledger.skip_to(mark.position, now));
        records.into_iter().for_each(|(port, stored)| ledger.merge(port, Some(stored), now));
        // Without a journal, an edit outranks what is stored. A replica then gives it a place in the stream.
        let last_era = ledger.entries().filter_map(|(_, entry)| entry.record.latest()).max().unwrap_or_default().era;
        let position =
            mark.as_ref().map_or(Position { era: last_era.saturating_add(1), version: 0 }, |mark| mark.position);
        Ok(Self { ledger, now, position, range, claims, hosts, store, journal: mark.and(Some(journal)) })
    }

    /// The hold or reservation on the port, whether or not the record has caught up.
    pub(super) fn tenancy(&self, port: i32) -> Option<&Tenancy> {
        self.ledger.get(port).and_then(|entry| entry.holder.as_ref().or(entry.reservation(self.now.wall)))
    }

    pub fn reserved_for(&self, service: &ServiceName) -> Vec<i32> {
        let entries = self.ledger.entries_of(service);
        let reserved =
            entries.filter(|(_, entry)| entry.reservation(self.now.wall).is_some_and(|own| own.service() == service));
        reserved.map(|(port, _)| port).collect()
    }

    /// Why a port can't be released, if it can't.
    pub fn release_problem(&self, port: i32) -> Option<String> {
        if let Some(holder) = self.ledger.get(port).and_then(|entry| entry.holder.as_ref()) {
            Some(format!("{port} is in use by {}; only a reservation can be released", holder.service()))
        } else if let Some(unreadable) = self.ledger.unreadable.get(&port) {
            let problem = &unreadable.problem;
            Some(format!(
                "the record of {port} is unreadable ({problem}); to discard it, run: kubectl delete nodeportrecord {port}"
            ))
        } else {
            self.tenancy(port).is_none().then(|| format!("{port} is not reserved"))
        }
    }

    /// Ends a reservation.
    pub async fn release(&self, port: i32) -> Result<(), Error> {
        let through = Some(self.position);
        self.edit(port, None, |record| record.released_through = record.released_through.max(through)).await
    }

    /// Saves a change to a record, after which the port must be reserved for `owner`.
    pub(super) async fn edit(
        &self,
        port: i32,
        owner: Option<&ServiceName>,
        change: impl Fn(&mut Record),
    ) -> Result<(), Error> {
        let entry = self.ledger.get(port);
        let mut record = entry.map(|entry| entry.record.clone()).unwrap_or_default();
        let mut version = entry.and_then(|entry| entry.stored).map(|(version, _)| version);
        for _ in 0..TRIES {
            change(&mut record);
            record.tidy(self.now.wall);
            if record.current(self.now.wall).map(Tenancy::service) != owner {
                break;
            }
            let written = self.store.write(port, version, &record).await?;
            if written.is_ours {
                return Ok(());
            }
            version = written.stored.as_ref().map(|stored| stored.version);
            let Ok(stored) = written.stored.map_or(Ok(Record::default()), |stored| stored.record) else { break };
            record.merge(stored);
        }
        Err(Error::Other(format!("{port} was taken meanwhile")))
    }

    /// After this, every review reflects the edits.
    pub async fn publish(&self) -> Result<(), Error> {
        match &self.journal {
            Some(journal) => journal.tell_of_edits().await,
            None => Ok(()),
        }
    }
}

fn hosts_of(balancer: &Service) -> Vec<String> {
    let hosts =
        balancer.ingress.iter().map(|ingress| if ingress.ip.is_empty() { &ingress.hostname } else { &ingress.ip });
    hosts.filter(|host| !host.is_empty()).map(|host| host.to_string()).collect()
}
