//! Services and reviews in shorthand.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A Service named `NAME` or `NAMESPACE/NAME`, with ports such as `dns:53/UDP>1053=30053+mysql`:
/// name, port, protocol, targetPort, nodePort and appProtocol, of which only the port is required.
pub fn service(name: &str, service_type: &str, ports: &str) -> Value {
    let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"type": service_type, "selector": {"app": "demo"}, "ports": ports.split_whitespace().map(port).collect::<Vec<_>>()},
    })
}

fn port(mut text: &str) -> Value {
    let mut port = json!({});
    for (mark, field) in [('+', "appProtocol"), ('=', "nodePort"), ('>', "targetPort"), ('/', "protocol")] {
        if let Some((rest, value)) = text.split_once(mark) {
            port[field] = value.parse::<i64>().map_or_else(|_| json!(value), |number| json!(number));
            text = rest;
        }
    }
    if let Some((name, rest)) = text.split_once(':') {
        port["name"] = json!(name);
        text = rest;
    }
    port["port"] = json!(text.parse::<i64>().unwrap());
    port
}

/// A Service's ports in the shorthand of [`service`], leaving out defaults.
pub fn layout(service: &Value) -> String {
    let describe = |port: &Value| {
        let mut text = port["name"].as_str().map_or_default(|name| format!("{name}:")) + &port["port"].to_string();
        for (mark, field, default) in [
            ('/', "protocol", &json!("TCP")),
            ('>', "targetPort", &port["port"]),
            ('=', "nodePort", &json!(0)),
            ('+', "appProtocol", &Value::Null),
        ] {
            if !port[field].is_null() && port[field] != *default {
                text += &format!("{mark}{}", port[field].to_string().trim_matches('"'));
            }
        }
        text
    };
    items(&service["spec"]["ports"]).iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// A list's items; none for null.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], |items| items)
}

/// The node ports in order, then the health check's.
pub fn node_ports(service: &Value) -> Vec<i64> {
    let ports = items(&service["spec"]["ports"]).iter().map(|port| &port["nodePort"]);
    ports.chain([&service["spec"]["healthCheckNodePort"]]).filter_map(Value::as_i64).collect()
}

pub trait With {
    /// With a JSON merge patch applied.
    fn with(self, patch: Value) -> Value;

    fn annotated(self, key: &str, value: &str) -> Value
    where
        Self: Sized,
    {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn labelled(self, key: &str, value: &str) -> Value
    where
        Self: Sized,
    {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }
}

impl With for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

/// A LoadBalancer that also has a health check port.
pub fn local_balancer(name: &str, ports: &str) -> Value {
    service(name, "LoadBalancer", ports).with(json!({"spec": {"externalTrafficPolicy": "Local"}}))
}

pub fn review(object: &Value, old: Option<&Value>) -> Value {
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "the-uid",
            "kind": {"group": "", "version": "v1", "kind": "Service"},
            "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
            "namespace": object["metadata"]["namespace"],
            "userInfo": {"username": "tester"},
            "object": object,
            "oldObject": old,
        },
    })
}

pub fn stored_hash(service: &Value) -> &str {
    service["metadata"]["annotations"]["portkeeper.io/hash"].as_str().unwrap_or_default()
}

pub fn version(service: &Value) -> &Value {
    &service["metadata"]["resourceVersion"]
}

/// The hash of a stored Service, by the recipe in the docs and without the product's code.
/// Of the tracking keys it knows only Helm's.
pub fn recomputed_hash(service: &Value) -> String {
    let map = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let mut annotations = map(&service["metadata"]["annotations"]);
    annotations.retain(|key, _| !key.starts_with("portkeeper.io/") && !key.contains("last-applied"));
    annotations.retain(|key, _| !key.starts_with("meta.helm.sh/"));
    let mut labels = map(&service["metadata"]["labels"]);
    labels.remove("app.kubernetes.io/managed-by");
    let mut spec = map(&service["spec"]);
    spec.retain(|key, value| match &**key {
        "clusterIP" => *value == "None",
        key => !["clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"].contains(&key),
    });
    if let Some(Value::Array(ports)) = spec.get_mut("ports") {
        ports.iter_mut().for_each(|port| drop(port.as_object_mut().unwrap().remove("nodePort")));
        ports.sort_by_key(|port| (port["port"].as_i64(), port["protocol"].to_string()));
    }
    let mut intent = json!({"annotations": annotations, "labels": labels, "spec": spec});
    intent.sort_all_objects();
    format!("v1:{}", hex::encode(Sha256::digest(intent.to_string())))
}

/// The documents of a YAML file.
pub fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

/// Several Services as one input for kubectl, Helm or `check`.
pub fn stream<'v>(services: impl IntoIterator<Item = &'v Value>) -> String {
    services.into_iter().map(|service| format!("---\n{service}\n")).collect()
}

/// The rule ids in a denial or in warnings, each once.
pub fn rule_ids(text: &str) -> Vec<String> {
    let bracketed = regex::Regex::new(r"(?m)(?:^|\* |request: )\[([a-z0-9-]+)\] ").unwrap();
    let ids: std::collections::BTreeSet<String> =
        bracketed.captures_iter(text).map(|found| found[1].to_owned()).collect();
    ids.into_iter().collect()
}
