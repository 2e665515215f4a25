//! What one request gets, by the ledger and the claims as they are now.

use std::ops::ControlFlow::{self, Break, Continue};

use foldhash::HashSet;

use super::claims::{Claims, Tracked};
use super::journal::Claim;
use super::pick::{Domain, Pick};
use super::recall::{Recall, describe_loss};
use super::{Answer, Key, Ledger, Now, Purpose, Request, label};
use crate::engine::{Facts, Family, Holder, Restored, Slot, node_ports};
use crate::service::Span;
use crate::service::{ServiceName, Spec};

/// What a review has done so far.
#[derive(Default)]
pub struct Attempt {
    /// The key of its claim.
    pub claim: Option<String>,
    /// Ports that a probe found allocated.
    pub refused: Vec<Key>,
    /// Whether it has waited long enough for those to be freed.
    pub has_waited: bool,
    /// Cluster IPs that it goes on without, and why.
    pub unusable: Vec<(Key, String)>,
}

pub enum Plan {
    /// Holds once the replica has seen a beat that it sent after the review began.
    Answer(Answer),
    /// Holds once the claim is also in the stream, with none before it.
    Claim(Box<Facts>, Claim),
    Wait(String),
}

pub struct Planner<'a> {
    pub ledger: &'a Ledger,
    pub claims: &'a Claims,
    /// The API server's.
    pub range: Span,
    pub default_family: Family,
    pub request: &'a Request,
    pub attempt: &'a Attempt,
    pub now: Now,
}

