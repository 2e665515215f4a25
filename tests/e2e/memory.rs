//! Ports come back to the Service that gave them up.

use serde_json::{Value, json};

use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::install::Install;
use crate::support::services::*;
use crate::support::{cycles, eventually, read};

fn finalized(service: Value) -> Value {
    service.with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
}

#[test]
fn many_recreates_lose_no_port() {
    let install = Install::start("");
    let web = local_balancer("web", "http:80 dns-tcp:53 dns-udp:53/UDP");
    let ports = node_ports(&install.create(&web).ok());
    assert_eq!(ports.len(), 4);
    for cycle in 0..cycles(1000) {
        install.delete(&web);
        assert_eq!(node_ports(&install.create(&web).ok()), ports, "cycle {cycle}");
    }
    // The first recreate is the hard one: nothing has been recorded yet.
    for index in 0..cycles(100) {
        let fresh = finalized(local_balancer(&format!("fresh{index}"), "80"));
        let ports = node_ports(&install.create(&fresh).ok());
        install.delete(&fresh);
        install.merge(&path_of(&fresh), &json!({"metadata": {"finalizers": null}})).ok();
        assert_eq!(node_ports(&install.create(&fresh).ok()), ports);
    }
    assert!(install.replicas.iter().all(|replica| replica.metric("node_ports_restored_total") > cycles(100) as f64));
}

#[test]
fn ports_survive_every_way_of_recreating() {
    let cluster = Cluster::start();
    let early = local_balancer("early", "80");
    let early_ports = node_ports(&cluster.create(&early).ok());
    let mut install = Install::on(cluster, "");
    let ports_of = |install: &Install, service: &Value| node_ports(&install.stored(service));

    for case in ["recreate.1", "type-roundtrip.1", "policy-roundtrip.1"]
        .map(|case| format!("tests/cases/lifecycle/{case}.yaml"))
    {
        let service = &documents(&read(&case))[0];
        install.kubectl(&format!("apply -f {case}"), "").ok();
        let ports = ports_of(&install, service);
        match case.contains("recreate") {
            true => drop(install.kubectl(&format!("replace --force -f {case}"), "").ok()),
            false => [".2", ".3"]
                .into_iter()
                .for_each(|step| drop(install.kubectl(&format!("apply -f {}", case.replace(".1", step)), "").ok())),
        }
        assert_eq!(ports_of(&install, service), ports, "{case}");
        install.event(&install.stored(service), "NodePortRestored");
    }

    let chart = local_balancer("chart", "http:80 admin:81");
    install.helm_release("app", &chart.to_string(), "").ok();
    let ports = ports_of(&install, &chart);
    install.helm("uninstall app").ok();
    install.helm_release("app", &chart.to_string(), "").ok();
    assert_eq!(ports_of(&install, &chart), ports);
    install.helm_release("app", &local_balancer("chart", "http:80").to_string(), "").ok();
    install.helm("rollback app").ok();
    assert_eq!(ports_of(&install, &chart), ports);

    // No controller runs here, so this does the namespace controller's part.
    install.add_namespace("team", json!({}));
    let ports = node_ports(&install.create(&local_balancer("team/web", "web:80>8080")).ok());
    let namespace = install.remove("/api/v1/namespaces/team").ok().with(json!({"spec": {"finalizers": []}}));
    install.remove("/api/v1/namespaces/team/services").ok();
    install.call("PUT", "/api/v1/namespaces/team/finalize", "application/json", Some(&namespace)).ok();
    install.add_namespace("team", json!({}));
    assert_eq!(node_ports(&install.create(&local_balancer("team/web", "http:81>8080")).ok()), ports);

    // One is deleted before the kill and one while nothing runs; one predates the install.
    let [before, during] = ["before", "during"].map(|name| local_balancer(name, "80"));
    let ports = [&before, &during].map(|service| node_ports(&install.create(service).ok()));
    install.delete(&before);
    install.kill_replicas();
    install.delete(&during);
    install.delete(&early);
    install.start_alternating();
    assert_eq!([&before, &during].map(|service| node_ports(&install.create(service).ok())), ports);
    assert_eq!(node_ports(&install.create(&early).ok()), early_ports);

    // Create-or-update clients need the 409 that they get without portkeeper.
    assert_eq!(install.create(&early).fails(409, "already exists").body["reason"], "AlreadyExists");
    install.kubectl("get nodeportrecords", "").ok().says("STATE").says("early");
}

#[test]
fn a_typed_port_takes_over_a_reservation_but_not_a_holder() {
    let install = Install::start("");
    install.add_namespace("other", json!({}));
    for round in 0..50 {
        let [a, b] = ["a", "b"].map(|name| service(&format!("{name}{round}"), "NodePort", "80=30050"));
        install.create(&a).quiet();
        install.create(&b).fails(403, &format!("30050 is held by default/a{round};"));
        install.delete(&a);
        install.create(&b).quiet();
        install.delete(&b);
    }

    let owner = finalized(service("owner", "NodePort", "web:80"));
    let port = node_ports(&install.create(&owner).ok())[0];
    let taker = service("other/taker", "NodePort", &format!("80={port}"));
    install.delete(&owner);
    install.create(&taker).fails(403, "held by default/owner, which is terminating");
    install.merge(&path_of(&owner), &json!({"metadata": {"finalizers": null}})).ok();
    install
        .create(&taker)
        .warns(&format!("[node-port-reserved] spec.ports[0].nodePort: {port} is reserved for default/owner"));
    let back =
        install.create(&owner).warns(&format!("lost NodePort {port} and gets a new one: other/taker has taken it"));
    assert_ne!(node_ports(&back), [port]);
    install.event(&back, "NodePortLost");
    eventually("the loss is counted once", || install.total("node_ports_lost_total") == 1.0);

    // The latest of a port's numbers is the one that comes back.
    install.create(&service("moved", "NodePort", "web:80=30060")).ok();
    install.put(&service("moved", "NodePort", "web:80=30061")).warns("[node-port-moved]");
    install.wait_for_state(30_060, "Reserved");
    install.delete(&service("moved", "", ""));
    assert_eq!(node_ports(&install.create(&service("moved", "NodePort", "web:80")).ok()), [30_061]);

    // A Service's only port keeps its NodePort whatever else changes.
    assert_eq!(node_ports(&install.put(&service("moved", "NodePort", "http:81")).quiet()), [30_061]);
    install.delete(&service("moved", "", ""));
    assert_eq!(node_ports(&install.create(&service("moved", "NodePort", "admin:82")).quiet()), [30_061]);
    assert_ne!(node_ports(&install.put(&service("moved", "NodePort", "dns:53/UDP")).quiet()), [30_061]);
}
