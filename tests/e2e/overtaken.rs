//! Updates that the API server starts over, because another write to the Service came first.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::api::{Api, path_of};
use crate::support::install::{Install, MUTATING, RECORDS};
use crate::support::other_webhook;
use crate::support::pki::trusting;
use crate::support::services::*;

const POLICY: &str = "
scopes:
  - {name: pooled, match: {namespaceRegex: ^pooled$}, nodePortPool: 31000-31001}
  - {name: kept, match: {namespaceRegex: ^kept$}, keep: {clusterIP: true}}";

/// Returns once both replicas, and so the API server's cache, have seen every earlier write.
fn catch_up(api: &Api) {
    (0..2).for_each(|_| drop(api.dry_run(&service("catch-up", "NodePort", "80")).ok()));
}

fn touch(api: &Api, service: &Value) {
    api.merge(&path_of(service), &json!({"metadata": {"annotations": {"at": fastrand::u64(..).to_string()}}})).ok();
}

/// Makes an update, and `overtake` between its first two reviews. Returns what was stored, and the ports of each try.
fn put_overtaken(install: &Install, manifest: Value, overtake: fn(&Api, &Value)) -> (Value, Vec<Vec<i64>>) {
    let (api, name) = (install.api_server.api.clone(), manifest["metadata"]["name"].as_str().unwrap().to_owned());
    let tries = Arc::new(Mutex::new(Vec::new()));
    let seen = tries.clone();
    other_webhook::register_with(install, MUTATING, &name, move |request| {
        let mut seen = seen.lock().unwrap();
        if seen.is_empty() {
            overtake(&api, &request["object"]);
            catch_up(&api);
        }
        seen.push(node_ports(&request["object"]));
        json!({"allowed": true})
    });
    catch_up(install);
    let stored = install.put(&manifest.labelled("other", &name)).ok();
    (stored, tries.lock().unwrap().clone())
}

#[test]
fn the_second_try_gets_what_the_first_was_given() {
    let install = Install::start(POLICY);
    ["pooled", "kept"].into_iter().for_each(|name| install.add_namespace(name, json!({})));
    let delete: fn(&Api, &Value) = |api, service| api.delete(service);
    let cases = [
        ("restored", &["a:80=30001 b:81=30002", "a:80"][..], "a:80 b:81", touch as fn(&Api, &Value), [30_001, 30_002]),
        ("deleted", &["a:80=30003 b:81=30004", "a:80"], "a:80 b:81", delete, [30_003, 30_004]),
        ("typed", &["a:80=30005"], "a:80 b:81=30006", touch, [30_005, 30_006]),
        ("pooled/last", &["a:80=31000"], "a:80 b:81", touch, [31_000, 31_001]),
    ];
    for (name, history, ports, overtake, expected) in cases {
        history.iter().for_each(|ports| drop(install.put(&service(name, "NodePort", ports)).ok()));
        let (stored, tries) = put_overtaken(&install, service(name, "NodePort", ports), overtake);
        assert_eq!((node_ports(&stored), tries), (expected.to_vec(), vec![expected.to_vec(); 2]), "{name}");
    }

    let plain = service("kept/address", "ClusterIP", "80");
    let address = install.create(&plain).ok()["spec"]["clusterIP"].take();
    install.put(&plain.clone().with(json!({"spec": {"type": "ExternalName", "externalName": "example.com"}}))).ok();
    let (stored, tries) = put_overtaken(&install, plain, touch);
    assert_eq!((&stored["spec"]["clusterIP"], tries.len()), (&address, 2));

    // A failed review would raise an alert.
    let count = |decision| install.total(&format!(r#"reviews_total{{hook="validate",decision="{decision}"}}"#));
    assert_eq!(["overtaken", "failed"].map(count), [5.0, 0.0]);
}

#[test]
fn a_port_that_was_picked_for_the_first_try_is_never_remembered() {
    let install = Install::start("");
    install.create(&service("web", "NodePort", "a:80")).ok();
    let (stored, tries) = put_overtaken(&install, service("web", "NodePort", "a:80 b:81"), touch);
    let stored = node_ports(&stored);
    assert!(tries.len() == 2 && tries[0] != stored && tries[1] == stored, "{tries:?}");
    stored.iter().for_each(|port| install.wait_for_state(*port, "Held"));
    assert_eq!(install.kept_ports(), BTreeSet::from_iter(stored));
    assert_eq!(items(&install.get(RECORDS).ok()["items"]).len(), 2);
}

/// The validator's replica may lag. The mutator's has just seen its own beat.
#[test]
fn the_mutator_turns_away_only_the_tries_that_would_strand_a_port() {
    let install = Install::start("scopes: [{match: {objectSelector: {matchLabels: {mode: observe}}}, mode: observe}]");
    let web = |ports| service("web", "NodePort", ports);
    install.create(&web("a:80 b:81")).ok();
    let old = install.put(&web("a:80")).ok();
    touch(&install, &old);
    let client = trusting(&install.authority().certificate).build().unwrap();
    let refusal = |object: Value, old: &Value, dry_run: bool| {
        let review = review(&object, Some(old)).with(json!({"request": {"dryRun": dry_run}}));
        let answer: Value =
            client.post(install.replicas[0].url("mutate")).json(&review).send().unwrap().json().unwrap();
        answer["response"]["status"]["code"].as_i64()
    };
    assert_eq!(refusal(web("a:80 b:81"), &old, false), Some(503));
    assert_eq!(refusal(web("a:80 b:81"), &install.stored(&old), false), None, "it is not overtaken");
    assert_eq!(refusal(web("a:80 b:81"), &old, true), None, "a dry run allocates nothing");
    assert_eq!(refusal(web("a:80 c:82"), &old, false), None, "any other port will do");
    assert_eq!(refusal(web("a:80"), &old, false), None, "it takes no port");
    assert_eq!(refusal(web("a:80 d:83=30007"), &old, false), Some(503));
    assert_eq!(refusal(web("a:80 d:83=30008").labelled("mode", "observe"), &old, false), None);
}
