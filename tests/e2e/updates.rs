//! The update sequences in `tests/cases`, with every client.

use serde_json::{Value, json};

use crate::support::install::Install;
use crate::support::read;
use crate::support::services::*;

/// The ports after the last step. `A` and `B` are the node ports of step 1, and `?` is a new one.
const SEQUENCES: &[(&str, &str)] = &[
    ("update/add-twin-same-pin", "dns-tcp:53=A dns-udp:53/UDP=A"),
    ("update/add-udp-twin", "dns-tcp:53=A dns-udp:53/UDP=A"),
    ("update/drop-pin", "web:80=A"),
    ("update/explicit-zero", "web:80>81=A"),
    ("update/healthcheck-kept", "web:80>81=A"),
    ("update/lb-stop-allocating", "web:80"),
    ("update/name-the-only-port", "web:80=A query:9030=?+mysql"),
    ("update/remove-udp-twin", "dns-tcp:53=A"),
    ("update/rename", "http:80=A"),
    ("update/rename-and-renumber", "http:81>8080=A"),
    ("update/renumber", "web:81=A"),
    ("update/reorder", "b:81=B a:80=A"),
    ("update/retarget-udp-twin", "dns-tcp:53=A dns-udp:53/UDP>1053=A"),
    ("update/same-add-annotation", "web:80=A"),
    ("update/swap-names", "b:80=B a:81=A"),
    ("update/to-clusterip", "web:80"),
    ("update/to-loadbalancer", "web:80=A"),
    ("lifecycle/put-unnamed", "80>81=A"),
    ("lifecycle/twin-add", "dns-tcp:53=A dns-udp:53/UDP=A"),
    ("lifecycle/twin-removal", "dns-tcp:53=A metrics:9153=C"),
];

const CLIENTS: [&str; 5] = ["put", "apply", "server-side", "helm", "helm-client-side"];

fn step(case: &str, number: usize, namespace: &str) -> Value {
    documents(&read(&format!("tests/cases/{case}.{number}.yaml")))
        .remove(0)
        .with(json!({"metadata": {"namespace": namespace}}))
}

fn write(install: &Install, client: &str, services: &[Value]) -> Result<(), String> {
    let run = match client {
        "put" => {
            let replies = services.iter().map(|service| match install.put(service) {
                reply if reply.code == 404 => install.create(service),
                reply => reply,
            });
            return replies
                .into_iter()
                .find(|reply| !reply.is_ok())
                .map_or(Ok(()), |reply| Err(reply.message().to_owned()));
        }
        "apply" => install.kubectl("apply -f -", &stream(services)),
        "server-side" => install.kubectl("apply --server-side -f -", &stream(services)),
        "helm" => install.helm_release(client, &stream(services), ""),
        _ => install.helm_release(client, &stream(services), "--server-side=false"),
    };
    if run.code == Some(0) { Ok(()) } else { Err(run.stderr) }
}

fn in_letters(stored: &Value, first: &Value) -> String {
    let mut text = layout(stored);
    for (port, letter) in node_ports(first).into_iter().zip(["A", "B", "C"]) {
        text = text.replace(&format!("={port}"), &format!("={letter}"));
    }
    regex::Regex::new(r"=\d+").unwrap().replace_all(&text, "=?").into_owned()
}

#[test]
fn every_sequence_keeps_its_ports_with_every_client() {
    let install = Install::start("");
    for client in CLIENTS {
        install.add_namespace(client, json!({}));
        // Helm's client-side patch damages twins, and leaves no last-applied annotation to repair from.
        let sequences: Vec<_> =
            SEQUENCES.iter().filter(|(case, _)| client != "helm-client-side" || !case.contains("twin")).collect();
        let steps = |number| sequences.iter().map(|(case, _)| step(case, number, client)).collect::<Vec<_>>();
        let [first, second, again] = [1, 2, 2].map(|number| {
            write(&install, client, &steps(number)).unwrap();
            steps(number).iter().map(|service| install.stored(service)).collect::<Vec<_>>()
        });
        for (index, (case, expected)) in sequences.iter().enumerate() {
            // A client that merges sends the stored nodePort along with its port number.
            let expected = match *case {
                "update/swap-names" if client != "put" => "b:80=A a:81=B",
                "update/lb-stop-allocating" if client != "put" => "web:80=A",
                _ => expected,
            };
            let (first, second) = (&first[index], &second[index]);
            assert_eq!(in_letters(second, first), expected, "{case} with {client}");
            assert_eq!(
                second["spec"]["healthCheckNodePort"], first["spec"]["healthCheckNodePort"],
                "{case} with {client}"
            );
            assert_eq!(stored_hash(second), recomputed_hash(second), "{case} with {client}");
            assert_eq!(version(&again[index]), version(second), "{case} with {client} wrote again");
        }
        install.remove(&format!("/api/v1/namespaces/{client}/services")).ok();
    }
}

