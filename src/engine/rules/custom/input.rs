//! What a custom rule is shown.

use serde_json::{Value, json};

use crate::engine::{Draft, Stage};
use crate::service::{Allocated, Canonical, Namespace, Service, ServiceType};

/// The JSON that a rule sees.
#[derive(Default)]
pub struct CustomInput {
    /// Null if it is too large to be read as a tree.
    pub object: Value,
    /// Null on a create.
    pub old_object: Value,
    /// The AdmissionRequest without its two objects.
    pub request: Value,
    pub namespace: Value,
}

impl CustomInput {
    /// Makes up the request that `check` and `audit` don't have. Of an unknown Namespace there is only the name.
    pub fn offline(draft: &Draft, object: Value, old_object: Value, namespace: Option<&Namespace>) -> Self {
        let metadata = &draft.service.metadata;
        let request = json!({
            "kind": {"group": "", "version": "v1", "kind": "Service"},
            "resource": {"group": "", "version": "v1", "resource": "services"},
            "name": metadata.name,
            "namespace": metadata.namespace,
            "operation": if old_object.is_null() { "CREATE" } else { "UPDATE" },
            "userInfo": {"username": "", "groups": []},
            "dryRun": true,
        });
        let unknown = Namespace::new(&metadata.namespace, [], []);
        Self { object, old_object, request, namespace: Value::Null }.in_namespace(Some(namespace.unwrap_or(&unknown)))
    }

    pub fn in_namespace(self, namespace: Option<&Namespace>) -> Self {
        let object = namespace.map(|namespace| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}));
        Self { namespace: object.unwrap_or_default(), ..self }
    }

    /// Brings both objects to what the API server stores.
    pub(super) fn complete(&mut self, draft: &Draft) {
        let is_early = matches!(draft.write.stage, Stage::Manifest | Stage::Mutating);
        for (object, service) in [(&mut self.object, Some(&draft.service)), (&mut self.old_object, draft.write.old)] {
            let Some(service) = service else { continue };
            let overlaid = overlay(object.take(), service);
            *object = if is_early { as_stored(overlaid, service) } else { overlaid };
        }
    }
}

/// Lays the defaults and our changes over the JSON that `service` was read from.
fn overlay(mut object: Value, service: &Service) -> Value {
    let mut merge = |path: &[&str], value: Value| {
        let patch = path.iter().rev().fold(value, |value, key| json!({ *key: value }));
        json_patch::merge(&mut object, &patch);
    };
    merge(&["spec"], serde_json::to_value(Canonical(&service.spec, Allocated::Keep)).unwrap_or_default());
    merge(&["metadata", "namespace"], json!(service.metadata.namespace));
    if !service.metadata.annotations.is_empty() {
        merge(&["metadata", "annotations"], json!(service.metadata.annotations));
    }
    // The API server drops what a manifest sets to null.
    for part in ["metadata", "spec"] {
        if let Some(fields) = object.get_mut(part).and_then(Value::as_object_mut) {
            fields.retain(|_, value| !value.is_null());
        }
    }
    object
}

/// Adds what the API server always does, but only as it stores a Service. The cluster is taken to be IPv4 first.
fn as_stored(object: Value, service: &Service) -> Value {
    let spec = &service.spec;
    let mut defaults = json!({"status": {"loadBalancer": {}}});
    if spec.service_type() != ServiceType::ExternalName {
        let typed_policy = object["spec"]["ipFamilyPolicy"].as_str();
        let is_bare = spec.is_headless() && spec.selector.is_empty();
        let policy = typed_policy.unwrap_or(if is_bare { "RequireDualStack" } else { "SingleStack" });
        let mut families = if spec.cluster_ip.contains(':') { vec!["IPv6", "IPv4"] } else { vec!["IPv4", "IPv6"] };
        families.truncate(if policy == "RequireDualStack" { 2 } else { 1 });
        defaults["spec"] = json!({"ipFamilyPolicy": policy, "ipFamilies": families});
        if !spec.cluster_ip.is_empty() {
            defaults["spec"]["clusterIPs"] = json!([spec.cluster_ip]);
        }
    }
    json_patch::merge(&mut defaults, &object);
    defaults
}
