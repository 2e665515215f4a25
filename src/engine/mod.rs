//! A Service, its old version, the policy and the known ports in; edits and findings out.
//! No I/O: the webhook, `check` and `audit` all make a [`Draft`] and call [`Draft::decide`].

mod addresses;
mod app_protocol;
mod authorship;
mod balancer_request;
mod edits;
mod facts;
mod filled;
mod finding;
pub mod hash;
mod inspection;
mod matching;
mod moves;
pub mod node_ports;
mod profile;
mod protocols;
mod rules;
mod slide;
mod succession;
mod twins;

use std::sync::Arc;

pub use addresses::{AddressWishes, BalancerWish, Families, Family};
pub use authorship::{has_typed_cluster_ip, typed_node_ports};
pub use balancer_request::balancer_source;
pub use edits::Edit;
pub use facts::{Facts, FileFacts, Holder, Rival};
pub use finding::{Excuse, Finding, is_denied};
pub use inspection::Inspection;
pub use moves::Move;
pub use node_ports::{Remembered, Restored, Slot, Use};
pub use profile::requested_profile;
pub use rules::{CustomInput, judge_address_conflict, judge_wiring};
pub use succession::predecessor;

use crate::policy::{Level, Mode, Policy, Rule, Settings};
use crate::service::Service;
use authorship::Authorship;
use profile::Requested;
use slide::Slide;

/// Where a Service is being judged, which decides what can be known about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Before allocation: a nodePort that is there was typed.
    Mutating,
    /// After allocation, which on a dry run is invented. Too late to change anything.
    Validating,
    /// A manifest, in which typed values can be told from defaults.
    Manifest,
    /// A stored Service, as if it were written again. No fault is excused for being old.
    Stored,
}

/// Who is writing.
#[derive(Clone, Copy, Debug, Default)]
pub enum Writer<'a> {
    #[default]
    Unknown,
    /// The request has options, but they name no field manager.
    Unnamed,
    Manager(&'a str),
}

/// One create or update. Both Services have their defaults applied.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub service: &'a Service<'a>,
    pub old: Option<&'a Service<'a>>,
    pub writer: Writer<'a>,
    pub stage: Stage,
}

impl Write<'_> {
    /// A terminating Service passes unchanged, or removing its finalizer could be blocked.
    pub fn is_exempt(&self) -> bool {
        // Anyone can type a deletionTimestamp into a create.
        let is_real = self.old.is_some() || self.stage == Stage::Manifest;
        (is_real && self.service.metadata.terminating) || self.old.is_some_and(|old| old.metadata.terminating)
    }
}

/// A Service on its way to what portkeeper would have stored.
pub struct Draft<'a> {
    pub write: Write<'a>,
    pub policy: &'a Policy,
    pub settings: Arc<Settings>,
    /// What to tell the user beside the findings.
    pub notes: Vec<String>,
    service: Service<'a>,
    /// A quiet manager writes the Service, and can't live with anything that it didn't plan.
    is_quiet: bool,
    slide: Option<Slide>,
    profile: Result<Option<Requested<'a>>, profile::BadRequest>,
}

impl<'a> Draft<'a> {
    /// Makes every change that needs no cluster, up to those in [`Draft::decide`].
    pub fn new(write: Write<'a>, policy: &'a Policy, settings: Arc<Settings>) -> Self {
        let is_quiet = write
            .service
            .metadata
            .managers
            .iter()
            .any(|manager| settings.quiet_managers.iter().any(|quiet| *quiet == **manager));
        Self::begin(write, policy, settings, is_quiet)
    }

    fn begin(write: Write<'a>, policy: &'a Policy, settings: Arc<Settings>, is_quiet: bool) -> Self {
        let profile = Requested::resolve(write.service, policy, &settings);
        // In observe mode the validator is shown a Service that the mutator left alone.
        let is_mutated = write.stage != Stage::Validating || settings.mode == Mode::Observe;
        let mut draft = Self {
            write,
            policy,
            settings,
            notes: Vec::new(),
            service: write.service.clone(),
            is_quiet,
            slide: None,
            profile,
        };
        if !write.is_exempt() && is_mutated {
            draft.mutate();
        }
        draft
    }

    fn mutate(&mut self) {
        let Self { write, service, .. } = self;
        if let Some(note) = twins::repair(&mut service.spec.ports, write) {
            self.notes.push(note);
        }
        if self.is_quiet {
            self.slide = slide::repair(&mut service.spec.ports, write, &self.settings);
        } else {
            self.fill();
        }
        if let Some(old) = self.write.old {
            node_ports::inherit(&mut self.service.spec, &old.spec);
        }
    }

