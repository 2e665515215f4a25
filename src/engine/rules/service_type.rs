//! Fields that the Service's type requires, forbids or ignores.

use super::{Report, Subject, port_path, repeats};
use crate::policy::Rule;
use crate::service::{ServiceType, Target};
use crate::text::quoted;

pub fn fields(subject: &Subject, report: &mut Report) {
    let spec = subject.spec;
    let service_type = spec.service_type();
    if spec.ports.is_empty() && !spec.is_headless() && service_type != ServiceType::ExternalName {
        let old = subject.old.map_or(&[][..], |old| &old.ports);
        let (problem, fix) = match repeats(0, old.iter().map(|port| port.port).enumerate()).next() {
            Some((_, twin)) => (
                format!(
                    "no port is left; a client that merges by number, as Helm 3 does, drops both twins on {} for one",
                    old[twin].port
                ),
                "if so, use helm upgrade --force, or server-side apply",
            ),
            None => ("the Service has no ports".into(), "add one, or set clusterIP: None"),
        };
        report.add(Rule::NoPorts, "spec.ports", problem, fix);
    }
    if service_type == ServiceType::Invalid {
        let problem = format!("{} is not a type", quoted(&spec.type_name));
        return report.add(
            Rule::ServiceType,
            "spec.type",
            problem,
            "use ClusterIP, NodePort, LoadBalancer or ExternalName",
        );
    }
    if service_type == ServiceType::ExternalName && spec.external_name.is_empty() {
        report.add(Rule::ServiceType, "spec.externalName", "an ExternalName Service has no name to point at", "set it");
    }
    // A headless Service that changes type is left to the API server: its 422 is what makes
    // `kubectl apply --force` and GitOps tools recreate it.
    let is_newly_headless = spec.is_headless() && !subject.old.is_some_and(|old| old.is_headless());
    // It drops a None that comes with a change to ExternalName.
    let is_newly_headless = is_newly_headless && (subject.old.is_none() || service_type != ServiceType::ExternalName);
    let is_balancer = service_type == ServiceType::LoadBalancer;
    let forbidden = [
        ("clusterIP", is_newly_headless && service_type != ServiceType::ClusterIP),
        ("loadBalancerSourceRanges", !is_balancer && !spec.source_ranges.is_empty()),
        ("loadBalancerClass", !is_balancer && !spec.load_balancer_class.is_empty()),
        ("allocateLoadBalancerNodePorts", !is_balancer && spec.allocate_node_ports.is_some()),
        ("externalTrafficPolicy", !spec.is_externally_accessible() && !spec.external_traffic_policy.is_empty()),
    ];
    for (field, _) in forbidden.into_iter().filter(|(_, is_set)| *is_set) {
        let problem = format!("this {field} is not allowed with type {service_type:?}");
        report.add(Rule::ServiceType, format!("spec.{field}"), problem, "remove it, or change the type");
    }
}

pub fn ineffective_settings(subject: &Subject, report: &mut Report) {
    let spec = subject.spec;
    let is_alias = spec.service_type() == ServiceType::ExternalName;
    for (index, port) in subject.ports() {
        let is_named = matches!(port.target, Target::Name(_));
        let is_remapped = port.target != Target::Number(port.port);
        // On a headless Service a named target may well be the same number.
        if is_remapped && (is_alias || (spec.is_headless() && !is_named)) {
            let kind = if is_alias { "an ExternalName" } else { "a headless" };
            let problem = format!("{kind} Service doesn't map {} to {}", port.key(), port.target);
            report.add(
                Rule::PortRemapIgnored,
                port_path(index, "targetPort"),
                problem,
                "make port and targetPort equal",
            );
        } else if is_named && spec.selector.is_empty() {
            let problem = format!("without a selector, {} is looked up in no pod", port.target);
            report.add(
                Rule::NamedTargetWithoutSelector,
                port_path(index, "targetPort"),
                problem,
                "add a selector, or omit it",
            );
        }
    }
}
