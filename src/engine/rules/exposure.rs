//! Rules on what a Service opens to the outside.

use std::net::IpAddr;

use ipnet::IpNet;

use super::{Report, Subject, port_path};
use crate::engine::{Rival, protocols};
use crate::policy::Rule;
use crate::service::{Endpoint, Port, ServiceName, ServiceType, Transport, parse_address};
use crate::text::quoted;

/// SQL Server, Oracle, MySQL, PostgreSQL, Redis, Cassandra, MongoDB and MySQL X.
const DATABASE_PORTS: [i32; 8] = [1433, 1521, 3306, 5432, 6379, 9042, 27017, 33060];

pub fn external_ips(subject: &Subject, report: &mut Report) {
    for (index, text) in subject.spec.external_ips.iter().enumerate() {
        let path = format!("spec.externalIPs[{index}]");
        let Some(address) = parse_address(text).map(|address| address.to_canonical()).filter(is_reachable) else {
            let problem = format!("{} is not an address that outside traffic can reach", quoted(text));
            report.add(Rule::ExternalIpAddress, path, problem, "correct or remove it");
            continue;
        };
        if !subject.settings.allowed_external_ips.iter().any(|range| range.contains(&address)) {
            let problem = format!("{address} is not in allowedExternalIPs, and can intercept traffic (CVE-2020-8554)");
            report.add(Rule::ExternalIps, path, problem, "remove it, or have it allowed");
        }
    }
}

fn is_reachable(address: &IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.octets()[..3] == [224, 0, 0],
        IpAddr::V6(address) => address.is_unicast_link_local() || address.segments()[0] & 0xff0f == 0xff02,
    };
    !(address.is_unspecified() || address.is_loopback() || is_link_local)
}

pub fn address_conflicts(subject: &Subject, report: &mut Report) {
    if subject.facts.shared_endpoints.is_empty() {
        return;
    }
    for (endpoint, index) in subject.service.endpoints() {
        if let Some(other) = subject.facts.shared_endpoints.get(&endpoint) {
            address_conflict(endpoint, index, (other, subject.rival(other)), report);
        }
    }
}

pub fn address_conflict(
    (address, key): Endpoint,
    index: usize,
    other: (&ServiceName, Option<&Rival>),
    report: &mut Report,
) {
    let problem = |other: &str| format!("{other} also uses {key} on {address}");
    report.add_clash(Rule::AddressConflict, port_path(index, "port"), other, problem, "use another address or port");
}

pub fn databases(subject: &Subject, report: &mut Report) {
    if !report.wants(Rule::DatabaseExposed) {
        return;
    }
    let (place, fix) = match subject.spec.service_type() {
        ServiceType::NodePort => ("on every node", "use type ClusterIP"),
        ServiceType::LoadBalancer if !has_source_ranges(subject) => ("to every source", "set loadBalancerSourceRanges"),
        _ => return,
    };
    for (index, port) in subject.ports().filter(|(_, port)| is_database(port)) {
        report.add(
            Rule::DatabaseExposed,
            port_path(index, "port"),
            format!("database port {} is open {place}", port.key()),
            fix,
        );
    }
}

fn has_source_ranges(subject: &Subject) -> bool {
    let ranges = subject.service.source_ranges();
    !ranges.is_empty() && !ranges.iter().any(|range| range.parse::<IpNet>().is_ok_and(|range| range.prefix_len() == 0))
}

fn is_database(port: &Port) -> bool {
    let declared = [port.app_protocol.as_deref().and_then(protocols::lookup), protocols::declared_by(&port.name)];
    port.transport() == Transport::Tcp
        && (declared.into_iter().flatten().any(|protocol| protocol.is_database)
            || DATABASE_PORTS.iter().any(|number| port.has_number(*number)))
}

pub fn allowed_types(subject: &Subject, report: &mut Report) {
    let service_type = subject.spec.service_type();
    if let Some(allowed) = subject.settings.allowed_types.as_ref().filter(|allowed| !allowed.contains(&service_type)) {
        let problem = format!("type {} is not allowed here", quoted(&subject.spec.type_name));
        report.add(Rule::ServiceTypeAllowed, "spec.type", problem, format!("use one of {allowed:?}"));
    }
}
