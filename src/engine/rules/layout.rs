//! Port names, numbers and protocols that the API server refuses too.

use super::{Report, Subject, port_path, repeats};
use crate::engine::authorship::co_owner;
use crate::policy::Rule;
use crate::service::names::{is_container_port_name, is_dns_label, is_qualified_name};
use crate::service::{Span, Target, Transport};
use crate::text::quoted;

/// Each explanation reads all of managedFields.
const MAX_EXPLAINED: usize = 4;

pub fn names(subject: &Subject, report: &mut Report) {
    let ports = &subject.spec.ports;
    for (index, port) in subject.ports() {
        if port.name.is_empty() && ports.len() > 1 {
            let problem = format!("{} has no name", port.key());
            report.add(Rule::UnnamedPort, port_path(index, "name"), problem, "name every port when there are several");
        } else if !port.name.is_empty() && !is_dns_label(&port.name) {
            let problem = format!("{} is not a valid port name", quoted(&port.name));
            report.add(Rule::PortName, port_path(index, "name"), problem, "use up to 63 of a-z, 0-9 and inner hyphens");
        }
    }
    let named = subject.ports().filter(|(_, port)| !port.name.is_empty()).map(|(index, port)| (index, &*port.name));
    for (earlier, index) in repeats(ports.len(), named) {
        let problem = format!("{} is also the name of spec.ports[{earlier}]", quoted(&ports[index].name));
        // A server-side apply that renumbers a port only lets go of the old one.
        let stayed = [earlier, index]
            .map(|index| ports[index].key())
            .into_iter()
            .filter(|_| report.faults.len() < MAX_EXPLAINED);
        let (problem, fix) = match stayed.filter_map(|key| Some((key, co_owner(subject.write, key)?))).next() {
            Some((key, manager)) => (
                format!("{problem}, because {key} stays while the field manager {} also owns it", quoted(&manager)),
                "renumber it with kubectl edit first, or have that manager let go of it",
            ),
            None => (problem, "rename one of them"),
        };
        report.add(Rule::DuplicatePortName, port_path(index, "name"), problem, fix);
    }
}

pub fn numbers(subject: &Subject, report: &mut Report) {
    let ports = &subject.spec.ports;
    for (index, port) in subject.ports() {
        let mut check_range = |field: &str, number: i32| {
            if !Span::ALL_PORTS.contains(number) {
                report.add(
                    Rule::PortRange,
                    port_path(index, field),
                    format!("{number} is not a port"),
                    "use 1 to 65535",
                );
            }
        };
        check_range("port", port.port);
        match &port.target {
            // Where it only repeats the port, so would the finding.
            Target::Number(number) if *number != port.port => check_range("targetPort", *number),
            Target::Name(name) if name.bytes().all(|byte| byte.is_ascii_digit()) => {
                let problem = format!("{} is in quotes, so it is read as a name", quoted(name));
                report.add(Rule::PortRange, port_path(index, "targetPort"), problem, "remove the quotes");
            }
            Target::Name(name) if !is_container_port_name(name) => {
                let problem = format!("{} is not a valid container port name", quoted(name));
                let fix = "use up to 15 of a-z, 0-9 and single inner hyphens, with a letter";
                report.add(Rule::PortName, port_path(index, "targetPort"), problem, fix);
            }
            _ => {}
        }
    }
    let keys =
        subject.ports().map(|(index, port)| (index, port.key())).filter(|(_, key)| key.protocol != Transport::Invalid);
    for (earlier, index) in repeats(ports.len(), keys) {
        let problem = format!("{} is also spec.ports[{earlier}]", ports[index].key());
        report.add(
            Rule::DuplicatePort,
            port_path(index, "port"),
            problem,
            "remove one, or change its port or protocol",
        );
    }
}

pub fn protocols(subject: &Subject, report: &mut Report) {
    for (index, port) in subject.ports() {
        if port.transport() == Transport::Invalid {
            let problem = format!("{} is not a protocol", quoted(&port.protocol));
            report.add(
                Rule::PortProtocol,
                port_path(index, "protocol"),
                problem,
                "use TCP, UDP or SCTP, in upper case",
            );
        }
        if let Some(value) = port.app_protocol.as_deref().filter(|value| !is_qualified_name(value)) {
            let problem = format!("{} is not a valid appProtocol", quoted(value));
            report.add(
                Rule::PortProtocol,
                port_path(index, "appProtocol"),
                problem,
                "use a name such as mysql, or omit it",
            );
        }
    }
}
