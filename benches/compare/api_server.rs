//! What each way of doing the job adds to a write through the real API server.

use serde_json::{Value, json};

use crate::peers::Peer;
use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::install::{Install, MUTATING, VALIDATING, encode};
use crate::support::pki::Pair;
use crate::support::services::*;
use crate::{median, seconds};

const PORTS: &str = "http:8030 rpc:9020 query:9030 edit-log:9010";
/// The value of the label `v` chooses who reviews a Service.
const VARIANTS: [&str; 5] = ["none", "portkeeper", "opa", "constant", "native"];

/// Registers a peer with copies of portkeeper's own two configurations.
fn register(install: &Install, name: &str, ports: [u16; 2], authority: &Pair) {
    let alias = json!({"spec": {"externalName": "127.0.0.1"}});
    install.create(&service(&format!("portkeeper-system/{name}"), "ExternalName", "").with(alias)).ok();
    for (kind, port) in [MUTATING, VALIDATING].into_iter().zip(ports) {
        let webhook = install.get(&format!("{kind}/portkeeper")).ok()["webhooks"][0].take().with(json!({
            "objectSelector": {"matchLabels": {"v": name}},
            "clientConfig": {"caBundle": encode(&authority.certificate), "service": {"name": name, "port": port, "path": null}},
        }));
        install.post(kind, &json!({"metadata": {"name": name}, "webhooks": [webhook]})).ok();
    }
}

pub fn run() {
    let cluster = Cluster::start_with(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    let mut install = Install::stopped(cluster, "nodePortRange: 30000-32767");
    install.replicas = install.spawn(1);
    let authority = Pair::authority();
    let (opa, validating_opa, constant) =
        (Peer::opa(&authority, true), Peer::opa(&authority, false), Peer::constant(&authority));
    register(&install, "opa", [opa.port, validating_opa.port], &authority);
    register(&install, "constant", [constant.port; 2], &authority);
    install.kubectl("apply -f benches/data/native-policies.yaml", "").ok();
    install.send_labelled_to(&install.replicas[0]);
    let manifest = |variant: &str| service(variant, "NodePort", PORTS).labelled("v", variant);
    for variant in VARIANTS {
        let is_mutated = !["none", "constant"].contains(&variant);
        eventually(&format!("{variant} is in place"), || {
            layout(&install.dry_run(&manifest(variant)).body).contains("+mysql") == is_mutated
        });
        install.create(&manifest(variant)).ok();
    }

    println!(
        "| Dry-run update of 4 ports, ms | No webhook | portkeeper adds | OPA adds | Constant reply adds | Native policies add | portkeeper ÷ OPA |\n|---|---|---|---|---|---|---|"
    );
    let compare = |title: &str, body: &dyn Fn(&str) -> Value| {
        let bodies = VARIANTS.map(body);
        let write = |service: &Value| {
            install.call("PUT", &format!("{}?dryRun=All", path_of(service)), "application/json", Some(service)).ok()
        };
        let rounds: Vec<[f64; 5]> =
            (0..1500).map(|_| bodies.each_ref().map(|body| 1e3 * seconds(1, || drop(write(body))))).collect();
        let [none, ours, opa, constant, native] =
            std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()));
        let (ours, opa, constant, native) = (ours - none, opa - none, constant - none, native - none);
        println!("| {title} | {none:.2} | {ours:.2} | {opa:.2} | {constant:.2} | {native:.2} | {:.2} |", ours / opa);
    };
    compare("The manifest again, without node ports", &manifest);
    compare("The stored Service, relabelled", &|variant| install.stored(&manifest(variant)).labelled("a", "b"));
    compare("The stored Service, unchanged", &|variant| install.stored(&manifest(variant)));
}
