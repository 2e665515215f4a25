//! Rules on nodePort and healthCheckNodePort.

use foldhash::{HashMap, HashSet};

use super::{Report, Subject, annotation_path, port_path};
use crate::engine::{Move, Slot, Stage, moves, predecessor, succession};
use crate::policy::Rule;
use crate::service::Span;
use crate::service::{Port, PortKey, ServiceType, Spec};
use crate::text::quoted;

const MAX_LISTED_PORTS: usize = 100;

impl Subject<'_> {
    /// The node ports that the Service holds already.
    pub(super) fn held(&self) -> HashSet<i32> {
        self.old.iter().flat_map(|old| old.node_ports()).collect()
    }
}

pub fn types(subject: &Subject, report: &mut Report) {
    let spec = subject.spec;
    if spec.health_check_node_port != 0 && !spec.needs_health_check() {
        let problem = "only a LoadBalancer with externalTrafficPolicy: Local has a health check";
        report.add(Rule::NodePortType, Slot::HealthCheck.path(), problem, "remove it");
    }
    if spec.takes_node_ports() {
        return;
    }
    // After a change of type, the API server clears the leftovers itself.
    let left_over = subject.held();
    for (index, port) in subject.ports().filter(|(_, port)| port.node_port != 0 && !left_over.contains(&port.node_port))
    {
        let (rule, kind) = match spec.service_type() {
            ServiceType::ClusterIP => (Rule::NodePortType, "a ClusterIP"),
            ServiceType::ExternalName => (Rule::ExternalNameNodePort, "an ExternalName"),
            _ => return,
        };
        let problem = format!("{kind} Service doesn't open nodePort {}", port.node_port);
        report.add(rule, port_path(index, "nodePort"), problem, "remove it, or set type: NodePort");
    }
}

pub fn sharing(subject: &Subject, report: &mut Report) {
    let spec = subject.spec;
    if !spec.takes_node_ports() {
        return;
    }
    // Every earlier user of a node port has another protocol, so there are at most four.
    let mut users: HashMap<i32, [Option<PortKey>; 4]> =
        HashMap::with_capacity_and_hasher(spec.ports.len(), Default::default());
    for (index, port) in subject.ports().filter(|(_, port)| port.node_port != 0) {
        let (key, node_port) = (port.key(), port.node_port);
        let users = users.entry(node_port).or_default();
        let fix = "give each port its own, or omit it";
        if let Some(other) = users[key.protocol as usize] {
            let problem = format!("nodePort {node_port} is on both {other} and {key}");
            report.add(Rule::DuplicateNodePort, port_path(index, "nodePort"), problem, fix);
            continue;
        }
        for other in users.iter().flatten().filter(|other| other.port != key.port) {
            let problem = format!(
                "nodePort {node_port} is on both {} and {}, which a create refuses",
                key.min(*other),
                key.max(*other)
            );
            report.add(Rule::NodePortShared, port_path(index, "nodePort"), problem, fix);
        }
        users[key.protocol as usize] = Some(key);
    }
    if let Some(node_port) = spec.health_check().filter(|node_port| users.contains_key(node_port)) {
        let problem = format!("{node_port} is also a port's nodePort");
        report.add(Rule::DuplicateNodePort, Slot::HealthCheck.path(), problem, "use another number, or omit it");
    }
}

/// Judges the node ports that this write asks for anew.
pub fn requests(subject: &Subject, report: &mut Report) {
    let Subject { spec, policy, settings, facts, stage, .. } = subject;
    if *stage == Stage::Validating || !spec.takes_node_ports() {
        return;
    }
    let range = policy.node_port_range.unwrap_or(Span::ALL_PORTS);
    let mut held = None;
    for (slot, node_port) in Slot::filled(spec) {
        let is_misplaced = policy.is_misplaced(settings, node_port) && !facts.own.contains(&node_port);
        let (taken, reserved) = (facts.taken.get(&node_port), facts.reserved.get(&node_port));
        if range.contains(node_port) && !is_misplaced && taken.is_none() && reserved.is_none() {
            continue;
        }
        let is_held = held.get_or_insert_with(|| subject.held()).contains(&node_port);
        if !range.contains(node_port) && !is_held && !facts.own.contains(&node_port) {
            report.add(
                Rule::PortRange,
                slot.path(),
                format!("{node_port} is outside the range {range}"),
                "omit it, or stay inside",
            );
        } else if is_misplaced && !is_held {
            let problem = match (&settings.pool, policy.pools().find(|pool| pool.ranges.contains(node_port))) {
                (Some(own), _) => format!("{node_port} is outside {own}"),
                (None, Some(other)) => format!("{node_port} is in {other}"),
                (None, None) => format!("{node_port} is in namespacePools, and this namespace has no pool"),
            };
            report.add(Rule::NodePortPool, slot.path(), problem, "omit it to get a free one");
        }
        if let Some(holder) = taken {
            let (state, fix) = match holder.terminating {
                true => (", which is terminating", "wait until it is gone"),
                false => ("", "use another, or omit it"),
            };
            let other = (&holder.service, subject.rival(&holder.service));
            let problem = |other: &str| format!("{node_port} is held by {other}{state}");
            report.add_clash(Rule::NodePortTaken, slot.path(), other, problem, fix);
        } else if let Some(owner) = reserved {
            let (problem, fix) =
                (format!("{node_port} is reserved for {owner}"), "use another, or have an administrator release it");
            if facts.forever.contains(&node_port) {
                report.add(Rule::NodePortReservedForever, slot.path(), problem + " for good", fix);
            } else if *owner.namespace != *subject.service.metadata.namespace {
                report.add(Rule::NodePortReserved, slot.path(), problem, fix);
            }
        }
    }
}

