//! What each way of doing the job adds to a write through the real API server.

use std::time::Duration;

use serde_json::{Value, json};

use crate::peers::{PATCHING, Peer};
use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::install::{Install, JOURNAL, MUTATING, VALIDATING, encode};
use crate::support::pki::Pair;
use crate::support::services::*;
use crate::{median, seconds, targets};

const PORTS: &str = "http:8030 rpc:9020 query:9030 edit-log:9010";
/// The value of the label `v` chooses who reviews a Service.
const VARIANTS: [&str; 6] = ["none", "portkeeper", "opa", "constant", "patching", "native"];

/// Registers a peer with copies of portkeeper's own two configurations.
fn register(install: &Install, name: &str, addresses: [(u16, &str); 2], authority: &Pair) {
    let alias = json!({"spec": {"externalName": "127.0.0.1"}});
    install.create(&service(&format!("portkeeper-system/{name}"), "ExternalName", "").with(alias)).ok();
    for (kind, (port, path)) in [MUTATING, VALIDATING].into_iter().zip(addresses) {
        let own = || install.get(&format!("{kind}/portkeeper")).ok()["webhooks"][0].take();
        eventually("portkeeper has written its rules", || own()["rules"].is_array());
        let webhook = own().with(json!({
            "objectSelector": {"matchLabels": {"v": name}},
            "clientConfig": {"caBundle": encode(&authority.certificate), "service": {"name": name, "port": port, "path": path}},
        }));
        install.post(kind, &json!({"metadata": {"name": name}, "webhooks": [webhook]})).ok();
    }
}

pub fn run() {
    let cluster = Cluster::start_with(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    let mut install = Install::stopped(cluster, &policy_with_custom_rules());
    install.replicas = install.spawn(1);
    install.send_labelled_to(&install.replicas[0]);
    let authority = Pair::authority();
    let (opa, validating_opa, constant) =
        (Peer::opa(&authority, true), Peer::opa(&authority, false), Peer::constant(&authority));
    register(&install, "opa", [(opa.port, "/"), (validating_opa.port, "/")], &authority);
    register(&install, "constant", [(constant.port, "/"); 2], &authority);
    register(&install, "patching", [(constant.port, PATCHING), (constant.port, "/")], &authority);
    install.kubectl("apply -f benches/data/native-policies.yaml", "").ok();
    let manifest = |variant: &str| service(variant, "NodePort", PORTS).labelled("v", variant);
    for variant in VARIANTS {
        let is_mutated = !["none", "constant", "patching"].contains(&variant);
        eventually(&format!("{variant} is in place"), || {
            layout(&install.dry_run(&manifest(variant)).body).contains("+mysql") == is_mutated
        });
        install.create(&manifest(variant)).ok();
    }

    println!(
        "| Dry-run update of 4 ports, ms | No webhook | portkeeper adds | OPA adds | Constant reply adds | Constant patch adds | Native policies add | portkeeper ÷ constant reply | ÷ constant patch |\n|---|---|---|---|---|---|---|---|---|"
    );
    let update = |service: &Value| {
        drop(install.call("PUT", &format!("{}?dryRun=All", path_of(service)), "application/json", Some(service)).ok())
    };
    let compare = |title: &str, body: &dyn Fn(&str) -> Value| {
        let bodies = VARIANTS.map(body);
        let [none, rest @ ..]: [f64; VARIANTS.len()] = medians(1500, |index, _| seconds(1, || update(&bodies[index])));
        let [ours, opa, constant, patching, native] = rest.map(|time| time - none);
        println!(
            "| {title} | {none:.2} | {ours:.2} | {opa:.2} | {constant:.2} | {patching:.2} | {native:.2} | {:.2} | {:.2} |",
            ours / constant,
            ours / patching
        );
        (ours / constant, ours / patching)
    };
    let ratios = [
        compare("The manifest again, without node ports", &manifest),
        compare("The stored Service, relabelled", &|variant| install.stored(&manifest(variant)).labelled("a", "b")),
        compare("The stored Service, unchanged", &|variant| install.stored(&manifest(variant))),
    ];
    targets::record(
        "Added by an update ÷ a constant reply: without ports / relabelled / unchanged",
        &ratios.map(|(reply, _)| reply),
        "1.2",
    );
    targets::record("The first two, which need a patch, ÷ a constant patch", &[ratios[0].1, ratios[1].1], "1.2");

    let [none, ours, constant, write] = medians(200, |index, round| {
        let variant = ["none", "portkeeper", "constant", ""][index];
        // Records are written after the answer, and shouldn't be timed with the next one.
        std::thread::sleep(Duration::from_millis(if index == 2 { 200 } else { 10 }));
        seconds(1, || match variant {
            "" => drop(
                install
                    .merge(
                        &format!("{JOURNAL}/status"),
                        &json!({"metadata": {"annotations": {"a": round.to_string()}}}),
                    )
                    .ok(),
            ),
            _ => drop(
                install.create(&service(&format!("{variant}-{round}"), "NodePort", "80").labelled("v", variant)).ok(),
            ),
        })
    });
    let (ours, constant) = (ours - none, constant - none);
    println!(
        "\nA NodePort create takes {none:.2} ms. portkeeper adds {ours:.2}, a constant reply {constant:.2}, and one API write takes {write:.2}."
    );
    targets::record(
        "Added by a NodePort create ÷ a constant reply plus one API write",
        &[ours / (constant + write)],
        "1.2",
    );

    install.kubectl("apply -f -", &native_custom_rules()).ok();
    let ruled = |variant: &str| install.stored(&manifest(variant)).labelled("rules", variant);
    for variant in ["portkeeper", "none"] {
        let telnet = service("telnet", "ClusterIP", "23").labelled("v", variant).labelled("rules", variant);
        eventually("the rules are in place", || !install.dry_run(&telnet).is_ok());
    }
    let bodies = ["portkeeper", "none"]
        .map(|variant| [install.stored(&manifest(variant)).labelled("rules", "no"), ruled(variant)]);
    let [ours, ours_ruled, none, native] =
        medians(1500, |index, _| seconds(1, || update(&bodies[index / 2][index % 2])));
    let (ours, native) = (ours_ruled - ours, native - none);
    println!(
        "Ten custom rules add {ours:.2} ms to that update, and the same as a ValidatingAdmissionPolicy {native:.2} ms."
    );
    targets::record("Added by ten custom rules ÷ the same as a ValidatingAdmissionPolicy", &[ours / native], "1");
}

/// Times each of `N` jobs in turn, round after round, and gives their medians in ms.
fn medians<const N: usize>(rounds: usize, time: impl Fn(usize, usize) -> f64) -> [f64; N] {
    let rounds: Vec<[f64; N]> =
        (0..rounds).map(|round| std::array::from_fn(|index| 1e3 * time(index, round))).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect()))
}