    fn fill(&mut self) {
        let Self { write, service, .. } = self;
        balancer_request::carry_over(service, write);
        filled::recall(&mut service.spec.ports, write);
        let authorship = Authorship::new(*write);
        match &self.profile {
            Ok(Some(requested)) => requested.apply(service, write, &authorship, &mut self.notes),
            Ok(None) => profile::withdraw(service, write, &authorship),
            Err(_) => {}
        }
        let requested = self.profile.as_ref().ok().and_then(Option::as_ref);
        app_protocol::fill(service, &self.settings, requested, &authorship);
    }

    /// The Service with the changes so far.
    pub fn service(&self) -> &Service<'a> {
        &self.service
    }

    /// The remaining steps, in their order. Returns the findings, with the mode applied.
    /// `custom_input` is called only if custom rules run.
    pub fn decide(&mut self, mut facts: Facts, custom_input: impl FnOnce(&Self) -> CustomInput) -> Vec<Finding> {
        if self.write.is_exempt() {
            return Vec::new();
        }
        // Judged before the cluster's ports go in, every node port that the rules see was typed or inherited.
        let mut findings = rules::judge(self, &facts);
        let is_refused = self.write.stage == Stage::Mutating && is_denied(&findings);
        if !is_refused && self.write.stage != Stage::Validating {
            facts.given.iter().for_each(|(slot, port)| slot.fill(&mut self.service.spec, *port));
            self.fill_addresses(&facts.cluster_ips, &facts.balancer_addresses);
            self.notes.append(&mut facts.notes);
            self.finish();
        }
        // The mutator leaves custom rules to the validator, which sees the final Service. But after
        // a denial that is never called, and one 403 should carry every denial.
        if !self.policy.custom_rules.is_empty() && (is_refused || self.write.stage != Stage::Mutating) {
            findings.extend(rules::judge_custom(self, custom_input(self)));
        }
        findings
    }

    /// Whether no fact about its node ports could save the write, so that none should be handed out.
    pub fn is_denied_whatever_its_ports(&self) -> bool {
        let depends_on_facts = |id: &str| [Rule::NodePortPool, Rule::PortRange].iter().any(|rule| rule.info().id == id);
        rules::judge(self, &Facts::default())
            .iter()
            .any(|finding| finding.level == Level::Deny && !depends_on_facts(&finding.rule))
    }

    /// The node ports in the draft that the old Service doesn't hold.
    pub fn new_node_ports(&self) -> Vec<i32> {
        node_ports::new_since(self.write.old.map(|old| &old.spec), &self.service.spec)
    }

    /// Whether this write is the first to ask for another Service's ports.
    pub fn is_succeeding(&self) -> bool {
        let asked = |service: &Service| predecessor(&service.metadata).filter(|_| service.spec.takes_node_ports());
        asked(&self.service).is_some_and(|name| self.write.old.and_then(asked) != Some(name))
    }

    pub fn lacks_node_ports(&self) -> bool {
        node_ports::has_unfilled_port(&self.service.spec) || node_ports::lacks_health_check(&self.service.spec)
    }

    /// Makes the last changes: twins share their port, and our annotations are stamped.
    fn finish(&mut self) {
        node_ports::share_between_twins(&mut self.service.spec);
        if self.is_quiet {
            return;
        }
        let filled = filled::describe(&self.service.spec.ports);
        let hash = self.settings.hash_enabled.then(|| hash::compute(&self.service, &self.settings));
        let metadata = &mut self.service.metadata;
        metadata.annotations.set(filled::ANNOTATION, filled);
        metadata.annotations.set(hash::ANNOTATION, hash);
        if metadata.has_oversized_annotations() {
            metadata.annotations.set(filled::ANNOTATION, None);
            metadata.annotations.set(hash::ANNOTATION, None);
            self.notes.push("the annotations are at Kubernetes' limit of 256 KiB, so no hash was stamped".into());
        }
    }

    /// The JSON Patch from the request's Service to this one.
    pub fn edits(&self) -> Vec<Edit<'_>> {
        edits::between(self.write.service, &self.service)
    }

    /// What the update does to the node ports that are open now.
    pub fn moves(&self) -> Vec<Move> {
        self.write.old.map_or_default(|old| moves::between(&old.spec, &self.service.spec))
    }
}
