//! Rules for `check` alone: what the API server answers by itself, or what never reaches a webhook.

use std::collections::BTreeMap;

use super::{Report, Subject, port_path};
use crate::engine::{Slot, Stage};
use crate::policy::Rule;
use crate::service::Span;
use crate::service::{Port, ServiceType, Spec};
use crate::text::quoted;

/// Kubernetes' default.
const USUAL_NODE_PORTS: Span = Span { first: 30_000, last: 32_767 };

impl Subject<'_> {
    fn old_manifest(&self) -> Option<&Spec<'_>> {
        self.old.filter(|_| self.stage == Stage::Manifest)
    }
}

/// Live, these are left to the API server: its 422 is what makes tools recreate the Service.
pub fn immutable_fields(subject: &Subject, report: &mut Report) {
    let (Some(old), new) = (subject.old_manifest(), subject.spec) else { return };
    let mut refuse = |field: &str, from: String, to: String| {
        let problem = format!("the API server will refuse to change it from {from} to {to}");
        report.add(Rule::ImmutableField, format!("spec.{field}"), problem, "keep it, or recreate the Service");
    };
    if let Some((from, to)) = old.health_check().zip(new.health_check()).filter(|(from, to)| from != to) {
        refuse("healthCheckNodePort", from.to_string(), to.to_string());
    }
    let types = [old, new].map(Spec::service_type);
    if types == [ServiceType::LoadBalancer; 2] && old.load_balancer_class != new.load_balancer_class {
        refuse("loadBalancerClass", quoted(&old.load_balancer_class), quoted(&new.load_balancer_class));
    }
    if types.contains(&ServiceType::ExternalName) {
        return;
    }
    // An address that is typed for the first time may be the one that was allocated.
    if old.cluster_ip.is_empty() && new.is_headless() {
        refuse("clusterIP", "an address".into(), quoted(&new.cluster_ip));
    } else if !old.cluster_ip.is_empty() && old.cluster_ip != new.cluster_ip {
        refuse("clusterIP", quoted(&old.cluster_ip), quoted(&new.cluster_ip));
    } else if old.is_headless() && types[0] != types[1] {
        refuse("type", "a headless ClusterIP".into(), quoted(&new.type_name));
    }
}

pub fn misspelt_fields(subject: &Subject, report: &mut Report) {
    for (path, meant) in subject.files.iter().flat_map(|files| &files.misspelt) {
        let problem = "there is no such field, so it is refused or dropped";
        report.add(Rule::MisspeltField, crate::text::printable(path), problem, format!("did you mean {meant}?"));
    }
}

pub fn unusual_node_ports(subject: &Subject, report: &mut Report) {
    let Subject { spec, policy, stage, .. } = subject;
    if *stage != Stage::Manifest || policy.node_port_range.is_some() || !spec.takes_node_ports() {
        return;
    }
    let held = subject.held();
    let is_unusual = |port: i32| Span::ALL_PORTS.contains(port) && !USUAL_NODE_PORTS.contains(port);
    let is_vouched_for = |port: i32| held.contains(&port) || policy.pooled.contains(port);
    for (slot, port) in Slot::filled(spec).filter(|(_, port)| is_unusual(*port) && !is_vouched_for(*port)) {
        let problem = format!("{port} is outside {USUAL_NODE_PORTS}, so a cluster with the default range refuses it");
        report.add(Rule::NodePortRange, slot.path(), problem, "stay inside, or give the policy your nodePortRange");
    }
}

/// A patch that is merged by number can neither add a twin, nor remove one, nor reach the second.
pub fn twin_changes(subject: &Subject, report: &mut Report) {
    fn by_number<'s>(spec: &'s Spec) -> BTreeMap<i32, Vec<(usize, &'s Port<'s>)>> {
        let mut numbers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        spec.ports
            .iter()
            .enumerate()
            .for_each(|(index, port)| numbers.entry(port.port).or_default().push((index, port)));
        numbers
    }
    let Some(old) = subject.old_manifest().map(by_number) else { return };
    for (number, after) in by_number(subject.spec) {
        let (Some(before), [.., (index, _)]) = (old.get(&number), &after[..]) else { continue };
        let is_edited = |((_, a), (_, b)): (&(_, &Port), &(_, &Port))| a.name != b.name || a.target != b.target;
        let damage = match after.len().cmp(&before.len()) {
            _ if after.windows(2).any(|pair| pair[0].1.key() == pair[1].1.key()) => continue,
            std::cmp::Ordering::Greater => "loses the twin that is added",
            std::cmp::Ordering::Less => "removes both twins",
            _ if before.iter().zip(&after).skip(1).any(is_edited) => "edits the wrong twin",
            _ => continue,
        };
        let problem = format!("Helm 3 merges ports by number, and so {damage} on {number}");
        let fix = "with Helm 3, upgrade with --force this once";
        report.add(Rule::TwinLost, port_path(*index, "protocol"), problem, fix);
    }
}
