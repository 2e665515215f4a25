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
    register_with(cluster, configurations, name, move |_| response.clone());
}

/// `respond` gets each request that is no dry run.
pub fn register_with(
    cluster: &Cluster,
    configurations: &str,
    name: &str,
    respond: impl Fn(&Value) -> Value + Send + Sync + 'static,
) {
    let authority = Pair::authority();
    let config = authority.issue().server_config();
    let address = listen(move |stream| {
        serve_https(stream, config.clone(), |_, body| {
            let request = serde_json::from_slice::<Value>(&body).ok()?["request"].take();
            let response = if request["dryRun"] == true { json!({"allowed": true}) } else { respond(&request) };
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            Some(review.with(json!({"response": {"uid": request["uid"], "warnings": ["called"]}})).to_string().into())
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
