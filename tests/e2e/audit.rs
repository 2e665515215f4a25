//! `portkeeper audit`, and the same counts as metrics and PolicyReports.

use serde_json::json;

use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::install::Install;
use crate::support::services::*;
use crate::support::{eventually, in_parallel};

const POLICY: &str =
    "scopes: [{name: strict, match: {namespaceSelector: {matchLabels: {strict: 'yes'}}}, rules: {external-ips: deny}}]";

#[test]
fn audit_metrics_and_reports_count_the_same() {
    let cluster = Cluster::start();
    cluster.add_namespace("team", json!({}));
    for name in ["team/a", "b"] {
        cluster.create(&service(name, "ClusterIP", "443").with(json!({"spec": {"externalIPs": ["192.0.2.1"]}}))).ok();
    }
    cluster.create(&service("db", "ClusterIP", "3306")).ok();
    cluster.create(&service("kube-system/db", "ClusterIP", "53/UDP+mysql")).ok();
    for ports in ["tcp:53/TCP", "tcp:53/TCP udp:53/UDP"] {
        cluster.kubectl("apply -f -", &service("dns", "ClusterIP", ports).to_string()).ok();
    }
    // More than a page.
    in_parallel(2020, 4, |index| {
        cluster
            .create(
                &service(&format!("s{index}"), "ExternalName", "").with(json!({"spec": {"externalName": "a.test"}})),
            )
            .ok()
    });

    // Nothing is installed yet, and the right to list Services is enough.
    cluster.kubectl("create serviceaccount reader", "").ok();
    cluster.kubectl("create clusterrole reader --verb=list --resource=services", "").ok();
    cluster.kubectl("create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader", "").ok();
    let reader =
        cluster.write_kubeconfig("reader", cluster.kubectl("create token reader", "").ok().stdout.trim(), &cluster.url);
    cluster
        .portkeeper(&format!("audit --kubeconfig {}", reader.display()), "")
        .ok()
        .says("warn team/a: [address-conflict] spec.ports[0].port: default/b also uses 443/TCP on 192.0.2.1")
        .says("change default/db: the next write would set spec.ports[0].appProtocol to mysql")
        .says("twins default/dns: the twins on port 53 differ")
        .says("external-ips       warn    team        1")
        .says("2026 Services audited: 0 denials, 4 warnings, 1 to change, 0 with a stale hash, 1 with drifted twins");
    cluster.portkeeper("audit --policy -", "rules: {external-ips: deny}").exits(1).says("2 denials");
    assert_eq!(items(&cluster.portkeeper("audit -o sarif", "").ok().json()["runs"][0]["results"]).len(), 4);
    let nowhere = cluster.write_kubeconfig(
        "lost",
        "token",
        &format!("https://127.0.0.1:{}", crate::support::process::free_port()),
    );
    cluster.portkeeper(&format!("audit --kubeconfig {}", nowhere.display()), "").exits(2).says("Connection refused");

    let mut install = Install::empty(cluster);
    let values = format!("webhook.port={},policyReports=true", install.front.port);
    install
        .helm(&format!("install portkeeper manifests/chart -n portkeeper-system --create-namespace --set {values}"))
        .ok();
    install.point_service_at_front();
    install.set_policy(POLICY);
    install.start_alternating();

    // A write to the status passes no webhook.
    let stale = install.create(&service("stale", "ClusterIP", "80")).ok();
    install.merge(&format!("{}/status", path_of(&stale)), &json!({"metadata": {"labels": {"a": "b"}}})).ok();
    install.merge("/api/v1/namespaces/team", &json!({"metadata": {"labels": {"strict": "yes"}}})).ok();
    let totals = install.portkeeper("audit -o json", "").exits(1).json()["totals"].take();
    let by_rule = json!({"address-conflict": {"warn": 2}, "external-ips": {"deny": 1, "warn": 1}});
    assert_eq!(
        totals,
        json!({"byRule": by_rule, "wouldChange": 1, "staleHashes": 1, "driftedTwins": 1, "portsOutsidePool": 0})
    );
    let replica = &install.replicas[0];
    let findings =
        |rule: &str, level: &str| replica.metric(&format!("audit_findings{{rule=\"{rule}\",level=\"{level}\"}}"));
    eventually("the metrics agree", || {
        [findings("address-conflict", "warn"), findings("external-ips", "deny"), findings("external-ips", "warn")]
            == [2.0, 1.0, 1.0]
            && ["would_change", "stale_hashes", "drifted_twins"]
                .iter()
                .all(|name| replica.metric(&format!("audit_{name}")) == 1.0)
    });

    install.kubectl("apply -f tests/cases/policyreport-definition.yaml", "").ok();
    let report = |namespace: &str| {
        install.get(&format!("/apis/wgpolicyk8s.io/v1alpha2/namespaces/{namespace}/policyreports/portkeeper"))
    };
    eventually("the report is published", || report("team").body["summary"]["fail"] == 1);
    assert_eq!(report("team").ok()["results"][0]["resources"][0]["name"], "a");
    install.delete(&service("team/a", "", ""));
    eventually("the reports follow", || report("team").code == 404 && report("default").body["summary"]["warn"] == 1);
    assert_eq!(findings("address-conflict", "warn"), 0.0);
}