const CUSTOM_RULES: [&str; 10] = [
    "object.spec.ports.all(p, p.port != 23)",
    "object.spec.ports.all(p, has(p.name))",
    "size(object.spec.ports) <= 20",
    "!has(object.spec.externalIPs)",
    "object.spec.type != 'LoadBalancer' || has(object.spec.loadBalancerSourceRanges)",
    "object.metadata.name.matches('^[a-z][a-z0-9-]*$')",
    "has(object.metadata.labels) && 'v' in object.metadata.labels",
    "has(object.spec.selector) && size(object.spec.selector) > 0",
    "object.spec.ports.all(p, p.protocol in ['TCP', 'UDP'])",
    "oldObject == null || oldObject.spec.type == object.spec.type",
];

/// They are on only for Services with the label `rules: portkeeper`.
fn policy_with_custom_rules() -> String {
    let ids = || (0..).map(|index| format!("rule-{index}"));
    let rules = CUSTOM_RULES
        .iter()
        .zip(ids())
        .map(|(expression, id)| json!({"id": id, "level": "off", "expression": expression}));
    let levels: Value = ids().take(CUSTOM_RULES.len()).map(|id| (id, "deny")).collect();
    let scope = json!({"match": {"objectSelector": {"matchLabels": {"rules": "portkeeper"}}}, "rules": levels});
    json!({"customRules": rules.collect::<Vec<_>>(), "scopes": [scope]}).to_string()
}

fn native_custom_rules() -> String {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "ten"}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"]});
    let constraints = json!({"resourceRules": [rule], "objectSelector": {"matchLabels": {"rules": "none"}}});
    let validations = CUSTOM_RULES.map(|expression| json!({"expression": expression}));
    stream(&[
        object("ValidatingAdmissionPolicy", json!({"matchConstraints": constraints, "validations": validations})),
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": "ten", "validationActions": ["Deny"]})),
    ])
}
