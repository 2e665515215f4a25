//! When the API server calls portkeeper, and who writes which part of the webhook configurations.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::{Install, MUTATING, OWN, VALIDATING, decode};
use crate::support::pki::Pair;
use crate::support::replica::Replica;
use crate::support::services::*;
use crate::support::{assert_contains, eventually};

fn webhook(install: &Install, kind: &str) -> Value {
    install.get(&format!("{kind}/portkeeper")).ok()["webhooks"][0].take()
}

fn is_reviewed(install: &Install, namespace: &str) -> bool {
    !stored_hash(&install.dry_run(&service(&format!("{namespace}/web"), "ClusterIP", "80")).ok()).is_empty()
}

fn may_patch(install: &Install) -> bool {
    let question =
        "patch mutatingwebhookconfigurations/portkeeper --as system:serviceaccount:portkeeper-system:portkeeper";
    install.kubectl(&format!("auth can-i {question}"), "").stdout.trim() == "yes"
}

fn set_endpoint(install: &Install, is_ready: bool) {
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "pods", "labels": {"kubernetes.io/service-name": "portkeeper"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": is_ready}}],
    });
    install.kubectl("apply -n portkeeper-system -f -", &slice.to_string()).ok();
}

/// Plays the Deployment's controller.
fn set_revision(install: &Install, template_hash: &str, revision: &str) {
    let spec = install.deployment()["spec"].take();
    let mut labels = spec["template"]["metadata"]["labels"].clone();
    labels["pod-template-hash"] = json!(template_hash);
    let annotations = json!({"deployment.kubernetes.io/revision": revision});
    let set = json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": format!("portkeeper-{template_hash}"), "labels": labels, "annotations": annotations},
        "spec": {"selector": spec["selector"], "template": spec["template"]},
    });
    install.kubectl("apply -n portkeeper-system -f -", &set.to_string()).ok();
}

#[test]
fn a_replica_that_was_never_called_stays_unready_while_a_rollout_replaces_it() {
    let mut install = Install::stopped(Cluster::start(), "");
    let spawn = |install: &Install, template_hash: &str| {
        let mut command = install.replica_command(crate::support::process::portkeeper, &install.url);
        Replica::spawn(command.env("PORTKEEPER_POD_TEMPLATE_HASH", template_hash))
    };
    let reason = |replica: &Replica| replica.admin("/readyz").1;
    set_revision(&install, "old", "9");
    set_revision(&install, "new", "10");
    set_endpoint(&install, false);
    install.replicas = vec![spawn(&install, "new").ready()];
    set_endpoint(&install, true);
    let [old, new] = ["old", "new"].map(|template_hash| spawn(&install, template_hash));
    eventually("both wait", || [&old, &new].iter().all(|replica| reason(replica).contains("can't call portkeeper")));

    install.route();
    new.ready();
    eventually("the old one knows", || reason(&old).contains("a rollout replaces this replica"));
    // One that starts under rules may be all that is left of a rollout that is stuck.
    spawn(&install, "old").ready();
    assert_eq!(old.admin("/readyz").0, 503);

    set_revision(&install, "old", "11");
    old.ready();
}

#[test]
fn rules_wait_for_a_real_call_and_the_last_replica_waits_for_the_rules() {
    let mut install = Install::stopped(Cluster::start(), "");
    set_endpoint(&install, false);
    install.replicas = install.spawn(1);
    set_endpoint(&install, true);
    let last = Replica::spawn(&mut install.replica_command(crate::support::process::portkeeper, &install.url));

    // The front leads nowhere.
    let own = json!({"metadata": {"name": "portkeeper"}});
    assert_contains(
        &install.event(&own, "NotRegistered"),
        "can't call portkeeper: Internal error occurred: failed calling webhook",
    );
    assert!(!is_reviewed(&install, "default"));
    let (code, reason) = last.admin("/readyz");
    assert!(code == 503 && reason.contains("the API server can't call portkeeper"), "{code} {reason}");

    install.route();
    let last = last.ready();
    assert!(is_reviewed(&install, "default"));
    assert_eq!(last.metric("registered"), 1.0);
    for kind in [MUTATING, VALIDATING] {
        let configuration = install.get(&format!("{kind}/portkeeper")).ok();
        assert!(
            !json!([configuration["webhooks"], configuration["metadata"]["annotations"]]).to_string().contains("probe")
        );
    }
}

#[test]
fn the_webhook_goes_with_its_namespace() {
    let mut install = Install::start("");
    install.remove(OWN).ok();
    eventually("the rules are withdrawn", || {
        [MUTATING, VALIDATING].iter().all(|kind| webhook(&install, kind)["rules"].is_null())
    });

    // With no replica to withdraw them, and the namespace controller's part played here.
    install = Install::empty(Cluster::start());
    install.with_helm("--set webhook.staticRules=true");
    let web = service("web", "NodePort", "80");
    eventually("writes fail", || install.dry_run(&web).code == 500);
    install.kubectl("delete rolebindings --all -n portkeeper-system", "").ok();
    eventually("writes pass", || install.dry_run(&web).is_ok());
}

