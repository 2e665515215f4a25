//! CPU per review, beside OPA and beside TLS alone.

use reqwest::blocking::Client;
use serde_json::Value;

use crate::peers::Peer;
use crate::support::install::decode;
use crate::support::pki::{Pair, trusting};
use crate::support::process::released_portkeeper;
use crate::support::replica::Replica;
use crate::support::services::{items, layout, recomputed_hash, stored_hash};
use crate::{inputs, load, targets};

/// The Service as patched, or `None` if it is denied.
fn outcome(client: &Client, url: &str, body: &str) -> Option<Value> {
    let response = client.post(url).body(body.to_owned()).send().unwrap().json::<Value>().unwrap()["response"].take();
    let mut service = serde_json::from_str::<Value>(body).unwrap()["request"]["object"].take();
    if response["patch"].is_string() {
        json_patch::patch(
            &mut service,
            &serde_json::from_str::<json_patch::Patch>(&decode(&response["patch"])).unwrap(),
        )
        .unwrap();
    }
    response["allowed"].as_bool().unwrap().then_some(service)
}

fn check_answers(name: &str, ours: Option<Value>, validated: Option<Value>, opa: Option<Value>) {
    assert_eq!([ours.is_none(), validated.is_none(), opa.is_none()], [name == "denial"; 3], "{name}");
    let Some((mut ours, opa)) = ours.zip(opa) else { return };
    assert_eq!(stored_hash(&ours), recomputed_hash(&ours), "{name}");
    if name == "twin repair" {
        let twin = ours["spec"]["ports"].as_array_mut().unwrap().remove(1);
        assert_eq!(
            [&twin["protocol"], &twin["nodePort"]],
            [&Value::from("UDP"), &ours["spec"]["ports"][0]["nodePort"]]
        );
    }
    let node_ports = |service: &Value| {
        items(&service["spec"]["ports"]).iter().map(|port| port["nodePort"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(node_ports(&ours), node_ports(&opa), "{name}");
    assert_eq!(layout(&ours).contains("+mysql"), layout(&opa).contains("+mysql"), "{name}");
}

pub fn run() {
    let authority = Pair::authority();
    let (opa, constant, ours) = (Peer::opa(&authority, true), Peer::constant(&authority), Replica::standalone(&[]));
    let released = Replica::spawn(released_portkeeper().arg("serve")).ready();
    let [resident, private] = ["VmRSS", "RssAnon"].map(|field| ours.process.memory(field));
    println!("Idle, standalone: {resident:.1} MiB resident, of which {private:.1} MiB is not code\n");
    let client = trusting(&(authority.certificate + &ours.generated_ca())).build().unwrap();
    let [mutate, validate, opa_url, constant_url] =
        [ours.url("mutate"), ours.url("validate"), opa.url(), constant.url()];
    println!(
        "| Ports | Review | OPA µs | /mutate µs | /validate µs | TLS alone µs | OPA ÷ /mutate | /mutate ÷ 0.1.0 | p99 µs, OPA / ours |\n|---|---|---|---|---|---|---|---|---|"
    );
    let (mut updates, mut worst, mut against_released) = (Vec::new(), f64::MAX, Vec::new());
    for ports in [4, 100, 1000] {
        for (name, body) in inputs::variations(ports) {
            let answer = |url| outcome(&client, url, &body);
            check_answers(name, answer(&mutate), answer(&validate), answer(&opa_url));
            let [theirs, mutated, before, validated, floor] = load::compare(
                [
                    (&opa.process, &opa_url),
                    (&ours.process, &mutate),
                    (&released.process, &released.url("mutate")),
                    (&ours.process, &validate),
                    (&constant.process, &constant_url),
                ],
                &body,
            );
            println!(
                "| {ports} | {name} | {:.0} | {:.1} | {:.1} | {:.1} | {:.1} | {:.2} | {:.0} / {:.0} |",
                theirs.cpu(),
                mutated.cpu(),
                validated.cpu(),
                floor.cpu(),
                theirs.times(&mutated),
                mutated.times(&before),
                theirs.p99(),
                mutated.p99(),
            );
            if name == "update" {
                updates.push(theirs.times(&mutated));
                against_released.push(mutated.times(&before));
            }
            worst = if ports == 4 { worst.min(theirs.times(&mutated)) } else { worst };
        }
    }
    targets::record("OPA ÷ `/mutate` CPU, captured update, 4 / 100 / 1,000 ports", &updates, "15 / 28 / 35 or more");
    targets::record("The same for the worst kind of review, at 4 ports", &[worst], "12 or more");
    targets::record("`/mutate` CPU ÷ 0.1.0's, captured update, 4 / 100 / 1,000 ports", &against_released, "0.65");
}
