//! Which port a new Service gets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::{Install, MUTATING, RECORDS, VALIDATING, encode};
use crate::support::pki::trusting;
use crate::support::services::*;
use crate::support::{eventually, in_parallel, other_webhook};

const POOL: &str = "
nodePortRange: 30000-32767
scopes: [{name: pooled, match: {namespaceRegex: ^pooled$}, nodePortPool: 31000-31049}]";

fn draw(install: &Install, name: &str) -> i64 {
    node_ports(&install.create(&service(name, "NodePort", "80")).ok())[0]
}

fn reserve(install: &Install, name: &str, port: i64) {
    let pinned = service(name, "NodePort", &format!("80={port}"));
    install.create(&pinned).ok();
    install.delete(&pinned);
    install.wait_for_state(port, "Reserved");
}

fn fills_a_small_range(policy: &str) -> (Vec<i64>, Install) {
    let install = Install::on(Cluster::start_with(&["--service-node-port-range=20000-20059"]), policy);
    let reserved = [20_030, 20_059, 20_000, 20_041, 20_017];
    reserved.iter().for_each(|port| reserve(&install, &format!("r{port}"), *port));
    let drawn: Vec<i64> = (0..60).map(|index| draw(&install, &format!("s{index}"))).collect();
    assert_eq!(BTreeSet::from_iter(drawn[55..].to_vec()), BTreeSet::from(reserved));
    assert!(drawn[..40].iter().all(|port| *port >= 20_016), "the low band goes last: {drawn:?}");
    install.create(&service("one-more", "NodePort", "80")).fails(500, "range is full");
    (drawn, install)
}

#[test]
fn reserved_ports_go_last_and_oldest_first() {
    let (drawn, install) = fills_a_small_range("nodePortRange: 20000-20059");
    assert_eq!(drawn[55..], [20_030, 20_059, 20_000, 20_041, 20_017]);
    install.delete(&service("s0", "", ""));
    install.create(&service("r20030", "NodePort", "80")).warns("lost NodePort 20030");
}

#[test]
fn reserved_ports_go_last_in_an_unknown_range() {
    fills_a_small_range("");
}

#[test]
fn a_second_pass_after_another_webhook_keeps_the_first_ones_work() {
    let install = Install::start(&format!("{POOL}\nrules: {{node-port-reserved: deny}}").replace("31049", "31000"));
    let patch = json!([{"op": "add", "path": "/metadata/labels/late", "value": "yes"}]).to_string();
    let response = json!({"allowed": true, "patchType": "JSONPatch", "patch": encode(patch)});
    other_webhook::register(&install, MUTATING, "label", response);
    install.add_namespace("pooled", json!({}));
    reserve(&install, "pooled/away", 31_000);

    // The first pass picks a reserved port, which the second is shown as if it were typed.
    let dns = |ports| service("pooled/dns", "NodePort", ports).labelled("other", "label");
    for (ports, expected) in [("t:53/TCP", "t:53=31000"), ("t:53/TCP u:53/UDP", "t:53=31000 u:53/UDP=31000")] {
        install.kubectl("apply -f -", &dns(ports).to_string()).ok();
        let stored = install.stored(&dns(""));
        assert_eq!((&*layout(&stored), &stored["metadata"]["labels"]["late"]), (expected, &json!("yes")));
        assert_eq!(stored_hash(&stored), recomputed_hash(&stored));
    }
}

