//! A replica whose watches are behind hands out what the other would.

use std::time::Duration;

use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::install::Install;
use crate::support::link::Link;
use crate::support::services::*;

const LAG: Duration = Duration::from_secs(2);

/// Replica 0 is prompt and gets the reviews. The link is replica 1's.
fn start(flags: &[&str]) -> (Install, Link) {
    let mut install = Install::stopped(Cluster::start_with(flags), "");
    let url = install.url.clone();
    let [_, link] = install.start_linked([&[&url]; 2]);
    install.route_only_to(0);
    (install, link)
}

fn catch_up(link: &Link) {
    std::thread::sleep(LAG);
    link.let_go();
    // Time for the replica to write whatever it makes of the old news.
    std::thread::sleep(Duration::from_secs(2));
}

#[test]
fn old_news_bring_back_neither_an_older_port_nor_a_released_one() {
    let (install, link) = start(&[]);
    let web = |ports| service("web", "NodePort", ports);
    install.create(&web("web:80=30060")).ok();
    install.wait_for_state(30_060, "Held");
    for round in 0..2 {
        let (from, to) = if round == 0 { (30_060, 30_061) } else { (30_061, 30_060) };
        install.route_only_to(0);
        link.hold();
        install.put(&service("web", "NodePort", &format!("web:80={to}"))).ok();
        install.wait_for_state(from, "Reserved");
        install.delete(&web(""));
        catch_up(&link);
        install.route_only_to(1 - round);
        assert_eq!(node_ports(&install.create(&web("web:80")).quiet()), [to]);
    }

    install.route_only_to(0);
    link.hold();
    install.reserve("gone", 30_070);
    install.portkeeper("ports release 30070", "").ok();
    catch_up(&link);
    assert!(!install.portkeeper("ports", "").ok().stdout.contains("30070"));
    install.route_only_to(1);
    install
        .create(&service("gone", "NodePort", "80"))
        .warns("lost NodePort 30070 and gets a new one: its reservation was released");
}

#[test]
fn a_lagging_replica_reflects_every_acknowledged_write() {
    let (install, link) = start(&["--service-node-port-range=20000-20005"]);
    install.reserve("earlier", 20_000);
    link.hold_for(LAG);
    install.create(&service("web", "NodePort", "80=20000")).ok();
    install.delete(&service("web", "", ""));
    install.route_only_to(1);
    assert_eq!(install.draw("web"), 20_000);

    // Of the five ports left, all but one are reserved behind its back.
    install.route_only_to(0);
    link.hold_for(LAG);
    for port in 20_001..20_005 {
        let pinned = service(&format!("kube-system/r{port}"), "NodePort", &format!("80={port}"));
        install.create(&pinned).ok();
        install.delete(&pinned);
    }
    install.route_only_to(1);
    assert_eq!(install.draw("newcomer"), 20_005);

    // So do the commands, even on what no replica has saved yet.
    install.replicas[0].process.signal("STOP");
    link.hold();
    install.delete(&service("newcomer", "", ""));
    install.portkeeper("ports release default/newcomer 20001", "").ok();
    let export = r#"{"format": 1, "nodePorts": [{"nodePort": 20001, "namespace": "default", "name": "imported",
        "ports": [{"port": 80, "protocol": "TCP", "targetPort": 80}]}]}"#;
    install.portkeeper("ports import -", export).ok();
    link.hold_for(LAG);
    assert_eq!([install.draw("stranger"), install.draw("imported")], [20_005, 20_001]);
}

#[test]
fn a_replica_whose_watch_is_dead_says_try_again_and_is_not_ready() {
    let (install, link) = start(&[]);
    install.route_only_to(1);
    link.hold();
    install.create(&service("plain", "ClusterIP", "80")).ok();
    let refusal = install.create(&service("web", "NodePort", "80")).fails(503, "its watch of Services is behind");
    assert!(refusal.has_retry_after);
    let [prompt, lagging] = &install.replicas[..] else { unreachable!() };
    assert!(lagging.metric("watch_lag_seconds") > 7.0);
    eventually("it is not ready", || lagging.admin("/readyz") == (503, "the watch of Services is behind\n".into()));
    assert_eq!(prompt.admin("/readyz").0, 200);

    link.let_go();
    eventually("it is ready again", || lagging.admin("/readyz").0 == 200);
    install.draw("web");
}

/// A probe allocates the port for a moment, which would fail a write that came just then.
#[test]
fn a_port_is_not_handed_out_while_a_probe_for_it_is_unanswered() {
    let (install, link) = start(&[]);
    let web = service("web", "NodePort", "80");
    install.reserve("web", 30_001);
    install.route_only_to(1);
    link.hold_probes(true);
    install.create(&web).fails(503, "slow to say whether a port is free");

    install.route_only_to(0);
    // As `Retry-After` asks.
    std::thread::sleep(Duration::from_secs(1));
    let api = install.api_server.api.clone();
    let retry = std::thread::spawn(move || api.create_as_client_go(&web));
    std::thread::sleep(Duration::from_secs(3));
    assert!(!retry.is_finished());
    link.hold_probes(false);
    assert_eq!(node_ports(&retry.join().unwrap().quiet()), [30_001]);
}

#[test]
fn a_new_port_costs_one_call_and_other_writes_none() {
    let (install, link) = start(&[]);
    install.route_only_to(1);
    // Records and Events are written after the answer.
    let calls_during = |writes: &dyn Fn()| {
        std::thread::sleep(Duration::from_secs(1));
        link.take_calls();
        writes();
        let calls = link.take_calls().into_iter();
        calls.filter(|call| !call.contains("nodeportrecords") && !call.ends_with("/events")).collect::<Vec<_>>()
    };
    let calls = calls_during(&|| (0..30).for_each(|index| _ = install.draw(&format!("s{index}"))));
    assert!(calls.iter().all(|call| call.ends_with("/portkeeper-journal/status")), "{calls:?}");
    // Beside heartbeats, and a second try on a busy machine.
    assert!((30..40).contains(&calls.len()), "{calls:?}");

    let calls = calls_during(&|| {
        for index in 0..30 {
            install.create(&service(&format!("plain{index}"), "ClusterIP", "80")).ok();
            install.put(&service(&format!("s{index}"), "NodePort", "renamed:81")).ok();
            install.put(&service(&format!("s{index}"), "NodePort", "renamed:81 twin:81/UDP")).ok();
        }
    });
    assert!(calls.len() < 5, "{calls:?}");
}
