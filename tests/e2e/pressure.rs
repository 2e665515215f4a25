//! A replica stays small, and real writes pass, whatever else is stored or sent.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::Install;
use crate::support::link::Link;
use crate::support::process::portkeeper;
use crate::support::replica::Replica;
use crate::support::services::*;
use crate::support::stall::{http1, http2, is_closed, stall};
use crate::support::{eventually, in_parallel};

/// Text that doesn't compress.
fn large(seed: usize) -> String {
    let mut bytes = vec![0; 125_000];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    hex::encode(bytes)
}

#[track_caller]
fn assert_small(replica: &Replica, after: &str) {
    let peak = replica.process.memory("VmHWM");
    println!("{peak:.0} MiB after {after}");
    assert!(peak < 128.0, "{peak} MiB after {after}");
}

#[test]
fn large_objects_cost_no_memory_and_a_new_policy_lists_nothing() {
    let mut install = Install::stopped(Cluster::start(), "");
    let exposed = |name: &str, port: usize| {
        service(name, "ClusterIP", &port.to_string()).with(json!({"spec": {"externalIPs": ["192.0.2.1"]}}))
    };
    in_parallel(1000, 4, |index| {
        install.create(&exposed(&format!("s{index}"), index + 1).annotated("example.com/a", &large(index))).ok();
        if index < 450 {
            let metadata = json!({"name": format!("n{index}"), "annotations": {"example.com/a": large(index)}});
            install.post("/api/v1/namespaces", &json!({"metadata": metadata})).ok();
        }
    });
    install.create(&exposed("small", 2000)).ok();
    let link = Link::start(&install, &[&install.url]);
    install.replicas = install.spawn_with(1, portkeeper, &link.url);
    install.route();
    install.wait_until_called();
    let findings = |level: &str| install.total(&format!("audit_findings{{rule=\"external-ips\",level=\"{level}\"}}"));
    assert_eq!(findings("warn"), 1001.0);
    assert_small(&install.replicas[0], "starting");

    link.take_calls();
    install.reload_policy("rules: {external-ips: deny}");
    install.draw("meanwhile");
    eventually("half are judged again", || findings("deny") > 500.0);
    eventually("all are judged again", || findings("deny") == 1001.0);
    let calls = link.take_calls();
    let asked = |path: &str| calls.contains(&format!("GET /api/v1/{path}"));
    assert_eq!(["services", "namespaces", "namespaces/default/services/small"].map(asked), [false; 3]);
    assert_small(&install.replicas[0], "a change of policy");
}

#[test]
fn a_new_policy_reaches_retention_and_the_annotations_of_a_large_namespace() {
    let install = Install::start("");
    let metadata = json!({"name": "team", "annotations": {"example.com/a": large(0), "example.com/owner": "nobody"}});
    install.post("/api/v1/namespaces", &json!({"metadata": metadata})).ok();
    let port = install.draw("team/web");
    install.reload_policy(
        r#"{retention: 1h, customRules: [{id: owned, level: warn,
            expression: "namespaceObject.metadata.?annotations[?'example.com/owner'].orValue('') != 'nobody'"}]}"#,
    );
    install.put(&service("team/web", "NodePort", "80")).warns("[owned]");
    eventually("the audit has it", || install.total(r#"audit_findings{rule="owned",level="warn"}"#) == 2.0);
    eventually("the record has it", || install.record(port)["holder"]["retentionSeconds"] == 3600);
}

#[test]
fn clients_that_stall_are_dropped_and_real_writes_pass() {
    rlimit::increase_nofile_limit(16_384).unwrap();
    let mut install = Install::stopped(Cluster::start(), "");
    let typos: String = (1..100).map(|port| format!("p:{port}/UDP+mysql ")).collect();
    let [ordinary, long_answer] =
        ["80", &*typos].map(|ports| review(&service("s", "ClusterIP", ports), None).to_string());
    for (flood, count, bytes) in [
        ("bodies that stall at 128 KiB", 256, http1(8 << 20, &[b' '; 128 << 10])),
        ("bodies that stall later", 1300, http1(8 << 20, &[b' '; 200 << 10])),
        ("bodies that lack a byte", 1300, http1(240_000, &[b' '; 239_999])),
        ("open HTTP/2 streams", 600, http2(100, &[b' '; 600], false)),
        ("answers that nobody takes", 200, http2(8, long_answer.as_bytes(), true)),
        ("idle connections", 1500, http1(ordinary.len(), ordinary.as_bytes())),
    ] {
        install.replicas = install.spawn(1);
        install.route();
        install.wait_until_called();
        let (replica, ca) = (&install.replicas[0], install.authority().certificate);
        let write = |service: &Value| {
            // These take CPU as well as room, so on a busy machine a write may be told to try again.
            let is_laborious = flood.starts_with("answers");
            let reply = if is_laborious { install.create_as_client_go(service) } else { install.create(service) };
            assert_ne!(stored_hash(&reply.ok()), "", "{flood}");
            install.delete(service);
        };
        let write_both = || {
            write(&service("small", "NodePort", "80"));
            write(&service("large", "NodePort", "80").annotated("example.com/a", &large(0)));
        };
        let mut stalled = std::thread::scope(|scope| {
            let flooding = scope.spawn(|| stall(count, replica.address, &ca, &bytes));
            while !flooding.is_finished() {
                write_both();
            }
            flooding.join().unwrap()
        });
        (0..5).for_each(|_| write_both());
        assert_small(replica, flood);
        eventually(&format!("some of the {flood} are dropped"), || stalled.iter_mut().any(is_closed));
    }
}