#[test]
fn update_only_layout_is_denied_with_every_client() {
    let install = Install::start("");
    for client in CLIENTS {
        let [first, second] = [1, 2].map(|number| [step("lifecycle/update-only", number, "default")]);
        write(&install, client, &first).unwrap();
        crate::support::assert_contains(&write(&install, client, &second).unwrap_err(), "[node-port-shared]");
        assert_eq!(layout(&install.stored(&first[0])), "a:80=30044");
        install.delete(&first[0]);
    }
}

#[test]
fn twin_repair_goes_only_as_far_as_the_manifest() {
    let install = Install::start("");
    let dns = |ports| service("dns", "ClusterIP", ports);
    let stored = || layout(&install.stored(&dns("")));
    let apply = |verb: &str, ports| install.kubectl(&format!("{verb} -f -"), &dns(ports).to_string()).ok();
    apply("apply", "tcp:53/TCP");

    apply("apply set-last-applied", "tcp:53/TCP udp:53/UDP");
    assert_eq!(stored(), "tcp:53");
    apply("apply", "tcp:53/TCP udp:53/UDP>1053").says("repaired the TCP/UDP twins on port 53");
    assert_eq!(stored(), "tcp:53 udp:53/UDP>1053");

    // What others added, to a twin and beside it, survives.
    let others = r#"[{"op":"add","path":"/spec/ports/1/appProtocol","value":"dns"},{"op":"add","path":"/spec/ports/-","value":{"name":"sctp","port":53,"protocol":"SCTP"}}]"#;
    install.kubectl(&format!("patch service dns --type=json -p {others}"), "").ok();
    apply("apply", "tcp:53/TCP>2053 udp:53/UDP");
    assert_eq!(stored(), "tcp:53>2053 udp:53/UDP+dns sctp:53/SCTP");

    install.kubectl("annotate service dns --overwrite kubectl.kubernetes.io/last-applied-configuration={", "").ok();
    assert_eq!(stored(), "tcp:53>2053 udp:53/UDP+dns sctp:53/SCTP");

    // Helm's client-side mode is as on stock Kubernetes: the twin never appears.
    for ports in ["tcp:53/TCP", "tcp:53/TCP udp:53/UDP"] {
        install.helm_release("old", &service("helm", "ClusterIP", ports).to_string(), "--server-side=false").ok();
    }
    assert_eq!(layout(&install.stored(&service("helm", "", ""))), "tcp:53");
}

#[test]
fn a_filled_app_protocol_is_withdrawn_but_a_typed_one_stays() {
    let install = Install::start("");
    for client in ["put", "apply", "server-side"] {
        for (steps, expected) in [
            (["mysql:4000", "sql:4000"], "sql:4000"),
            (["db:80>3306", "db:80>8080"], "db:80>8080"),
            (["mysql:4000", "sql:4000+mysql"], "sql:4000+mysql"),
            (["mysql:4000+mysql", "sql:4000+mysql"], "sql:4000+mysql"),
        ] {
            let [first, second] = steps.map(|ports| [service("db", "ClusterIP", ports)]);
            write(&install, client, &first).unwrap();
            assert_eq!(install.stored(&first[0])["spec"]["ports"][0]["appProtocol"], "mysql");
            write(&install, client, &second).unwrap();
            assert_eq!(layout(&install.stored(&first[0])), expected, "{steps:?} with {client}");
            install.delete(&first[0]);
        }
    }
    let mut edited = install.create(&service("db", "ClusterIP", "db:3306")).ok();
    edited["spec"]["ports"][0] = edited["spec"]["ports"][0].take().with(json!({"port": 80, "targetPort": 80}));
    assert_eq!(layout(&install.put(&edited).ok()), "db:80");
}
