//! The pods that one selector takes, summed up once for all the Services that have it.

use std::collections::{BTreeMap, BTreeSet};

use super::workload::Workload;
use super::{Fault, Problem};
use crate::service::{Port, PortKey, Service, Target, Transport};
use crate::text::listed;

const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];
/// How the ports are named that Istio, Linkerd and Dapr add to a pod when it is created.
const INJECTED_PORTS: [&str; 3] = ["http-envoy-prom", "linkerd-", "dapr-"];
const TRANSPORTS: [Transport; 3] = [Transport::Tcp, Transport::Udp, Transport::Sctp];

#[derive(Default)]
pub struct Selection<'w> {
    pub is_empty: bool,
    /// The first that is no job and declares a port. Without one, nothing is known about targets.
    pub server: Option<&'w Workload>,
    has_lasting_pods: bool,
    job: Option<&'w Workload>,
    releases: BTreeMap<&'w str, &'w Workload>,
    numbers: BTreeSet<PortKey>,
    names: BTreeMap<(&'w str, Transport), i32>,
}

impl<'w> Selection<'w> {
    pub fn of(workloads: &[&'w Workload]) -> Self {
        let mut selection = Self { is_empty: workloads.is_empty(), ..Self::default() };
        for workload in workloads {
            for port in &workload.ports {
                selection.numbers.insert(port.key);
                selection.names.insert((&port.name, port.key.protocol), port.key.port);
            }
            if workload.is_job {
                selection.job.get_or_insert(workload);
                continue;
            }
            selection.has_lasting_pods = true;
            selection.server = selection.server.or((!workload.ports.is_empty()).then_some(workload));
            if let Some(release) = RELEASE_LABELS.iter().find_map(|key| workload.labels.get(*key)) {
                selection.releases.entry(release).or_insert(workload);
            }
        }
        selection
    }

    /// The number that a target stands for, if the pods declare it with that protocol.
    pub fn resolve(&self, target: &Target, protocol: Transport) -> Option<i32> {
        match target {
            Target::Number(port) => self.numbers.contains(&PortKey { port: *port, protocol }).then_some(*port),
            Target::Name(name) => {
                let names: &BTreeMap<(&str, Transport), i32> = &self.names;
                names.get(&(&**name, protocol)).copied()
            }
        }
    }

    pub fn target_faults(&self, service: &Service) -> Vec<Fault> {
        let Some(server) = self.server else { return Vec::new() };
        let ports = &service.spec.ports;
        let is_sound = |port: &Port| match &port.target {
            _ if port.transport() == Transport::Invalid => true,
            target if self.resolve(target, port.transport()).is_some() => true,
            Target::Number(_) => false,
            Target::Name(name) => INJECTED_PORTS.iter().any(|prefix| name.starts_with(prefix)),
        };
        let fault = |(index, port): (usize, &Port)| {
            let problem = Problem::Target {
                index,
                target: port.target.to_static(),
                protocol: port.transport(),
                other_protocol: TRANSPORTS.into_iter().find(|other| self.resolve(&port.target, *other).is_some()),
                declared: listed(server.ports.iter().map(|port| port.key.with_name(&port.name))),
            };
            Fault { other: server.object.clone(), problem }
        };
        ports.iter().enumerate().filter(|(_, port)| !is_sound(port)).map(fault).collect()
    }

    pub fn width_faults(&self, service: &Service) -> Vec<Fault> {
        let fault = |workload: &Workload, problem| Fault { other: workload.object.clone(), problem };
        let job = self.job.filter(|_| self.has_lasting_pods).map(|job| fault(job, Problem::TakesJob));
        let own = RELEASE_LABELS.iter().find_map(|key| service.metadata.labels.get(key));
        let foreign = self.releases.iter().rfind(|(release, _)| self.releases.len() > 1 && Some(**release) != own);
        let foreign =
            foreign.map(|(release, workload)| fault(workload, Problem::TakesRelease { release: (*release).into() }));
        job.into_iter().chain(foreign).collect()
    }
}
