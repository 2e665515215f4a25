//! Somebody else's webhook, called after portkeeper's for Services with the label `other: <name>`.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::eventually;
use super::front::{listen, serve_https};
use super::install::encode;
use super::pki::Pair;
use super::services::{With, service};

/// Registers a webhook under `configurations` that always gives `response`.
pub fn register(cluster: &Cluster, configurations: &str, name: &str, response: Value) {
    let authority = Pair::authority();
    let (config, response) = (authority.issue().server_config(), response.with(json!({"warnings": ["called"]})));
    let address = listen(move |stream| {
        serve_https(stream, config.clone(), |_, body| {
            let uid = serde_json::from_slice::<Value>(&body).ok()?["request"]["uid"].take();
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            Some(review.with(json!({"response": {"uid": uid}})).to_string().into())
        })
    });
    let webhook = json!({
        "name": "other.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("https://{address}/"), "caBundle": encode(&authority.certificate)},
        "objectSelector": {"matchLabels": {"other": name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"]}],
    });
    cluster.post(configurations, &json!({"metadata": {"name": format!("z-{name}")}, "webhooks": [webhook]})).ok();
    let probe = service("probe", "ClusterIP", "80").labelled("other", name);
    eventually("the other webhook is called", || cluster.dry_run(&probe).warnings == ["called"]);
}
