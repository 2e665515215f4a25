//! A replica in clusters with very many of one thing: Services, Ingresses, or pools and exceptions.

use std::time::Duration;

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::install::{Install, RECORDS};
use crate::support::process::portkeeper;
use crate::support::replica::Replica;
use crate::support::services::{With, items, service};
use crate::support::{eventually, in_parallel};
use crate::{inputs, load, seconds, targets};

const RANGE: usize = 2768;

fn cluster() -> Install {
    let install = Install::stopped(Cluster::start(), "");
    (0..20).for_each(|team| install.add_namespace(&format!("team-{team}"), json!({})));
    install
}

/// Against the same build in a cluster that has none of it.
fn extra_cost(replica: &Replica, body: &str) -> f64 {
    let mut empty = cluster();
    empty.replicas = empty.spawn(1);
    let servers = [&empty.replicas[0], replica];
    let urls = servers.map(|server| server.url("mutate"));
    let [plain, crowded] = load::compare(std::array::from_fn(|index| (&servers[index].process, &*urls[index])), body);
    crowded.times(&plain)
}

pub fn run_services() {
    let mut install = cluster();
    in_parallel(50_000 + RANGE / 2, 4, |index| {
        // Without an address a create is far quicker, and a replica keeps as much.
        // Remapping a port then gives each a finding, with a text that no other has.
        let spec = match index < RANGE {
            true => json!({"type": "NodePort", "ports": [{"name": "https", "port": 443, "nodePort": 30_000 + index}]}),
            false => {
                let ports = format!("http:80>{} metrics:9090 db:3306", 10_000 + index);
                service("", "ClusterIP", &ports)["spec"].take().with(json!({"clusterIP": "None"}))
            }
        };
        install.create(&inputs::ordinary(index).with(json!({"spec": spec}))).ok();
    });
    install.replicas = install.spawn(1);
    (0..RANGE / 2).for_each(|index| install.delete(&inputs::ordinary(2 * index)));
    eventually("every port is recorded", || {
        std::thread::sleep(Duration::from_secs(1));
        let records = install.get(RECORDS).ok();
        let reserved = items(&records["items"]).iter().filter(|record| record["spec"]["state"] == "Reserved");
        (items(&records["items"]).len(), reserved.count()) == (RANGE, RANGE / 2)
    });
    let adoption_peak = install.replicas[0].process.memory("VmHWM");
    let ready = seconds(3, || {
        install.kill_replicas();
        install.replicas = install.spawn(1);
    });
    let scrape = seconds(3, || drop(install.replicas[0].admin("/metrics")));
    let peak = install.replicas[0].process.memory("VmHWM").max(adoption_peak);
    let [audit, ports] = ["audit", "ports"].map(|command| seconds(1, || drop(install.portkeeper(command, "").ok())));
    println!(
        "Ready in {ready:.1} s, {peak:.0} MiB at the peak; /metrics {scrape:.2} s, `audit` {audit:.1} s, `ports` {ports:.1} s"
    );
    targets::record("50,000 Services and a full range: MiB / seconds to ready", &[peak, ready], "100 / 5");
}

pub fn run_ingresses() {
    let mut install = cluster();
    in_parallel(10_000, 4, |index| {
        let stored = install.create(&inputs::ordinary(index)).ok();
        let metadata = &stored["metadata"];
        let backend =
            json!({"service": {"name": metadata["name"], "port": {"name": stored["spec"]["ports"][0]["name"]}}});
        let path =
            format!("/apis/networking.k8s.io/v1/namespaces/{}/ingresses", metadata["namespace"].as_str().unwrap());
        install.post(&path, &json!({"metadata": {"name": metadata["name"]}, "spec": {"defaultBackend": backend}})).ok();
    });
    install.replicas = install.spawn(1);
    install.merge("/api/v1/namespaces/team-1/services/service-1", &json!({"spec": {"ports": [{"port": 1}]}})).ok();
    eventually("all is read", || {
        install.total(r#"audit_findings{rule="referenced-port-missing",level="warn"}"#) == 1.0
    });
    eventually("every port is recorded", || install.total("unsaved_records") == 0.0);
    let (cost, peak) =
        (extra_cost(&install.replicas[0], &inputs::captured(4)), install.replicas[0].process.memory("VmHWM"));
    println!("{peak:.0} MiB at the peak, and {cost:.2} times the CPU per review");
    targets::record("10,000 Services and Ingresses: MiB / times the CPU per review", &[peak, cost], "60 / 1.05");
}

pub fn run_teams() {
    let mut install = cluster();
    let name = |index: usize| if index == 0 { "default".to_owned() } else { format!("pooled-{index}") };
    let exception = |index| json!({"rule": "external-ips", "namespace": name(index), "name": "s4", "until": "2999-01-01", "reason": "a"});
    install.set_policy(
        &json!({"namespacePools": "30500-32767", "exceptions": (0..1000).map(exception).collect::<Vec<_>>()})
            .to_string(),
    );
    in_parallel(1000, 4, |index| {
        let pool = format!("{}-{}", 30_500 + 2 * index, 30_501 + 2 * index);
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name(index)}});
        let path = format!("/api/v1/namespaces/{}?fieldManager=gitops", name(index));
        install
            .call(
                "PATCH",
                &path,
                "application/apply-patch+yaml",
                Some(&namespace.annotated("portkeeper.io/node-port-pool", &pool)),
            )
            .ok();
    });
    install.replicas = install.spawn_with(2, portkeeper, &install.url);
    install.route();
    install.wait_until_called();
    eventually("the last pool is granted", || {
        install.total(r#"node_port_capacity{pool="namespace/pooled-999"}"#) == 2.0 * install.replicas.len() as f64
    });
    install.create(&service("s4", "NodePort", "80")).ok();
    let cost = extra_cost(&install.replicas[0], &inputs::captured(4));
    let [explain, ports] =
        ["explain default/s4", "ports"].map(|command| seconds(3, || drop(install.portkeeper(command, "").ok())));
    println!(
        "{cost:.2} times the CPU per review of a Service that has both; `explain` {explain:.2} s, `ports` {ports:.2} s"
    );
    targets::record("1,000 pools and exceptions: times the CPU per review", &[cost], "1.1");
}
