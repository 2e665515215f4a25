//! `keep.clusterIP`.

use serde_json::{Value, json};

use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::install::{Install, RECORDS};
use crate::support::people::Person;
use crate::support::services::*;
use crate::support::terraform::{Resource, Terraform};
use crate::support::{cycles, eventually, read};

const KEEP: &str = "
keep: {clusterIP: true}
scopes: [{match: {objectSelector: {matchLabels: {keep: nothing}}}, keep: {clusterIP: false}}]";

fn plain(name: &str) -> Value {
    service(name, "ClusterIP", "80")
}

fn with_spec(service: &Value, spec: Value) -> Value {
    service.clone().with(json!({"spec": spec}))
}

fn ips(service: &Value) -> Vec<String> {
    items(&service["spec"]["clusterIPs"]).iter().map(|address| address.as_str().unwrap().to_owned()).collect()
}

/// Creates and deletes it.
fn former_ips(install: &Install, service: &Value) -> Vec<String> {
    let addresses = ips(&install.create(service).ok());
    install.delete(service);
    addresses
}

fn recreate_often(install: &Install, service: &Value, count: usize) {
    let addresses = ips(&install.create(service).ok());
    assert_eq!(addresses.len(), count);
    for cycle in 0..cycles(500) {
        install.delete(service);
        assert_eq!(ips(&install.create(service).quiet()), addresses, "cycle {cycle}");
    }
    let reviews = r#"review_duration_seconds_count{hook="mutate"}"#;
    assert!(install.replicas.iter().all(|replica| replica.metric(reviews) > cycles(100) as f64));
}

#[test]
fn a_cluster_ip_comes_back_unless_it_cannot() {
    let mut install = Install::start(KEEP);
    let web = plain("web");
    recreate_often(&install, &web, 1);
    let stored = install.stored(&web);
    assert_eq!(stored_hash(&stored), recomputed_hash(&stored));
    install.event(&stored, "ClusterIPRestored");
    install.create(&web).fails(409, "already exists");

    let external = service("web", "ExternalName", "80").with(json!({"spec": {"externalName": "example.com"}}));
    install.put(&external).ok();
    assert_eq!(ips(&install.put(&web).quiet()), ips(&stored));
    install.delete(&web);
    assert_eq!(former_ips(&install, &with_spec(&web, json!({"clusterIP": "None"}))), ["None"]);
    assert!(former_ips(&install, &external).is_empty());
    install.dry_run(&web).quiet();
    assert_eq!(former_ips(&install, &with_spec(&web, json!({"clusterIP": "10.96.0.77"}))), ["10.96.0.77"]);
    assert_eq!(former_ips(&install, &web), ["10.96.0.77"]);

    for (taker, cause) in [
        (plain("taker"), "default/taker has taken it"),
        (plain("unkept").labelled("keep", "nothing"), "the API server says that it is in use"),
    ] {
        let [address] = &former_ips(&install, &web)[..] else { panic!() };
        install.create(&with_spec(&taker, json!({"clusterIP": address}))).ok();
        let moved = install.create(&web).warns(&format!("lost cluster IP {address} and gets a new one: {cause}"));
        assert!(install.event(&moved, "ClusterIPLost").contains(address));
        install.delete(&web);
    }

    let both = service("both", "NodePort", "80");
    let first = install.create(&both).ok();
    let heir = service("heir", "NodePort", "80").annotated("portkeeper.io/ports-from", "both");
    install.delete(&both);
    let inherited = install.create(&heir).quiet();
    assert_eq!((ips(&inherited), node_ports(&inherited)), (ips(&first), node_ports(&first)));
    install.delete(&heir);
    install.portkeeper("ports move default/heir default/next", "").ok().says(&format!("moved {}", ips(&first)[0]));
    assert_eq!(former_ips(&install, &plain("next")), ips(&first));
    install.portkeeper(&format!("ports release {}", ips(&first)[0]), "").ok();
    install.create(&plain("next")).warns("its reservation was released");

    // No replica sees the deletion, and the API server forgets its history.
    let kept = ips(&install.create(&web).ok());
    let record = format!("{RECORDS}/ip-{}", kept[0]);
    eventually("it is recorded", || install.get(&record).body["spec"]["state"] == "Held");
    let developer = Person::developer(&install, "default");
    developer.portkeeper("explain default/web").ok().says(&format!("clusterIP {} is asked for again", kept[0]));
    let listed = developer.portkeeper("ports -n default -o json").ok().json()["addresses"].take();
    let row = json!({"address": kept[0], "kind": "clusterIP", "state": "held", "namespace": "default", "name": "web", "expiresAt": null});
    assert!(items(&listed).contains(&row), "{listed}");
    install.kill_replicas();
    install.remove(&path_of(&web)).ok();
    install.cluster.api_server.restart(&[]);
    install.start_alternating();
    assert_eq!(ips(&install.create(&web).quiet()), kept);

    let spent = documents(&read("tests/formats/record-1.yaml")).remove(0).with(json!({
        "metadata": {"name": "ip-10.96.0.9"},
        "spec": {"displaced": null, "holder": {"releasedAt": "2020-01-01T00:00:00Z", "expiresAt": "2020-01-08T00:00:00Z"}},
    }));
    install.post(RECORDS, &spent).ok();
    eventually("a spent record is deleted", || install.get(&format!("{RECORDS}/ip-10.96.0.9")).code == 404);
    assert!(install.get(&record).is_ok());
}

