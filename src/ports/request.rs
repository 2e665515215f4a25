//! What a review asks about node ports and addresses, and what it is told.

use std::sync::Arc;

use crate::engine::{AddressWishes, Draft, Facts, node_ports, predecessor};
use crate::policy::{Level, Mode, Rule};
use crate::service::names::is_dns_label;
use crate::service::{Ranges, ServiceName, Span, Spec};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    Write,
    /// Is shown ports, but claims none.
    DryRun,
    /// Only wants to know who has the typed ports.
    #[default]
    Look,
}

#[derive(Clone, Default)]
pub struct Request {
    pub service: ServiceName,
    pub purpose: Purpose,
    pub(super) is_create: bool,
    /// Although it needs no port.
    pub(super) must_be_fresh: bool,
    pub(super) spec: Spec<'static>,
    /// By the old Service, sorted.
    pub(super) held: Vec<i32>,
    pub(super) typed: Vec<i32>,
    pub(super) addresses: AddressWishes,
    /// Whose reservations it takes over, and whether this write is the first to ask.
    pub(super) predecessor: Option<ServiceName>,
    pub(super) is_succeeding: bool,
    /// Whether it is denied while that Service still holds its ports.
    pub(super) awaits_predecessor: bool,
    /// The Service's own pool, all pools, and the policy's `nodePortRange`.
    pub(super) pool: Option<Ranges>,
    pub(super) pooled: Arc<Ranges>,
    pub(super) limit: Option<Span>,
    /// Whether the Service must stay within those when they are full.
    pub(super) is_confined: bool,
}

#[derive(Debug)]
pub enum Answer {
    Facts(Box<Facts>),
    /// The create names a Service that holds ports. Restoring them would turn the API server's
    /// 409 into a 422, and not restoring them would lose them if it vanished in between.
    AlreadyExists,
    RangeFull(Span),
    TryAgain(String),
}

impl Request {
    pub fn of(draft: &Draft, dry_run: bool) -> Self {
        let (service, settings) = (draft.service(), &draft.settings);
        let mut held: Vec<i32> = draft.write.old.iter().flat_map(|old| old.spec.node_ports()).collect();
        held.sort_unstable();
        // Outside enforce mode, or in a forged review, the names may be anything.
        let (namespace, name) = (&service.metadata.namespace, &service.metadata.name);
        let is_named = is_dns_label(namespace) && (name.is_empty() || is_dns_label(name));
        let purpose = match dry_run {
            _ if !is_named || settings.mode == Mode::Observe || draft.is_denied_whatever_its_ports() => Purpose::Look,
            true => Purpose::DryRun,
            false => Purpose::Write,
        };
        let denies = |rule| settings.mode == Mode::Enforce && settings.level(rule) == Level::Deny;
        Self {
            service: service.name(),
            purpose,
            is_create: draft.write.old.is_none(),
            must_be_fresh: false,
            spec: service.spec.outline(),
            held,
            typed: draft.new_node_ports(),
            addresses: draft.address_wishes(),
            predecessor: predecessor(&service.metadata),
            is_succeeding: draft.is_succeeding(),
            awaits_predecessor: denies(Rule::PortsFrom),
            pool: settings.pool.as_ref().map(|pool| pool.ranges.clone()),
            pooled: draft.policy.pooled.clone(),
            limit: draft.policy.node_port_range,
            is_confined: denies(Rule::NodePortPool),
        }
    }

    /// Asks for nothing, and is answered once the replica has seen every earlier write.
    pub fn to_be_fresh(namespace: &str) -> Self {
        Self {
            service: ServiceName { namespace: namespace.to_owned(), name: String::new() },
            must_be_fresh: true,
            ..Self::default()
        }
    }

    /// Whether it takes a beat, whatever the ledger says now.
    pub fn must_be_asked(&self) -> bool {
        let claims_addresses = self.purpose == Purpose::Write && !self.addresses.typed_cluster_ips.is_empty();
        self.needs_answer() || self.is_succeeding || !self.typed.is_empty() || claims_addresses
    }

    /// Whether the write can't go ahead on a ledger that may be stale.
    pub fn needs_answer(&self) -> bool {
        self.needs_ports() || self.must_be_fresh || (self.purpose != Purpose::Look && self.addresses.wants_any_back())
    }

    /// A new twin needs none: it shares its sibling's port.
    pub fn needs_ports(&self) -> bool {
        self.purpose != Purpose::Look && !node_ports::unfilled(&self.spec).is_empty()
    }
}
