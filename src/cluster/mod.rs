//! All that talks to Kubernetes. What to do about ports is decided in [`crate::ports`].

pub mod access;
mod api;
pub mod commands;
mod coverage;
mod event;
mod memory;
mod mirror;
mod namespaces;
pub mod policy_maps;
mod pools;
mod referrers;
pub mod registration;
pub mod reporting;
pub mod secret;
mod tasks;
pub mod view;

use std::sync::Arc;

use arc_swap::ArcSwap;
use kube::Client;

pub use api::Error;
pub use coverage::Coverage;
pub use memory::Allocator;
pub use mirror::Mirror;
pub use namespaces::Namespaces;
pub use pools::Pools;
pub use referrers::Referrers;
pub use tasks::Tasks;

use crate::policy::Policy;
use crate::ports::timing::MAX_LAG;
use crate::service::ServiceName;
use event::Event;

/// A replica's connection to the cluster.
pub struct Cluster {
    pub client: Client,
    /// portkeeper's own.
    pub namespace: String,
    pub allocator: Arc<Allocator>,
    pub mirror: Arc<Mirror>,
    pub namespaces: Arc<Namespaces>,
    pub pools: Arc<Pools>,
    pub referrers: Arc<Referrers>,
}

impl Cluster {
    pub fn start(client: Client, namespace: String, policy: Arc<ArcSwap<Policy>>, tasks: &mut Tasks) -> Self {
        let allocator = Allocator::start(&client, &namespace, tasks);
        let namespaces = Arc::new(Namespaces::new(&client, policy.clone()));
        let mirror = Arc::new(Mirror::new(
            client.clone(),
            Coverage::as_shipped(&namespace),
            policy,
            allocator.clone(),
            namespaces.clone(),
        ));
        let observer = mirror.clone();
        tasks.spawn("Namespaces", namespaces.clone().watch(move |old, new| observer.namespace_changed(old, new)));
        tasks.spawn("Services", mirror.clone().run());
        let pools = Arc::new(Pools::new(&client, &namespace, &namespaces));
        tasks.spawn("pools", pools.clone().run(mirror.clone()));
        let referrers = Arc::<Referrers>::default();
        tasks.spawn("referrers", referrers.clone().watch(client.clone()));
        Self { client, namespace, allocator, mirror, namespaces, pools, referrers }
    }

    /// Adds a warning to the Events of portkeeper's own Service.
    pub fn warn(&self, reason: &'static str, message: String) {
        let service = ServiceName { namespace: self.namespace.clone(), name: registration::NAME.into() };
        let identity = fastrand::u64(..).to_string();
        tokio::spawn(
            Event { kind: "Warning", reason, service, uid: None, message, identity }.create(self.client.clone()),
        );
    }

    /// The Services with something to report, by name.
    fn audit(&self) -> impl Iterator<Item = reporting::Audited> + use<> {
        self.mirror.inventory().audit(self.referrers.references())
    }

    pub fn is_being_uninstalled(&self) -> bool {
        self.namespaces.is_terminating(&self.namespace)
    }

    pub fn policy_changed(&self) {
        self.namespaces.policy_changed();
        self.mirror.judge_again();
    }

    pub fn not_ready_because(&self) -> Option<&'static str> {
        match self.allocator.lag() {
            None => Some("reading the cluster"),
            Some(lag) if lag > MAX_LAG => Some("the watch of Services is behind"),
            Some(_) => (self.namespaces.failing_for() > MAX_LAG).then_some("the watch of Namespaces is failing"),
        }
    }
}
