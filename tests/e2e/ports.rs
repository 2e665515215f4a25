//! `portkeeper ports`, and the stored formats.

use serde_json::json;

use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::install::{Install, RECORDS};
use crate::support::read;
use crate::support::services::*;

const POLICY: &str = "
nodePortRange: 30000-30099
scopes: [{name: edge, match: {objectSelector: {matchLabels: {pool: edge}}}, nodePortPool: 30020-30029}]";

#[test]
fn lists_releases_and_exports() {
    let install = Install::start(POLICY);
    for (name, port, ingress) in [
        ("ip", 30_001, json!([{"ip": "2001:db8::1", "hostname": "unused.test"}])),
        ("host", 30_002, json!([{"hostname": "lb.test"}])),
        ("wait", 30_003, json!([])),
    ] {
        let balancer = install.create(&service(name, "LoadBalancer", &format!("https:443={port}"))).ok();
        install
            .merge(
                &format!("{}/status", path_of(&balancer)),
                &json!({"status": {"loadBalancer": {"ingress": ingress}}}),
            )
            .ok();
    }
    let gone = service("gone", "NodePort", "a:53=30020 b:53/UDP c:80=30021").labelled("pool", "edge");
    install.create(&gone).ok();
    install.delete(&gone);
    [30_020, 30_021].into_iter().for_each(|port| install.wait_for_state(port, "Reserved"));

    let table = install.portkeeper("ports", "").ok().stdout;
    assert_eq!(
        regex::Regex::new(r"\d{4}-\S+Z").unwrap().replace_all(&table, "YYYY-MM-DDTHH:MM:SSZ"),
        "\
NODEPORT   STATE      SERVICE        PORT                     POOL   EXPIRES                EXTERNAL
30001      held       default/ip     https (443/TCP)          -      -                      [2001:db8::1]:443
30002      held       default/host   https (443/TCP)          -      -                      lb.test:443
30003      held       default/wait   https (443/TCP)          -      -                      pending
30020      reserved   default/gone   a (53/TCP), b (53/UDP)   edge   YYYY-MM-DDTHH:MM:SSZ   -
30021      reserved   default/gone   c (80/TCP)               edge   YYYY-MM-DDTHH:MM:SSZ   -

ADDRESS       STATE   SERVICE        KIND       EXPIRES
lb.test       held    default/host   balancer   -
2001:db8::1   held    default/ip     balancer   -

range 30000-30099: 3 held, 2 reserved, 95 free (5% full)
pool edge 30020-30029: 0 held, 2 reserved, 8 free (20% full)
outside the pools: 30000-30019,30030-30099
"
    );
    assert_eq!(install.replicas[0].metric(r#"node_ports{pool="edge",state="reserved"}"#), 2.0);
    let export = install.portkeeper("ports export", "").ok().stdout;

    install.portkeeper("ports release 30020 30001", "").exits(2).says("30001 is in use by default/ip");
    assert_eq!(install.record(30_020)["state"], "Reserved");
    install.portkeeper("ports release default/gone", "").ok().says("released 30020\nreleased 30021");
    install.portkeeper("ports release 30020", "").exits(2).says("not reserved");
    assert_eq!(install.kept_ports(), [30_001, 30_002, 30_003].into());
    drop(install);

    // A rebuilt cluster, in which one of the ports has been taken, and nothing is installed yet.
    let cluster = Cluster::start();
    let squatter = service("squatter", "NodePort", "80=30021");
    cluster.create(&squatter).ok();
    let line = export.lines().position(|line| line.contains("30021")).unwrap() + 1;
    cluster
        .portkeeper("ports import -", &export)
        .exits(2)
        .says(&format!("<stdin>:{line}: nodePorts[4].nodePort: 30021 is held by default/squatter"));
    cluster.delete(&squatter);
    cluster.portkeeper("ports import -", &export.replace("30021", "30020")).exits(2).says("30020 is listed twice");
    cluster
        .portkeeper("ports import -", &export.replace("\"format\": 1", "\"format\": 2"))
        .exits(2)
        .says("<stdin>:2: format");
    cluster.portkeeper("ports import -", &export[..export.len() / 2]).exits(2).says("<stdin>:");
    cluster.portkeeper("ports import --dry-run -", &export).ok().says("would reserve 5 ports");
    assert_eq!(cluster.get(RECORDS).code, 404);
    cluster.portkeeper("ports import -", &export).ok().says("reserved 5 ports");
    cluster.portkeeper("ports import -", &export).ok().says("reserved 0 ports; 7 already in place");
    let install = Install::on(cluster, POLICY);
    assert_eq!(node_ports(&install.create(&service("host", "LoadBalancer", "https:443")).ok()), [30_002]);
    assert_eq!(
        node_ports(&install.create(&service("gone", "NodePort", "c:80 a:53 b:53/UDP")).ok()),
        [30_021, 30_020, 30_020]
    );
}

#[test]
fn an_export_keeps_the_order_of_the_stream_whatever_the_clocks_said() {
    let install = Install::start("");
    for (port, position, released) in [(30_060, "1.9", "2027-01-01T00:00:00Z"), (30_061, "1.8", "2027-01-02T00:00:00Z")]
    {
        let mut record = documents(&read("tests/formats/record-1.yaml")).remove(0);
        record["metadata"]["name"] = json!(port.to_string());
        install
            .post(RECORDS, &record.with(json!({"spec": {"holder": {"position": position, "releasedAt": released}}})))
            .ok();
    }
    let export = install.portkeeper("ports export", "").ok().stdout;
    install.portkeeper("ports release default/dns", "").ok();
    install.portkeeper("ports import -", &export).ok().says("reserved 2 ports");
    assert_eq!(node_ports(&install.create(&service("dns", "NodePort", "tcp:53")).quiet()), [30_060]);
}

#[test]
fn released_formats_still_open() {
    let install = Install::start("");
    install.post(RECORDS, &documents(&read("tests/formats/record-1.yaml"))[0]).ok();
    install.portkeeper("ports import tests/formats/export-1.json", "").ok();
    assert_eq!(node_ports(&install.create(&service("dns", "NodePort", "tcp:53 udp:53/UDP")).ok()), [30_053, 30_053]);
    assert_eq!(node_ports(&install.create(&local_balancer("web", "renamed:81>web")).ok()), [30_080, 30_081]);
}
