//! Many writes at once.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::sync::Barrier;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::{Install, MUTATING};
use crate::support::services::*;
use crate::support::{cycles, in_parallel, other_webhook};

#[test]
fn five_hundred_creates_at_once_by_a_service_account_all_pass() {
    let mut install = Install::stopped(Cluster::start(), "");
    install.start_replicas();
    install.reserve("away", 31_000);
    let (deployer, start) = (install.deployer(), Barrier::new(500));
    let replies = in_parallel(500, 500, |index| {
        start.wait();
        deployer.create_when_admitted(&service(&format!("s{index}"), "NodePort", "80")).0
    });
    let ports: BTreeSet<i64> = replies.into_iter().map(|reply| node_ports(&reply.quiet())[0]).collect();
    assert_eq!(ports.len(), 500);
    assert!(!ports.contains(&31_000));
}

#[test]
fn owners_and_newcomers_share_a_range_that_is_all_reserved() {
    let install = Install::with_range("20000-20039");
    let ports: Vec<i64> = (0..40).map(|index| install.draw(&format!("old{index}"))).collect();
    (0..40).for_each(|index| install.delete(&service(&format!("old{index}"), "", "")));
    ports.iter().for_each(|port| install.wait_for_state(*port, "Reserved"));

    let start = Barrier::new(40);
    let given = in_parallel(40, 40, |index| {
        let name = if index < 20 { format!("old{index}") } else { format!("new{index}") };
        start.wait();
        let reply = install.create_as_client_go(&service(&name, "NodePort", "80"));
        let is_told = reply.warnings.iter().any(|warning| warning.contains(&format!("lost NodePort {}", ports[index])));
        let port = node_ports(&reply.ok())[0];
        assert!(index >= 20 || (port == ports[index]) != is_told, "{name} had {} and got {port}", ports[index]);
        port
    });
    assert_eq!(BTreeSet::from_iter(given), BTreeSet::from_iter(ports));
}

#[test]
fn a_controller_that_recreates_on_the_deleted_event_never_fails() {
    let install = Install::start("");
    let watch = install.request("GET", "/api/v1/namespaces/default/services?watch=true&resourceVersion=0");
    let lines = BufReader::new(watch.timeout(std::time::Duration::from_secs(600)).send().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let mut recreate = |service: &Value| {
        std::thread::scope(|scope| {
            scope.spawn(|| install.delete(service));
            events.find(|event| event["type"] == "DELETED").unwrap();
            node_ports(&install.create_as_client_go(service).quiet())
        })
    };
    let port = install.draw("web");
    for cycle in 0..cycles(700) {
        assert_eq!(recreate(&service("web", "NodePort", "80")), [port], "cycle {cycle}");
    }

    // The API server frees a Service's ports one by one after the event, so with many the race is always lost.
    let wide = service("wide", "NodePort", &(1..=300).map(|port| format!("p{port}:{port} ")).collect::<String>());
    let last = node_ports(&install.create(&wide).ok())[299];
    assert_eq!(recreate(&service("wide", "NodePort", "p300:300")), [last]);
}

#[test]
fn a_service_with_a_thousand_ports_gets_them_all_back() {
    let install = Install::start("");
    let wide = local_balancer("wide", &(1..=1000).map(|port| format!("p{port}:{port} ")).collect::<String>());
    let ports = node_ports(&install.create(&wide).ok());
    install.delete(&wide);
    assert_eq!(node_ports(&install.create(&wide).quiet()), ports);
}

#[test]
fn of_two_creates_of_one_name_the_second_gets_the_usual_conflict() {
    let install = Install::start("");
    other_webhook::register_with(&install, MUTATING, "slow", |_| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        json!({"allowed": true})
    });
    let web = service("web", "NodePort", "80").labelled("other", "slow");
    let port = install.draw("web");
    for _ in 0..10 {
        install.delete(&web);
        let mut replies = in_parallel(2, 2, |_| install.create_as_client_go(&web));
        replies.sort_by_key(|reply| reply.code);
        assert_eq!((replies[0].code, replies[1].code), (201, 409), "{replies:?}");
        assert_eq!(node_ports(&replies[0].body), [port]);
    }
}