#[test]
fn concurrent_creates_fill_a_pool_exactly() {
    let cluster = Cluster::start();
    cluster.add_namespace("pooled", json!({}));
    let early = service("pooled/early", "NodePort", "web:80=30005");
    cluster.create(&early).ok();
    let install = Install::on(cluster, POOL);

    let ports = in_parallel(50, 50, |index| draw(&install, &format!("pooled/s{index}")));
    assert_eq!(BTreeSet::from_iter(ports), BTreeSet::from_iter(31_000..31_050));
    install
        .create(&service("pooled/next", "NodePort", "80"))
        .fails(403, r#"31000-31049, the pool of scope "pooled", is full"#);

    // A reservation yields when nothing else is free, also to a generated name.
    let freed = node_ports(&install.stored(&service("pooled/s7", "", "")));
    install.delete(&service("pooled/s7", "", ""));
    let generated =
        service("pooled/x", "NodePort", "80").with(json!({"metadata": {"name": null, "generateName": "g-"}}));
    assert_eq!(node_ports(&install.create(&generated).ok()), freed);

    install.create(&service("pooled/out", "NodePort", "80=30006")).fails(403, "30006 is outside 31000-31049");
    install.delete(&service("pooled/s8", "", ""));
    install
        .create(&service("in", "NodePort", "80=31008"))
        .fails(403, r#"31008 is in 31000-31049, the pool of scope "pooled""#);
    let others = in_parallel(200, 4, |index| draw(&install, &format!("s{index}")));
    assert!(others.iter().all(|port| *port >= 30_086 && !(31_000..31_050).contains(port)), "{others:?}");

    // A port from before the pool stays, typed or not.
    install.put(&early.clone().labelled("a", "b")).quiet();
    for again in [&early, &service("pooled/early", "NodePort", "web:80")] {
        install.delete(&early);
        assert_eq!(node_ports(&install.create(again).quiet()), [30_005]);
    }
}

#[test]
fn dry_runs_failed_writes_and_forged_reviews_leave_nothing_lasting() {
    let install = Install::start(POOL);
    install.add_namespace("pooled", json!({}));
    other_webhook::register(
        &install,
        VALIDATING,
        "refuse",
        json!({"allowed": false, "status": {"message": "refused"}}),
    );
    let records = || items(&install.get(RECORDS).ok()["items"]).to_vec();

    for index in 0..60 {
        let port = node_ports(&install.dry_run(&service(&format!("pooled/dry{index}"), "NodePort", "80")).ok())[0];
        assert!((31_000..31_050).contains(&port));
    }
    assert_eq!(records(), Vec::<Value>::new());

    install.reload_policy(&format!("{POOL}\nmode: warn"));
    install.create(&service("pooled/invalid", "NodePort", "80/tcp")).fails(422, "Unsupported value");
    assert_eq!(records(), Vec::<Value>::new());
    install.reload_policy(POOL);

    reserve(&install, "pooled/away", 31_010);
    reserve(&install, "elsewhere", 30_010);
    let holders = || [31_010, 30_010].map(|port| install.record(port)["holder"].take());
    let before = holders();
    for index in 0..20 {
        install
            .create(&service(&format!("pooled/refused{index}"), "NodePort", "80").labelled("other", "refuse"))
            .fails(400, "refused");
    }
    let client = trusting(&install.authority().certificate).build().unwrap();
    let forge = |hook: &str, object: Value, old: Option<Value>| {
        let response = client.post(install.replicas[0].url(hook)).json(&review(&object, old.as_ref())).send().unwrap();
        assert_eq!(response.status(), 200);
    };
    for index in 0..35 {
        forge("mutate", service(&format!("pooled/forged{index}"), "NodePort", "80"), None);
    }
    forge("validate", service("thief", "NodePort", "80=30010"), None);
    forge("validate", service("elsewhere", "NodePort", "80=30011"), Some(service("elsewhere", "NodePort", "80=30010")));
    forge("validate", service("elsewhere", "ClusterIP", "80"), Some(service("elsewhere", "NodePort", "80=30010")));

    // The pool is all claims now, and still serves real Services without touching the reservation.
    let ports = in_parallel(40, 4, |index| draw(&install, &format!("pooled/real{index}")));
    assert!(!ports.contains(&31_010));
    assert_eq!(holders(), before);
    assert_eq!([draw(&install, "pooled/away"), draw(&install, "elsewhere")], [31_010, 30_010]);
    eventually("abandoned claims expire", || records().len() == 42);
    assert!(records().iter().all(|record| record["spec"]["state"] == "Held" && record["spec"]["claim"].is_null()));
}
