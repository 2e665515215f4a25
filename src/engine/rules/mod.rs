//! Runs the rules, and excuses the faults that an update didn't introduce.

mod balancer;
mod custom;
mod exposure;
mod ip_families;
mod layout;
mod manifest;
mod node_ports;
mod profile;
mod protocols;
mod report;
mod service_type;
mod wiring;

use foldhash::HashMap;

pub use custom::{CustomInput, judge_custom};

use super::profile::{BadRequest, Requested};
use super::{Draft, Excuse, Facts, FileFacts, Finding, Rival, Slide, Stage, Write};
use crate::policy::{Basis, Level, Mode, Policy, Rule, Settings};
use crate::service::{Endpoint, Port, Service, ServiceName, Spec};
use report::{Fault, Report};

/// One function may serve several related rules.
const CHECKS: &[fn(&Subject, &mut Report)] = &[
    layout::names,
    layout::numbers,
    layout::protocols,
    service_type::fields,
    service_type::ineffective_settings,
    ip_families::families,
    node_ports::types,
    node_ports::sharing,
    node_ports::requests,
    node_ports::full_pool,
    node_ports::refused_pool,
    node_ports::succession,
    node_ports::moves,
    node_ports::renamed,
    node_ports::slide,
    protocols::app_protocols,
    protocols::targets,
    protocols::udp_names,
    balancer::settings,
    balancer::mixed_protocols,
    balancer::annotations,
    exposure::external_ips,
    exposure::address_conflicts,
    exposure::databases,
    exposure::allowed_types,
    profile::layout,
    manifest::immutable_fields,
    manifest::misspelt_fields,
    manifest::unusual_node_ports,
    manifest::twin_changes,
    wiring::faults,
];

/// What the rules look at.
struct Subject<'s> {
    service: &'s Service<'s>,
    spec: &'s Spec<'s>,
    old: Option<&'s Spec<'s>>,
    write: &'s Write<'s>,
    stage: Stage,
    is_quiet: bool,
    slide: Option<&'s Slide>,
    policy: &'s Policy,
    settings: &'s Settings,
    profile: &'s Result<Option<Requested<'s>>, BadRequest>,
    facts: &'s Facts,
    /// These two hold for the new Service only.
    wiring: &'s [crate::wiring::Fault],
    files: Option<&'s FileFacts>,
}

impl Subject<'_> {
    fn ports(&self) -> impl Iterator<Item = (usize, &Port<'_>)> {
        self.spec.ports.iter().enumerate()
    }

    fn rival(&self, name: &ServiceName) -> Option<&Rival> {
        self.files?.rivals.get(name)
    }
}

fn port_path(index: usize, field: &str) -> String {
    format!("spec.ports[{index}].{field}")
}

fn annotation_path(key: &str) -> String {
    format!("metadata.annotations[{}]", crate::text::printable(key))
}

fn run(subject: &Subject) -> Vec<Fault> {
    let mut report = Report { settings: subject.settings, faults: Vec::new() };
    CHECKS.iter().for_each(|check| check(subject, &mut report));
    report.faults
}

pub fn judge(draft: &Draft, facts: &Facts) -> Vec<Finding> {
    let Draft { write, policy, settings, service, profile, .. } = draft;
    let old_spec = write.old.map(|old| &old.spec);
    let subject = Subject {
        service,
        spec: &service.spec,
        old: old_spec,
        write,
        stage: write.stage,
        is_quiet: draft.is_quiet,
        slide: draft.slide.as_ref(),
        policy,
        settings,
        profile,
        facts,
        wiring: &facts.wiring,
        files: facts.files.as_deref(),
    };
    let mut faults = run(&subject);
    let is_excusable = |fault: &Fault| fault.finding.level == Level::Deny && fault.rule.info().basis != Basis::Stock;
    if let Some(old) = write.old.filter(|_| write.stage != Stage::Stored && faults.iter().any(is_excusable)) {
        let profile = &Requested::resolve(old, policy, settings);
        let mut old_faults =
            run(&Subject { service: old, spec: &old.spec, profile, slide: None, wiring: &[], files: None, ..subject });
        // The old Service asks for no port, so a full pool is no fault of its.
        old_faults.retain(|fault| fault.rule != Rule::NodePortPool);
        let mut old_faults = Tally::of(old_faults.into_iter().map(|fault| (fault.rule, fault.identity)));
        for fault in faults.iter_mut().filter(|fault| is_excusable(fault)) {
            if old_faults.take(&(fault.rule, std::mem::take(&mut fault.identity))) {
                fault.finding.excuse(Excuse::OldFault);
            }
        }
    }
    in_mode(settings, faults.into_iter().map(|fault| fault.finding).collect())
}

/// The finding for a stored Service's port that `other` also uses, unless the rule is off.
pub fn judge_address_conflict(
    settings: &Settings,
    endpoint: Endpoint,
    index: usize,
    other: &ServiceName,
) -> Vec<Finding> {
    judge_apart(settings, |report| exposure::address_conflict(endpoint, index, (other, None), report))
}

/// The findings for the wiring faults of a stored Service in `namespace`.
pub fn judge_wiring(settings: &Settings, namespace: &str, faults: &[crate::wiring::Fault]) -> Vec<Finding> {
    judge_apart(settings, |report| faults.iter().for_each(|fault| wiring::describe(fault, namespace, report)))
}

fn judge_apart(settings: &Settings, rule: impl FnOnce(&mut Report)) -> Vec<Finding> {
    let mut report = Report { settings, faults: Vec::new() };
    rule(&mut report);
    in_mode(settings, report.faults.into_iter().map(|fault| fault.finding).collect())
}

fn in_mode(settings: &Settings, mut findings: Vec<Finding>) -> Vec<Finding> {
    if settings.mode != Mode::Enforce {
        findings.iter_mut().for_each(|finding| finding.excuse(Excuse::NotEnforced));
    }
    findings
}

/// Old faults, each of which excuses one new one.
struct Tally<T>(HashMap<T, usize>);

impl<T: std::hash::Hash + Eq> Tally<T> {
    fn of(faults: impl IntoIterator<Item = T>) -> Self {
        let mut counts = HashMap::default();
        faults.into_iter().for_each(|fault| *counts.entry(fault).or_default() += 1);
        Self(counts)
    }

    fn take(&mut self, fault: &T) -> bool {
        self.0.get_mut(fault).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}

/// Yields `(earlier, index)` for each item whose key an earlier item has.
fn repeats<K: std::hash::Hash + Eq>(
    capacity: usize,
    items: impl Iterator<Item = (usize, K)>,
) -> impl Iterator<Item = (usize, usize)> {
    let mut first = HashMap::with_capacity_and_hasher(capacity, Default::default());
    items.filter_map(move |(index, key)| {
        Some((*first.entry(key).or_insert(index), index)).filter(|(earlier, _)| *earlier != index)
    })
}