#[test]
fn both_families_come_back_and_are_exported() {
    let install = Install::on(Cluster::start_with(&["--service-cluster-ip-range=10.96.0.0/16,fd00:96::/112"]), KEEP);
    let dual = |name| with_spec(&plain(name), json!({"ipFamilyPolicy": "PreferDualStack"}));
    recreate_often(&install, &dual("web"), 2);

    let both = former_ips(&install, &dual("turned"));
    let turned = with_spec(&dual("turned"), json!({"ipFamilies": ["IPv6", "IPv4"]}));
    assert_eq!(former_ips(&install, &turned), [&*both[1], &*both[0]]);
    assert_eq!(former_ips(&install, &plain("turned")), both[..1]);
    let six = former_ips(&install, &with_spec(&plain("six"), json!({"ipFamilies": ["IPv6"]})));
    let changed = install.create(&plain("six")).warns(&format!("{} and gets a new one: it now asks for other", six[0]));
    assert_eq!(changed["spec"]["ipFamilies"], json!(["IPv4"]));

    let half = former_ips(&install, &dual("half"));
    install.create(&with_spec(&plain("taker"), json!({"clusterIP": half[1]}))).ok();
    let again = ips(&install.create(&dual("half")).warns(&format!("lost cluster IP {}", half[1])));
    assert_eq!((&again[0], again.len()), (&half[0], 2));
    let former = former_ips(&install, &dual("beheaded"));
    install.create(&with_spec(&plain("first-taker"), json!({"clusterIP": former[0]}))).ok();
    let again = install.create(&dual("beheaded")).warns("a second one can't be asked for without the first");
    assert_eq!(again["spec"]["ipFamilies"], json!(["IPv4", "IPv6"]));

    install.create(&with_spec(&plain("far"), json!({"clusterIP": "10.96.200.1"}))).ok();
    let inside = with_spec(&dual("inside"), json!({"clusterIP": "10.96.0.10"}));
    let second = ips(&install.create(&inside).ok()).remove(1);
    let export = install.portkeeper("ports export", "").ok().json();
    drop(install);

    // Rebuilt with a smaller range, and one family.
    let cluster = Cluster::start_with(&["--service-cluster-ip-range=10.96.0.0/24"]);
    cluster.create(&with_spec(&plain("squatter"), json!({"clusterIP": "10.96.0.10"}))).ok();
    cluster.portkeeper("ports import -", &export.to_string()).exits(2).says("10.96.0.10 is held by default/squatter");
    cluster.delete(&plain("squatter"));
    cluster.portkeeper("ports import -", &export.to_string()).ok().says("addresses;");
    cluster.portkeeper("ports import tests/formats/export-1-addresses.json", "").ok().says("0 ports and 3 addresses");
    let install = Install::on(cluster, KEEP);
    install.create(&plain("far")).warns("10.96.200.1 and gets a new one: no Service range holds it any more");
    assert_eq!(ips(&install.create(&dual("inside")).warns(&second)), ["10.96.0.10"]);
    assert_eq!(ips(&install.create(&plain("sample")).quiet()), ["10.96.0.11"]);
}

#[test]
fn a_cluster_ip_costs_nothing_without_keep() {
    let install = Install::start("");
    let calls = || -> f64 {
        let metrics = install.request("GET", "/metrics").send().unwrap().text().unwrap();
        // The replicas' ServiceAccount alone is in this flow.
        let ours = metrics.lines().filter(|line| {
            line.starts_with("apiserver_flowcontrol_dispatched_requests_total") && line.contains("\"portkeeper\"")
        });
        ours.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    let cost_of_a_recreate = |name: &str| {
        let before = calls();
        (0..2).for_each(|_| drop(former_ips(&install, &plain(name))));
        calls() - before
    };
    // A heartbeat may fall into a few of them.
    let free = (0..50).filter(|index| cost_of_a_recreate(&format!("s{index}")) == 0.0).count();
    assert!(free >= 40, "only {free} of 50 made no call");
    assert!(items(&install.get(RECORDS).ok()["items"]).is_empty());
    install.reload_policy(KEEP);
    assert!((0..5).all(|index| cost_of_a_recreate(&format!("kept{index}")) >= 2.0));
}

#[test]
fn terraform_keeps_its_cluster_ip_and_converges() {
    let install = Install::start(KEEP);
    for (resource, web) in [(Resource::Typed, plain("typed")), (Resource::Manifest, plain("manifest"))] {
        let terraform = Terraform::new(&install, resource);
        terraform.converge(&web);
        let before = install.stored(&web);
        terraform.replace();
        terraform.converge(&web);
        let after = install.stored(&web);
        assert_ne!(after["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!((ips(&after), &after["metadata"]["annotations"]), (ips(&before), &Value::Null));
    }
}
