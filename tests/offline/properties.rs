//! For any Service and update, the patch applies and a second pass has nothing to add. Seeded.

use serde_json::{Value, json};

use crate::support::generate::Generator;
use crate::support::services::*;
use crate::{admit, parse_policy};

#[test]
fn a_second_pass_changes_nothing() {
    let policy = parse_policy("");
    let profiles = ["", "", "", "starrocks-fe", "qdr", "nifi-external", "hazelcast"];
    for seed in 0..1500 {
        let mut generator = Generator::new(seed, 30_000, true);
        let mut manifest =
            generator.service("s").annotated("portkeeper.io/profile", profiles[seed as usize % profiles.len()]);
        let mut old: Option<Value> = None;
        for step in 0..4 {
            let first = admit(&policy, &manifest, old.as_ref());
            if first.verdict().contains("deny") {
                break;
            }
            let second = admit(&policy, &first.service, old.as_ref());
            assert_eq!(second.patch, json!([]), "seed {seed}: {manifest}\nafter {old:?}");
            let mut stored = first.service;
            // The API server's part: a headless Service stays so, and node ports are allocated.
            if stored["spec"]["type"] != "ExternalName" && old.is_some_and(|old| old["spec"]["clusterIP"] == "None") {
                stored["spec"]["clusterIP"] = json!("None");
            }
            if stored["spec"]["type"] == "NodePort" {
                let ports = stored["spec"]["ports"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .filter(|port| port["nodePort"].is_null());
                ports.zip(31_000 + 100 * step..).for_each(|(port, number)| port["nodePort"] = json!(number));
            }
            assert_eq!(admit(&policy, &stored, Some(&stored)).patch, json!([]), "seed {seed}: {stored}");
            // Clients edit either their own manifest or the stored Service.
            manifest = generator.edit(if seed % 2 == 0 { manifest } else { stored.clone() });
            if seed % 5 == 0 && manifest["metadata"]["annotations"]["portkeeper.io/profile"] != "" {
                manifest = manifest.annotated(
                    "portkeeper.io/listeners",
                    ["query=81,dns=53/UDP", "web=8080", "db=3306,http=80"][step % 3],
                );
            }
            old = Some(stored);
        }
    }
}
