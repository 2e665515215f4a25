//! What must hold for any Service and any update. Seeded.

use portkeeper::policy::{Basis, RULES};
use serde_json::{Value, json};

use crate::support::api::{Reply, path_of};
use crate::support::cluster::Cluster;
use crate::support::generate::Generator;
use crate::support::install::Install;
use crate::support::pki::trusting;
use crate::support::replica::Replica;
use crate::support::services::*;

/// The rules that deny by default what stock Kubernetes admits.
const STRICTER: [&str; 2] = ["app-protocol-transport", "node-port-shared"];

#[track_caller]
fn assert_settled(install: &Install, stored: &Value) {
    assert_eq!(stored_hash(stored), recomputed_hash(stored), "{stored}");
    let again = install.put(stored).ok();
    assert_eq!(
        [&again["spec"], &again["metadata"]["annotations"]],
        [&stored["spec"], &stored["metadata"]["annotations"]]
    );
    // Stock keeps a former internalTrafficPolicy in an ExternalName's storage, hidden, until the next PUT.
    if stored["spec"]["type"] != "ExternalName" {
        assert_eq!(version(&again), version(stored), "a second pass wrote {stored}");
    }
}

#[test]
fn what_stock_admits_is_stored_settled_or_denied_by_a_stricter_rule() {
    let install = Install::start("retention: 0s");
    let (mut admitted, mut stricter) = (0, 0);
    for seed in 0..120 {
        // The webhook never sees kube-system, so the same writes there show stock behaviour.
        let mut sides = [("default", 30_000), ("kube-system", 30_010)].map(|(namespace, pins)| {
            let mut generator = Generator::new(seed, pins, true);
            let service = generator.service(&format!("{namespace}/s{seed}"));
            (generator, service)
        });
        for step in 0..5 {
            let write = |service: &Value| -> Reply {
                match (step, seed % 2) {
                    (_, 0) => install.server_side_apply(service),
                    (0, _) => install.create(service),
                    _ => install.put(service),
                }
            };
            let (service, ours, stock) = (&sides[0].1, write(&sides[0].1), write(&sides[1].1));
            if !ours.is_ok() {
                let rules = rule_ids(ours.message());
                let is_stricter = ours.code == 403 && rules.iter().all(|rule| STRICTER.contains(&&**rule));
                assert!(!stock.is_ok() || (is_stricter && !rules.is_empty()), "seed {seed}: {service}\n{ours:?}");
                stricter += usize::from(stock.is_ok());
                break;
            }
            admitted += 1;
            // Leftover node ports pass once, on stock too, and are refused when typed again.
            let again = write(service);
            assert!(again.is_ok() || !write(&sides[1].1).is_ok(), "seed {seed}: {again:?}");
            assert_eq!(version(&install.stored(service)), version(&ours.body), "seed {seed}: repeating {service}");
            assert_settled(&install, &ours.body);
            if !stock.is_ok() {
                break;
            }
            sides.iter_mut().for_each(|(generator, service)| *service = generator.edit(service.take()));
        }
        sides.iter().for_each(|(_, service)| drop(install.remove(&path_of(service))));
    }
    assert!(admitted > 300 && stricter > 0, "{admitted} admitted, {stricter} stricter");

    for seed in 0..30 {
        let generated = Generator::new(seed, 30_020, false)
            .service("x")
            .with(json!({"metadata": {"name": null, "generateName": "g-"}}));
        let stored = install.create(&generated).ok();
        assert_settled(&install, &stored);
        install.delete(&stored);
    }
}

/// One of the fields that go only with some types, or that may not change, with a sound or an unsound value.
fn odd_field(dice: &mut fastrand::Rng, pins: i64) -> Value {
    let fields = [
        json!({"clusterIP": "None"}),
        json!({"clusterIP": "None", "clusterIPs": ["None"]}),
        json!({"clusterIP": null, "clusterIPs": null}),
        json!({"clusterIP": ""}),
        json!({"type": "ClusterIP"}),
        json!({"type": "NodePort"}),
        json!({"type": "LoadBalancer"}),
        json!({"type": "ExternalName", "externalName": "a.test"}),
        json!({"externalName": "a.test"}),
        json!({"ports": null}),
        json!({"externalTrafficPolicy": "Local"}),
        json!({"externalTrafficPolicy": "Cluster"}),
        json!({"healthCheckNodePort": pins}),
        json!({"allocateLoadBalancerNodePorts": true}),
        json!({"allocateLoadBalancerNodePorts": false}),
        json!({"loadBalancerClass": "example.com/own"}),
        json!({"loadBalancerSourceRanges": ["192.0.2.0/24"]}),
        json!({"externalIPs": ["192.0.2.1"]}),
        json!({"externalIPs": ["127.0.0.1"]}),
        json!({"externalIPs": null}),
        json!({"ports": [{"port": 80, "nodePort": pins + 1}]}),
        json!({"ports": [{"port": 80, "targetPort": 0, "appProtocol": "A_b"}]}),
    ];
    json!({"spec": dice.choice(fields)})
}

