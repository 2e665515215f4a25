//! Every node port and kept address in a cluster, read once, and edits of their records.

use foldhash::{HashMap, HashSet};
use kube::Client;
use kube::api::ListParams;

use super::details::Details;
use super::{Filter, RefusedPool, Tenants};
use crate::cluster::Error;
use crate::cluster::api::{self, SERVICES};
use crate::cluster::memory::journal::{Journal, Mark};
use crate::cluster::memory::now;
use crate::cluster::memory::store::Store;
use crate::cluster::memory::stream::{self, Change};
use crate::cluster::reporting::Fill;
use crate::cluster::view::{self, PortsView, Topic};
use crate::policy::{Policy, Pool};
use crate::ports::journal::{Beat, Claim};
use crate::ports::{How, Key, Ledger, Now, Position, Record, Sighting, Stored, Tenancy};
use crate::service::{Service, ServiceName, Span};
use crate::text::printable;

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
    /// Of the Services that have node ports.
    pub(super) details: HashMap<ServiceName, Details>,
    /// Those whose cluster IPs the policy keeps. The ledger has the others' too, to find conflicts.
    keeping: HashSet<ServiceName>,
    /// Whether the API server knows their kind.
    pub has_records: bool,
    pub tenants: Tenants,
    pub(super) pools: Vec<(Pool, Fill)>,
    pub(super) refused_pools: Vec<RefusedPool>,
    /// It has only one namespace's part.
    pub(super) is_partial: bool,
    pub(super) store: Store,
    /// `None` if there is none, or the user may not write it.
    journal: Option<Journal>,
}

impl Snapshot {
    fn empty(client: &Client) -> Self {
        Self {
            ledger: Ledger::default(),
            now: now(),
            position: Position::default(),
            range: None,
            claims: Vec::new(),
            details: HashMap::default(),
            keeping: HashSet::default(),
            tenants: Tenants::default(),
            pools: Vec::new(),
            refused_pools: Vec::new(),
            is_partial: false,
            has_records: false,
            store: Store::new(client),
            journal: None,
        }
    }

    pub async fn read(client: &Client, policy: &Policy, own_namespace: &str, intent: Intent) -> Result<Self, Error> {
        let (journal, store, everything) = (Journal::new(client, own_namespace), Store::new(client), Filter::default());
        let mut snapshot =
            Self { tenants: Tenants::read(client, policy, own_namespace, &everything).await?, ..Self::empty(client) };
        let mark = match intent {
            Intent::Read => None,
            Intent::Edit => journal
                .mark()
                .await
                .map(Some)
                .or_else(|error| matches!(error.status(), Some(403 | 404)).then_some(None).ok_or(error))?,
        };
        let mut show = |change: &Change| snapshot.show(change, policy, journal.is(&change.object));
        let services = async {
            if let Some(Mark { position, journal }) = &mark {
                let saved = Beat::read(&journal.read::<Service>()?.metadata.annotations).saved;
                stream::replay(client, saved, *position, &mut show).await?;
            }
            stream::list(client, mark.as_ref().map(|mark| mark.position), &mut show).await
        };
        let ((), records) = tokio::try_join!(services, store.list())?;
        snapshot.has_records = records.is_some();
        let Self { ledger, now, tenants, .. } = &mut snapshot;
        if let Some(mark) = &mark {
            ledger.skip_to(mark.position, *now);
        }
        records.into_iter().flatten().for_each(|(key, stored)| ledger.merge(key, Some(stored), *now));
        // Without a journal, an edit outranks what is stored. A replica then gives it a place in the stream.
        let last_era = ledger.everything().filter_map(|(_, entry)| entry.record.latest()).max().unwrap_or_default().era;
        let filled = |pool: Pool| (pool.clone(), Fill::of_pool(&pool, ledger, now.wall));
        Ok(Self {
            position: mark
                .as_ref()
                .map_or(Position { era: last_era.saturating_add(1), version: 0 }, |mark| mark.position),
            pools: tenants.grants.pools(policy).into_iter().map(filled).collect(),
            refused_pools: tenants.refused_pools(&everything),
            journal: mark.and(Some(journal)),
            ..snapshot
        })
    }

    /// One namespace's Services, with what a replica tells of it. `None` if portkeeper doesn't review it.
    pub async fn ask(client: &Client, namespace: &str) -> Result<Option<Self>, Error> {
        let Some(view): Option<PortsView> = view::ask(client, namespace, Topic::Ports).await? else { return Ok(None) };
        let (mut snapshot, policy) =
            (Self::empty(client), Policy::load(None).map_err(|error| Error::Other(error.to_string()))?);
        api::list(&SERVICES.within(client, namespace), ListParams::default(), |object| {
            snapshot.show(&Change { object, position: Position::default(), how: How::Listed }, &policy, false);
        })
        .await?;
        for (key, spec) in view.records {
            let record = Ok(Record::read(spec).map_err(Error::Other)?);
            snapshot.ledger.merge(key, Some(Stored { version: 0, record }), snapshot.now);
        }
        Ok(Some(Self {
            pools: view.pools,
            refused_pools: view.refused_pool.into_iter().collect(),
            is_partial: true,
            ..snapshot
        }))
    }

