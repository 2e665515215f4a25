//! Reviews captured from a real API server, and variations of them.

use serde_json::{Value, json};

use crate::support::read;
use crate::support::services::With;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn captured(ports: usize) -> String {
    read(&format!("benches/data/review-update-{ports}.json"))
}

/// Each variation's name and body.
pub fn variations(ports: usize) -> Vec<(&'static str, String)> {
    let vary = |change: &dyn Fn(&mut Value)| {
        let mut review: Value = serde_json::from_str(&captured(ports)).unwrap();
        change(&mut review["request"]);
        review.to_string()
    };
    let annotate = |request: &mut Value, count: usize, text: &str| {
        for (object, index) in
            ["object", "oldObject"].into_iter().flat_map(|object| (0..count).map(move |index| (object, index)))
        {
            request[object]["metadata"]["annotations"][format!("example.com/key-{index}")] = json!(text);
        }
    };
    vec![
        ("update", captured(ports)),
        ("create", vary(&|request| *request = request.take().with(json!({"operation": "CREATE", "oldObject": null})))),
        ("60 annotations", vary(&|request| annotate(request, 60, "some ordinary value, as tools write them"))),
        ("escaped, non-ASCII", vary(&|request| annotate(request, 6, &"{\"Größe\": \"数据库 😀\"}\n".repeat(8)))),
        (
            "denial",
            vary(&|request| {
                request["object"]["spec"]["ports"][1]["name"] = request["object"]["spec"]["ports"][0]["name"].clone()
            }),
        ),
        ("twin repair", vary(&add_twin)),
    ]
}

/// `kubectl apply` of a manifest with a new UDP twin, which its patch has lost.
fn add_twin(request: &mut Value) {
    let annotation = &mut request["object"]["metadata"]["annotations"][LAST_APPLIED];
    let mut manifest: Value = serde_json::from_str(annotation.as_str().unwrap()).unwrap();
    let ports = manifest["spec"]["ports"].as_array_mut().unwrap();
    ports.insert(1, ports[0].clone().with(json!({"name": "twin", "protocol": "UDP"})));
    *annotation = json!(manifest.to_string());
    request["options"]["fieldManager"] = json!("kubectl-client-side-apply");
}

/// A policy of 100 scopes, all of which are tried and none of which matches.
pub fn many_scopes() -> String {
    let scope = |index: usize| {
        let matcher = [
            json!({"namespaceRegex": format!("^team-{index}(-.*)?$")}),
            json!({"objectSelector": {"matchLabels": {"team": index.to_string()}}}),
        ];
        json!({"name": format!("s{index}"), "match": matcher[index % 2], "mode": "warn"})
    };
    json!({"scopes": (0..100).map(scope).collect::<Vec<_>>()}).to_string()
}

/// One of many ordinary Services; every fifth holds a node port.
pub fn ordinary(index: usize) -> Value {
    let (service_type, ports) = if index.is_multiple_of(5) {
        ("NodePort", "https:443>8443")
    } else {
        ("ClusterIP", "http:80>8080 metrics:9090 db:3306")
    };
    crate::support::services::service(&format!("team-{}/service-{index}", index % 20), service_type, ports)
        .labelled("app.kubernetes.io/name", &format!("app-{index}"))
        .labelled("app.kubernetes.io/part-of", "shop")
        .annotated("example.com/owner", "the platform team")
}