pub fn full_pool(subject: &Subject, report: &mut Report) {
    let Some((slot, range)) = subject.facts.full else { return };
    let (problem, setting) = match &subject.settings.pool {
        Some(pool) if range.size() == 0 => (format!("{pool}, is outside the API server's range"), pool.setting()),
        Some(pool) => (format!("{pool}, is full"), pool.setting()),
        None if subject.policy.pooled.size() > 0 => {
            (format!("outside the pools, the range {range} is full"), "the pools")
        }
        None => (format!("the range {range} is full"), "nodePortRange"),
    };
    report.add(Rule::NodePortPool, slot.path(), problem, format!("free one of its ports, or have {setting} changed"));
}

/// The Namespace is at fault, so the Service is only told.
pub fn refused_pool(subject: &Subject, report: &mut Report) {
    let is_told = matches!(subject.stage, Stage::Mutating) && subject.spec.takes_node_ports();
    let Some(problem) = subject.settings.pool_problem.as_ref().filter(|_| is_told) else { return };
    let outcome = subject
        .settings
        .pool
        .as_ref()
        .map_or("there is no pool".into(), |pool| format!("ports come from {}", pool.ranges));
    let problem = format!("the Namespace's pool is refused, so {outcome}: {problem}");
    report.warn(Rule::NamespacePool, "spec.ports", problem, "have its annotation corrected");
}

pub fn succession(subject: &Subject, report: &mut Report) {
    let metadata = &subject.service.metadata;
    let Some(text) = metadata.annotations.get(succession::ANNOTATION) else { return };
    let (problem, fix) = match (predecessor(metadata), &subject.facts.held_by_predecessor) {
        (None, _) => (
            format!("{} is not the name of another Service in this namespace", quoted(text)),
            "name one; only an administrator can move ports between namespaces".to_owned(),
        ),
        // Only the new Service asks for them.
        (Some(old), Some(ports)) if !subject.old.is_some_and(|old| std::ptr::eq(old, subject.spec)) => {
            (format!("{old} still holds {ports}"), format!("delete {} first, and its ports stay reserved", old.name))
        }
        _ => return,
    };
    report.add(Rule::PortsFrom, annotation_path(succession::ANNOTATION), problem, fix);
}

pub fn moves(subject: &Subject, report: &mut Report) {
    let Some(old) = subject.old.filter(|old| old.takes_node_ports()) else { return };
    if subject.stage == Stage::Validating || !report.wants(Rule::NodePortMoved) {
        return;
    }
    report_moves(old, subject.spec, "", report);
}

pub fn renamed(subject: &Subject, report: &mut Report) {
    if let Some((name, old)) = subject.files.and_then(|files| files.renamed_from.as_ref()) {
        report_moves(old, subject.spec, &format!("renamed from {}, ", quoted(name)), report);
    }
}

fn report_moves(old: &Spec, new: &Spec, cause: &str, report: &mut Report) {
    for change in moves::between(old, new) {
        if let Move::Moved { index, from: Some(from), .. } = change {
            let fix = format!("update what points at {from}, or keep it");
            report.add(Rule::NodePortMoved, port_path(index, "nodePort"), format!("{cause}{change}"), fix);
        }
    }
}

pub fn slide(subject: &Subject, report: &mut Report) {
    let Some(slide) = subject.slide.filter(|slide| slide.is_applied) else { return };
    let values = |port: &Port| match port.node_port {
        0 if subject.spec.allocates_node_ports() => {
            format!("{port} targetPort = {} and any free nodePort", port.target)
        }
        0 => format!("{port} targetPort = {}", port.target),
        node_port => format!("{port} targetPort = {} and nodePort = {node_port}", port.target),
    };
    let ports: Vec<String> = subject.spec.ports.iter().skip(slide.index).take(MAX_LISTED_PORTS).map(values).collect();
    let problem = "Terraform resends nodePort and targetPort by position, so they would slide onto other ports";
    let fix = format!("add and remove ports only at the end, or type: {}", ports.join("; "));
    report.add(Rule::PortSlide, port_path(slide.index, "nodePort"), problem, fix);
}