#[test]
fn exclusions_are_patterns_and_survive_what_aks_appends() {
    let mut install = Install::empty(Cluster::start());
    let namespaces = ["openshift-dns", "tigera-operator", "legacy-a", "aks-managed", "not-legacy-a", "openshifty"];
    for namespace in namespaces {
        install.add_namespace(
            namespace,
            if namespace == "aks-managed" { json!({"control-plane": "true"}) } else { json!({}) },
        );
        install.create(&service(&format!("{namespace}/db"), "ClusterIP", "3306")).ok();
    }
    let audited = |install: &Install| {
        let report = install.portkeeper("audit", "").ok().stdout;
        namespaces.map(|namespace| report.contains(&format!(" {namespace}/db")))
    };
    assert_eq!(audited(&install), [false, false, true, true, true, true], "before the install");
    install.with_helm("");
    install.start_replicas();

    for kind in [MUTATING, VALIDATING] {
        let selector = webhook(&install, kind)["namespaceSelector"].take();
        assert_contains(&selector.to_string(), r#"["kube-system","kube-node-lease","portkeeper-system"]"#);
        let appended = json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]});
        let patch =
            json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": appended}]);
        let path = format!("{kind}/portkeeper?fieldManager=admissionsenforcer");
        install.call("PATCH", &path, "application/json-patch+json", Some(&patch)).ok();
    }
    install.upgrade("--set webhook.excludedNamespaces={legacy-*}").ok();
    eventually("the exclusions hold", || {
        namespaces.map(|namespace| is_reviewed(&install, namespace)) == [false, false, false, false, true, true]
    });
    assert_eq!(audited(&install), [false, false, false, true, true, true]);
    eventually("the metrics agree", || install.total("audit_would_change") == 6.0);
    install.upgrade("--set webhook.excludedNamespaces={a')||true||('}").exits(1).says("excludedNamespaces");
}

#[test]
fn the_source_of_certificates_can_be_switched_and_rights_follow_the_need() {
    let (mut install, authority) = (Install::empty(Cluster::start()), Pair::authority());
    let leaf = authority.issue();
    install.write("etc/portkeeper-tls/tls.crt", &leaf.certificate);
    install.write("etc/portkeeper-tls/tls.key", &leaf.key);
    let ca = install.write("own.crt", &authority.certificate);
    let own = format!("--set certificates.source=secret --set-file certificates.caBundle={}", ca.display());
    install.with_helm(&format!("{own} --set webhook.staticRules=true"));
    install.start_replicas();
    assert!(!may_patch(&install));
    install.upgrade(&own).ok();
    eventually("the rules are back", || install.total("registered") == 2.0 && is_reviewed(&install, "default"));

    // Each time, the API server must shake hands anew with an old replica and with a new one.
    let bundle = |install: &Install| decode(&webhook(install, VALIDATING)["clientConfig"]["caBundle"]);
    for flags in ["", &*own, &*own, "", ""] {
        install.upgrade(flags).ok();
        let old = std::mem::take(&mut install.replicas);
        install.replicas = install.spawn(1);
        for replica in [&old[0], &install.replicas[0]] {
            let client = crate::support::pki::trusting(&bundle(&install)).build().unwrap();
            client.get(replica.url("mutate")).send().unwrap_or_else(|error| panic!("{flags}: {error:?}"));
        }
        install.route();
        drop(old);
        install.wait_until_called();
        assert!(may_patch(&install));
    }
}

#[test]
fn the_chart_works_as_a_subchart_and_takes_each_platforms_settings() {
    let cluster = Cluster::start();
    let chart = cluster.write(
        "parent/Chart.yaml",
        "{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: portkeeper, version: '*', condition: portkeeper.enabled}]}",
    );
    let parent = chart.parent().unwrap();
    std::fs::create_dir(parent.join("charts")).unwrap();
    std::os::unix::fs::symlink(crate::support::project("manifests/chart"), parent.join("charts/portkeeper")).unwrap();
    let render = |values: Value| {
        let values = cluster.write("values.yaml", &json!({"portkeeper": values}).to_string());
        cluster.helm(&format!("template parent {} -f {}", parent.display(), values.display())).ok().stdout
    };
    assert_eq!(render(json!({"enabled": false})).trim(), "");
    assert!(!render(json!({"enabled": true})).contains("runAsUser"));

    let rendered = render(json!({
        "hostNetwork": true,
        "containerPorts": {"https": 10_260},
        "podSecurityContext": {"runAsUser": 7},
        "securityContext": {"runAsGroup": 8},
        "webhook": {"annotations": {"a": "b\nc: \""}},
    }));
    cluster.kubectl("apply -f -", &rendered).ok();
    let pod =
        cluster.get("/apis/apps/v1/namespaces/default/deployments/portkeeper").ok()["spec"]["template"]["spec"].take();
    let container = &pod["containers"][0];
    assert_eq!(
        json!([pod["hostNetwork"], pod["securityContext"]["runAsUser"], container["securityContext"]["runAsGroup"]]),
        json!([true, 7, 8])
    );
    assert_eq!(
        json!([container["ports"][0]["containerPort"], container["args"][3]]),
        json!([10_260, "--listen=:10260"])
    );
    assert_eq!(cluster.get(&format!("{MUTATING}/portkeeper")).ok()["metadata"]["annotations"]["a"], "b\nc: \"");
}