#[test]
fn a_rule_that_says_the_api_server_refuses_it_too_is_right() {
    let (install, webhook) = (Cluster::start(), Replica::standalone(&[]));
    let client = trusting(&webhook.generated_ca()).build().unwrap();
    let is_stock = |id: &String| RULES.iter().any(|rule| rule.id == id && rule.basis == Basis::Stock);
    let (mut admitted, mut refused, mut wrong) = (0, 0, Vec::new());
    for seed in 0..250 {
        // Stock judges each write, and the webhook is shown it with the same old Service.
        let (mut generator, mut dice) = (Generator::new(seed, 30_000, true), fastrand::Rng::with_seed(seed));
        let (mut manifest, mut stored) = (generator.service("s"), None::<Value>);
        for _ in 0..8 {
            let base = stored.clone().filter(|_| dice.bool()).unwrap_or_else(|| manifest.clone());
            let written = (0..dice.usize(..3)).fold(base, |service, _| service.with(odd_field(&mut dice, 30_005)));
            let stock = if stored.is_some() { install.put(&written) } else { install.create(&written) };
            let request = review(&written, stored.as_ref());
            let answer =
                client.post(webhook.url("mutate")).json(&request).send().unwrap().json::<Value>().unwrap()["response"]
                    .take();
            let denials = rule_ids(answer["status"]["message"].as_str().unwrap_or_default());
            if stock.is_ok() && denials.iter().any(is_stock) {
                wrong.push(format!(
                    "seed {seed}: {}\n  new {}\n  old {}",
                    answer["status"]["message"],
                    written["spec"],
                    json!(stored)["spec"]
                ));
            }
            (admitted, refused) =
                (admitted + usize::from(stock.is_ok()), refused + usize::from(denials.iter().any(is_stock)));
            stored = stock.is_ok().then_some(stock.body).or(stored);
            manifest = generator.edit(manifest);
        }
        install.remove(&path_of(&manifest));
    }
    assert!(wrong.is_empty(), "{} wrong:\n{}", wrong.len(), wrong[..wrong.len().min(8)].join("\n"));
    assert!(admitted > 600 && refused > 300, "{admitted} admitted, {refused} refused");
}

#[test]
fn kubectl_apply_stores_the_manifest_and_then_has_nothing_to_do() {
    // Pins get a band of their own, so that no draw takes one that a later step types.
    let install = Install::on(Cluster::start_with(&["--service-node-port-range=30000-34095"]), "retention: 0s");
    let mut generators: Vec<_> =
        (0..32).map(|seed| Generator::new(1000 + seed, 30_000 + 4 * seed as i64, false)).collect();
    let mut services: Vec<Value> =
        generators.iter_mut().enumerate().map(|(index, generator)| generator.service(&format!("s{index}"))).collect();
    let mut compared = 0;
    for _ in 0..6 {
        let applied = install.kubectl("apply -f -", &stream(&services));
        let is_applied = |service: &&Value| {
            applied.stdout.contains(&format!("service/{} ", service["metadata"]["name"].as_str().unwrap()))
        };
        let accepted: Vec<&Value> = services.iter().filter(is_applied).collect();
        let stored: Vec<Value> = accepted.iter().map(|service| install.stored(service)).collect();
        let again = install.kubectl("apply -f -", &stream(accepted.iter().copied())).ok();
        install.kubectl("diff -f -", &stream(accepted.iter().copied())).ok();
        for (service, stored) in accepted.iter().zip(&stored) {
            assert_eq!(version(&install.stored(service)), version(stored), "{service}\n{}", again.stdout);
            assert_eq!(stored_hash(stored), recomputed_hash(stored), "{service}");
            assert_eq!(typed_part(stored, service), typed_part(service, service), "{service}\n{stored}");
            compared += 1;
        }
        services = generators.iter_mut().zip(services).map(|(generator, service)| generator.edit(service)).collect();
    }
    assert!(compared > 160, "only {compared} of 192 were applied");
}

/// Each port's key, with the fields that the manifest types for that key.
fn typed_part(service: &Value, manifest: &Value) -> Vec<String> {
    let key = |port: &Value| (port["port"].as_i64(), port["protocol"] == "UDP");
    let describe = |port: &Value| {
        let typed = items(&manifest["spec"]["ports"]).iter().find(|typed| key(typed) == key(port));
        let fields = typed.into_iter().flat_map(|typed| typed.as_object().unwrap().keys());
        format!("{:?} {:?}", key(port), fields.map(|field| &port[field]).collect::<Vec<_>>())
    };
    let mut ports: Vec<String> = items(&service["spec"]["ports"]).iter().map(describe).collect();
    ports.sort();
    ports
}
