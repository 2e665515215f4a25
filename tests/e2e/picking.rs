//! Which port a new Service gets.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::{Install, JOURNAL, MUTATING, RECORDS, VALIDATING, encode};
use crate::support::pki::trusting;
use crate::support::services::*;
use crate::support::{eventually, in_parallel, other_webhook};

const POOL: &str = "
scopes: [{name: pooled, match: {namespaceRegex: ^pooled$}, nodePortPool: 31000-31049}]";

#[test]
fn the_low_band_goes_late_and_reserved_ports_last() {
    let install = Install::with_range("20000-20059");
    let reserved = [20_030, 20_059, 20_000, 20_041, 20_017];
    reserved.iter().for_each(|port| install.reserve(&format!("r{port}"), *port));
    let drawn: Vec<i64> = (0..60).map(|index| install.draw(&format!("s{index}"))).collect();
    assert_eq!(BTreeSet::from_iter(drawn[55..].to_vec()), BTreeSet::from(reserved));
    assert!(drawn[..40].iter().all(|port| *port >= 20_016), "the low band goes last: {drawn:?}");
    install.create(&service("one-more", "NodePort", "80")).fails(500, "range is full");
    install.delete(&service("s0", "", ""));
    install.create(&service("r20030", "NodePort", "80")).warns("lost NodePort 20030");
}

#[test]
fn a_second_pass_after_another_webhook_keeps_the_first_ones_work() {
    let install = Install::start(&format!("{POOL}\nrules: {{node-port-reserved: deny}}").replace("31049", "31000"));
    let patch = json!([{"op": "add", "path": "/metadata/labels/late", "value": "yes"}]).to_string();
    let response = json!({"allowed": true, "patchType": "JSONPatch", "patch": encode(patch)});
    other_webhook::register(&install, MUTATING, "label", response);
    install.add_namespace("pooled", json!({}));
    install.reserve("pooled/away", 31_000);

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

    let ports = in_parallel(50, 50, |index| install.draw(&format!("pooled/s{index}")));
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
    let others = in_parallel(200, 4, |index| install.draw(&format!("s{index}")));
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

    install.reserve("pooled/away", 31_010);
    install.reserve("elsewhere", 30_010);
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
    let ports = in_parallel(40, 4, |index| install.draw(&format!("pooled/real{index}")));
    assert!(!ports.contains(&31_010));
    assert_eq!(holders(), before);
    assert_eq!([install.draw("pooled/away"), install.draw("elsewhere")], [31_010, 30_010]);
    eventually("abandoned claims expire", || !install.get(JOURNAL).ok().to_string().contains("claim.portkeeper.io"));
    assert_eq!(records().len(), 42);
    assert!(records().iter().all(|record| record["spec"]["state"] == "Held"));
}
