//! A seeded run of creates, edits, deletes and restarts, against a simple model of who has what.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::eventually;
use crate::support::install::Install;
use crate::support::services::*;

/// Of three protocols, so that a Service's only port never passes its NodePort to another.
const PORTS: [&str; 3] = ["a:80", "b:81/UDP", "c:82/SCTP"];

#[test]
fn a_random_history_agrees_with_the_model() {
    let mut install = Install::with_range("20000-20039");
    let mut rng = fastrand::Rng::with_seed(7);
    // The node port of each Service's port, held or reserved, and the ports that each Service has now.
    let mut owned: BTreeMap<(usize, &str), i64> = BTreeMap::new();
    let mut live: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for step in 0..400 {
        let index = rng.usize(..8);
        let name = format!("s{index}");
        match rng.u8(..40) {
            0 => {
                install.kill_replicas();
                if live.remove(&index).is_some() {
                    install.delete(&service(&name, "", ""));
                }
                install.start_alternating();
            }
            1..12 if live.remove(&index).is_some() => install.delete(&service(&name, "", "")),
            choice => {
                let ports: Vec<&str> = PORTS.into_iter().filter(|_| rng.bool()).collect();
                let manifest = match ports.is_empty() || choice == 12 {
                    true => service(&name, "ClusterIP", "z:90"),
                    false => service(&name, "NodePort", &ports.join(" ")),
                };
                let stored =
                    if live.contains_key(&index) { install.put(&manifest) } else { install.create(&manifest) }.quiet();
                let numbers = node_ports(&stored);
                for (port, number) in ports.iter().zip(&numbers) {
                    let is_new = !owned.values().any(|known| known == number);
                    assert!(
                        owned.get(&(index, *port)).map_or(is_new, |known| known == number),
                        "step {step}: {name} {port} got {number}: {owned:?}"
                    );
                    owned.insert((index, port), *number);
                }
                live.insert(index, ports.into_iter().take(numbers.len()).collect());
            }
        }
    }
    let state =
        |index, port| if live.get(index).is_some_and(|ports| ports.contains(port)) { "Held" } else { "Reserved" };
    eventually("the records match the model", || {
        owned.iter().all(|((index, port), number)| {
            let record = install.record(*number);
            json!([record["holder"]["name"], record["state"]]) == json!([format!("s{index}"), state(index, port)])
        })
    });
    assert_eq!(install.kept_ports(), owned.into_values().collect());
}