impl Planner<'_> {
    pub fn plan(&self, dice: u32) -> Plan {
        let Self { request, ledger, .. } = self;
        let (service, mut facts) = (&request.service, Box::new(self.look_up()));
        if request.purpose != Purpose::Look && request.is_create && ledger.held_by(service).next().is_some() {
            return Plan::Answer(Answer::AlreadyExists);
        }
        facts.held_by_predecessor = self.held_by_predecessor();
        let is_refused = !facts.taken.is_empty() || (facts.held_by_predecessor.is_some() && request.awaits_predecessor);
        if request.purpose == Purpose::Look || is_refused {
            return Plan::Answer(Answer::Facts(facts));
        }
        let mut claim = Claim::new(service.clone(), ledger.position);
        claim.typed.extend(request.typed.iter().filter(|port| self.range.contains(**port)).copied().map(Key::Port));
        let mut spec = request.spec.clone();
        self.restore(&mut spec, &mut facts, &mut claim);
        self.restore_addresses(&mut facts, &mut claim);
        if let Some(reason) = self.awaited(&claim).filter(|_| request.purpose == Purpose::Write) {
            return Plan::Wait(reason);
        }
        if let Break(plan) = self.pick_the_rest(&spec, &mut facts, &mut claim, dice) {
            return plan;
        }
        self.tell_of_succession(&mut facts, &claim);
        self.tell_of_uncertain_ports(&mut facts, &claim);
        if claim.ports().next().is_none() {
            return Plan::Answer(Answer::Facts(facts));
        }
        Plan::Claim(facts, claim)
    }

    /// The claims of other writes on a port.
    pub(super) fn rivals(&self, port: Key) -> impl Iterator<Item = &Tracked> {
        self.claims.on(port).filter(|(key, _)| Some(*key) != self.attempt.claim.as_deref()).map(|(_, tracked)| tracked)
    }

    pub(super) fn is_bound(&self, port: Key) -> bool {
        self.rivals(port).any(|rival| rival.binds(&self.request.service, self.now))
    }

    /// Whether the API server may have a port allocated although no Service holds it.
    pub fn needs_probe(&self, port: Key) -> bool {
        let is_recent = self.ledger.get(port).is_some_and(|entry| self.now.uptime < entry.doubt_until);
        // Only the API server knows its Service ranges, and the cluster IPs of Services that keep none.
        port.cluster_ip().is_some() || is_recent || self.claims.is_in_doubt(port) || self.rivals(port).next().is_some()
    }

    /// Who has the typed ports.
    pub fn look_up(&self) -> Facts {
        let (mut facts, service) = (Facts::default(), &self.request.service);
        for &port in &self.request.typed {
            let entry = self.ledger.get(port);
            let holder = entry.and_then(|entry| Some((entry.holder.as_ref()?.service(), entry.is_terminating)));
            let owner = entry.and_then(|entry| entry.record.current(self.now.wall)).map(|tenancy| tenancy.service());
            let is_own = |owner: &ServiceName| owner == service || Some(owner) == self.request.predecessor.as_ref();
            match (holder, owner) {
                (Some((holder, terminating)), _) if holder != service => {
                    facts.taken.insert(port, Holder { service: holder.clone(), terminating });
                }
                // A second pass over the same write is shown our pick as if it were typed.
                _ if holder.is_some()
                    || owner.is_some_and(is_own)
                    || self.claims.claimant(port.into(), service).is_some() =>
                {
                    facts.own.insert(port);
                }
                (_, owner) => {
                    facts.reserved.extend(owner.map(|owner| (port, owner.clone())));
                    facts.forever.extend(entry.filter(|entry| entry.is_reserved_for_good(self.now.wall)).map(|_| port));
                }
            }
        }
        facts
    }

    pub(super) fn recall(&self) -> Recall<'_> {
        let Self { ledger, request, .. } = self;
        let range = self.range.narrowed(request.limit);
        Recall {
            ledger,
            service: &request.service,
            predecessor: request.predecessor.as_ref(),
            range,
            now: self.now.wall,
        }
    }

    fn restore(&self, spec: &mut Spec, facts: &mut Facts, claim: &mut Claim) {
        let is_held = |port| self.request.held.binary_search(&port).is_ok();
        let memory = self.recall().memory(is_held);
        let mut seen = HashSet::default();
        for Restored { slot, index } in node_ports::restore(spec, &memory) {
            let (port, is_first) = (memory[index].node_port, seen.insert(memory[index].node_port));
            match &memory[index].lost {
                Some(cause) => facts.notes.extend(is_first.then(|| describe_loss(&slot.describe(spec), port, cause))),
                None => {
                    facts.given.push((slot, port));
                    claim.restored.extend(is_first.then_some(Key::Port(port)));
                }
            }
        }
    }

    /// The write in flight that this one must wait for, if any.
    fn awaited(&self, claim: &Claim) -> Option<String> {
        let service = &claim.service;
        // Two authors who type one port race as on stock Kubernetes.
        let was_given_away = |port: &Key| {
            let is_first_pass = |rival: &Tracked| rival.claim.is_for(service) && !self.request.needs_ports();
            let gave = |rival: &Tracked| !is_first_pass(rival) && !rival.claim.typed.contains(port);
            self.rivals(*port).any(|rival| gave(rival) && rival.binds(service, self.now))
        };
        let restored = claim.restored.iter().filter(|port| self.is_bound(**port));
        if let Some(port) = restored.chain(claim.typed.iter().filter(|port| was_given_away(port))).next() {
            return Some(format!("another write is taking {}", port.describe()));
        }
        // Another replica has saved part of what became of an earlier write, or may be about to.
        let is_unsettled = [service].into_iter().chain(&self.request.predecessor).any(|name| {
            self.ledger.everything_of(name).any(|(_, entry)| entry.record.latest() > Some(self.ledger.position))
                || self.claims.unconfirmed(name, self.ledger).iter().any(|earlier| earlier.binds(service, self.now))
        });
        (is_unsettled && self.request.needs_answer()).then(|| "an earlier write of this Service is unsettled".into())
    }

    fn pick_the_rest(&self, spec: &Spec, facts: &mut Facts, claim: &mut Claim, dice: u32) -> ControlFlow<Plan> {
        let (request, slots) = (self.request, node_ports::unfilled(spec));
        if slots.is_empty() {
            return Continue(());
        }
        let own: HashSet<i32> = Slot::filled(spec).map(|(_, port)| port).collect();
        // If an unconfirmed write was stored after all, its ports come back this way.
        let unconfirmed = self.claims.unconfirmed(&request.service, self.ledger);
        let latest = unconfirmed.iter().map(|earlier| &earlier.claim).max_by_key(|earlier| earlier.after);
        let earlier = self.attempt.claim.as_ref().and_then(|key| self.claims.get(key)).or(latest);
        let is_usable = |picked: &&[i32]| {
            picked.len() == slots.len() && !picked.iter().any(|port| self.attempt.refused.contains(&Key::Port(*port)))
        };
        let preferred = earlier
            .map(|earlier| &earlier.picked[..])
            .filter(|picked| self.attempt.claim.is_some() || is_usable(picked));

        let everything = Domain { span: self.range, only: None, except: None };
        let unpooled = Domain { except: Some(&request.pooled), ..everything };
        let home = match &request.pool {
            Some(pool) => Domain { span: pool.hull().within(self.range), only: Some(pool), except: None },
            None => Domain { span: self.range.narrowed(request.limit), ..unpooled },
        };
        for domain in [home, unpooled, everything] {
            match self.pick(domain, slots.len(), &own, preferred.unwrap_or_default(), dice) {
                Pick::Ports(ports) => {
                    facts.given.extend(slots.iter().copied().zip(ports.iter().copied()));
                    claim.picked = ports;
                    return Continue(());
                }
                Pick::Wait => return Break(Plan::Wait("other writes are taking the last ports".into())),
                Pick::Short(count)
                    if request.is_confined
                        && (request.pool.is_some() || request.pooled.size() > 0 || domain.span != self.range) =>
                {
                    facts.full = Some((slots[count], domain.span));
                    return Break(Plan::Answer(Answer::Facts(Box::new(std::mem::take(facts)))));
                }
                Pick::Short(count) if domain == home => facts.full = Some((slots[count], domain.span)),
                Pick::Short(_) => {}
            }
        }
        Break(Plan::Answer(Answer::RangeFull(self.range)))
    }

    fn tell_of_uncertain_ports(&self, facts: &mut Facts, claim: &Claim) {
        let Self { ledger, request, attempt, .. } = self;
        let is_missing = |port: &Key| {
            !claim.ports().any(|own| own == *port)
                && port.port().map_or(request.addresses.cluster_ips.is_some(), |port| {
                    request.needs_ports() && request.held.binary_search(&port).is_err()
                })
                && !attempt.refused.contains(port)
        };
        if !request.needs_answer() {
            return;
        }
        for port in self
            .claims
            .unconfirmed(&claim.service, ledger)
            .iter()
            .filter_map(|earlier| earlier.claim.ports().find(is_missing))
        {
            facts.notes.push(format!(
                "this Service may have had {}: portkeeper couldn't see whether that write was stored",
                port.describe()
            ));
        }
        let is_own = |labels: &[String]| labels.contains(&label(&claim.service));
        let is_drawn = |key: &Key| key.port().is_none() || !claim.picked.is_empty();
        for (port, _) in ledger
            .unreadable
            .iter()
            .filter(|(port, record)| is_own(&record.labels) && is_drawn(port) && is_missing(port))
        {
            facts.notes.push(format!("{} can't be restored: its NodePortRecord is unreadable", port.describe()));
        }
    }
}