    fn show(&mut self, change: &Change, policy: &Policy, is_journal: bool) {
        let Ok(service) = Service::stored(change.object.json()) else { return };
        if is_journal {
            self.range = Beat::read(&service.metadata.annotations).range;
            let claims = Claim::all_in(&service.metadata.annotations);
            self.claims = claims.filter_map(|(_, text)| serde_json::from_str(text).ok()).collect();
        }
        if service.spec.takes_node_ports() {
            self.details.insert(service.name(), Details::of(&service));
        }
        let settings = policy.select(&service.metadata, self.tenants.get(change.object.namespace())).settings;
        self.keeping.extend(settings.keeps_cluster_ip.then(|| service.name()));
        self.ledger
            .apply(&Sighting { keeps_cluster_ip: true, ..change.sighting(&service, policy, &settings) }, self.now);
    }

    pub(super) fn tenancy(&self, key: Key) -> Option<&Tenancy> {
        self.ledger.get(key).and_then(|entry| entry.tenancy(self.now.wall))
    }

    pub(super) fn is_pinned(&self, key: Key) -> bool {
        self.ledger.get(key).zip(self.tenancy(key)).is_some_and(|(entry, own)| entry.record.is_pinned_to(own.service()))
    }

    /// The Service's latest balancer addresses.
    pub(super) fn balancer_of(&self, service: &ServiceName) -> Option<(Key, &Tenancy)> {
        let keys = self.ledger.everything_of(service).map(|(key, _)| key).filter(|key| key.is_balancer());
        let own = keys.filter_map(|key| Some((key, self.tenancy(key).filter(|own| own.service() == service)?)));
        own.max_by_key(|(key, own)| (self.ledger.holds(service, *key), own.position))
    }

    /// The hold or reservation, unless it is an address that no replica would ask for again.
    pub(super) fn kept(&self, key: Key) -> Option<&Tenancy> {
        self.tenancy(key).filter(|own| match key {
            Key::Port(_) => true,
            Key::ClusterIp(_) => {
                self.keeping.contains(own.service()) || self.ledger.get(key).is_some_and(|entry| entry.stored.is_some())
            }
            Key::Balancer(_) => {
                let is_taken = || self.ledger.balancer_rivals(own, self.now.wall).next().is_some();
                self.balancer_of(own.service()).is_some_and(|(latest, _)| latest == key)
                    && (self.ledger.holds(own.service(), key) || !is_taken())
            }
        })
    }

    pub(super) fn all_kept(&self) -> impl Iterator<Item = (Key, &Tenancy)> {
        self.ledger.everything().filter_map(|(key, _)| Some((key, self.kept(key)?)))
    }

    /// The number or the addresses.
    pub fn label(&self, key: Key) -> String {
        let hosts = self.tenancy(key).map(|own| own.usage.hosts().join(",")).filter(|hosts| !hosts.is_empty());
        hosts.map_or_else(|| key.to_string(), |hosts| printable(&hosts).into_owned())
    }

    /// Another namespace's pool, if the port is in one.
    pub fn foreign_pool(&self, key: Key, service: &ServiceName) -> Option<&Pool> {
        let port = key.port()?;
        let is_foreign =
            |pool: &&Pool| pool.is_claimed && pool.owner != service.namespace && pool.ranges.contains(port);
        self.pools.iter().map(|(pool, _)| pool).find(is_foreign)
    }

    /// Saves a change to a record, after which the port must be reserved for `owner`.
    pub(super) async fn edit(
        &self,
        key: Key,
        owner: Option<&ServiceName>,
        change: impl Fn(&mut Record),
    ) -> Result<(), Error> {
        let entry = self.ledger.get(key);
        let mut record = entry.map_or_default(|entry| entry.record.clone());
        let mut version = entry.and_then(|entry| entry.stored).map(|(version, _)| version);
        for _ in 0..TRIES {
            change(&mut record);
            record.tidy(self.now.wall);
            if record.current(self.now.wall).map(Tenancy::service) != owner {
                break;
            }
            let written = self.store.write(key, version, &record).await?;
            if written.is_ours {
                return Ok(());
            }
            version = written.stored.as_ref().map(|stored| stored.version);
            let Ok(stored) = written.stored.map_or(Ok(Record::default()), |stored| stored.record) else { break };
            record.merge(stored);
        }
        Err(Error::Other(format!("{} was taken meanwhile", self.label(key))))
    }

    /// After this, every review reflects the edits.
    pub async fn publish(&self) -> Result<(), Error> {
        match &self.journal {
            Some(journal) => journal.tell_of_edits().await,
            None => Ok(()),
        }
    }
}
