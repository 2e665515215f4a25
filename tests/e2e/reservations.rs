//! Which reservation yields, what can't make one yield, and what its owner is told.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::{Install, JOURNAL, VALIDATING};
use crate::support::pki::trusting;
use crate::support::services::*;
use crate::support::{assert_contains, in_parallel, other_webhook};

fn forge(install: &Install, hook: &str, object: &Value) {
    let client = trusting(&install.authority().certificate).build().unwrap();
    for replica in &install.replicas {
        assert_eq!(client.post(replica.url(hook)).json(&review(object, None)).send().unwrap().status(), 200);
    }
}

fn with_ports(name: &str, count: usize) -> Value {
    service(name, "NodePort", &(1..=count).map(|port| format!("p{port}:{port} ")).collect::<String>())
}

#[test]
fn short_lived_services_evict_each_other_and_not_a_long_lived_one() {
    let install = Install::with_range("20000-20004");
    let port = install.draw("database");
    // Its last hold is as short as any, but its time counts across restores.
    std::thread::sleep(std::time::Duration::from_secs(5));
    install.delete(&service("database", "", ""));
    assert_eq!(install.draw("database"), port);
    install.delete(&service("database", "", ""));
    for index in 0..30 {
        assert_ne!(install.draw(&format!("ci{index}")), port);
        install.delete(&service(&format!("ci{index}"), "", ""));
    }
    assert_eq!(install.draw("database"), port);
    let message = install.event(&service("ci0", "", ""), "NodePortReservationLost");
    assert_contains(&message, "is no longer reserved for this Service: default/ci");
}

#[test]
fn the_shortest_retention_yields_first() {
    let policy = "{retention: 1h, scopes: [{match: {namespaceRegex: ^prod$}, retention: 90d}]}";
    let install = Install::on(Cluster::start_with(&["--service-node-port-range=20000-20003"]), policy);
    install.add_namespace("prod", json!({}));
    install.reserve("prod/web", 20_000);
    (20_001..20_004).for_each(|port| install.reserve(&format!("r{port}"), port));
    for index in 0..20 {
        assert_ne!(install.draw(&format!("s{index}")), 20_000);
        install.delete(&service(&format!("s{index}"), "", ""));
    }
    assert_eq!(["a", "b", "c", "d"].map(|name| install.draw(name) == 20_000), [false, false, false, true]);
}

#[test]
fn a_refused_create_and_its_corrected_retry_cost_no_reservation() {
    let install = Install::with_range("20000-20009");
    other_webhook::register(
        &install,
        VALIDATING,
        "refuse",
        json!({"allowed": false, "status": {"message": "refused"}}),
    );
    install.reserve("owner", 20_004);
    install.create(&with_ports("greedy", 11)).fails(500, "range is full");
    assert!(!node_ports(&install.create(&with_ports("greedy", 9)).quiet()).contains(&20_004));

    install.delete(&with_ports("greedy", 0));
    install.portkeeper("ports release default/greedy", "").ok();
    install.create(&with_ports("other", 10).labelled("other", "refuse")).fails(400, "refused");
    assert!(!node_ports(&install.create_as_client_go(&with_ports("other", 9)).quiet()).contains(&20_004));
    assert_eq!(install.draw("owner"), 20_004);
}

#[test]
fn a_forged_review_neither_chooses_a_port_nor_costs_a_reservation() {
    let install = Install::with_range("20000-20009");
    install.reserve("owner", 20_004);
    for hook in ["validate", "mutate"] {
        forge(&install, hook, &service("web", "NodePort", "80=22"));
    }
    install.create(&service("web", "NodePort", "80")).quiet();

    forge(&install, "mutate", &with_ports("greedy", 9));
    assert!(!node_ports(&install.create_as_client_go(&with_ports("greedy", 8)).quiet()).contains(&20_004));
    forge(&install, "mutate", &service("owner", "NodePort", "80"));
    assert_eq!(install.draw("owner"), 20_004);
}

#[test]
fn a_flood_of_forged_reviews_does_not_overflow_the_journal() {
    let install = Install::start("");
    let client = trusting(&install.authority().certificate).http1_only().build().unwrap();
    let sizes = in_parallel(1200, 100, |index| {
        let forged = review(&service(&format!("{}{index}", "f".repeat(55)), "NodePort", "80"), None);
        client.post(install.replicas[index % 2].url("mutate")).json(&forged).send().unwrap();
        if index % 50 == 0 { install.get(JOURNAL).ok().to_string().len() } else { 0 }
    });
    assert!((100_000..200_000).contains(&sizes.into_iter().max().unwrap()));
    install.create_as_client_go(&service("web", "NodePort", "80")).quiet();
    assert!(install.replicas.iter().all(|replica| !replica.process.log().contains("can't write the journal")));
}

#[test]
fn a_service_that_comes_back_on_another_port_is_told_why() {
    let install = Install::start("scopes: [{match: {objectSelector: {matchLabels: {keep: brief}}}, retention: 1s}]");
    install.create(&service("brief", "NodePort", "80=30070").labelled("keep", "brief")).ok();
    install.delete(&service("brief", "", ""));
    std::thread::sleep(std::time::Duration::from_secs(3));
    let cause = "lost NodePort 30070 and gets a new one: its reservation expired at 2";
    let back = install.create(&service("brief", "NodePort", "80")).warns(cause);
    assert_contains(&install.event(&back, "NodePortLost"), cause);
    install.wait_for_state(30_070, "Free");

    install.reload_policy("retention: 0s");
    install.create(&service("fleeting", "NodePort", "80=30074")).ok();
    install.delete(&service("fleeting", "", ""));
    install.create(&service("fleeting", "NodePort", "80")).quiet();
    install.reload_policy("");

    // Who types another port has asked for it.
    install.reserve("kube-system/pinned", 30_072);
    install.create(&service("kube-system/pinned", "NodePort", "80=30073")).ok();
    install.reserve("kube-system/dns", 30_071);
    let back = install.create(&service("kube-system/dns", "NodePort", "80")).ok();
    assert_contains(
        &install.event(&back, "NodePortLost"),
        "lost NodePort 30071 and gets a new one: portkeeper didn't fill",
    );
    assert_eq!(items(&install.get("/api/v1/events?fieldSelector=reason=NodePortLost").ok()["items"]).len(), 2);
}
