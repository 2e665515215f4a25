//! Evaluates the policy's CEL rules.

use cel::{Context, ExecutionError};
use serde_json::{Value, json};

use super::budget::{Budget, MAX_STEPS};
use super::witness::{Witness, reads_request};
use super::{OLD_FAULT, Tally, in_mode};
use crate::engine::{Draft, Finding, Stage};
use crate::policy::{CustomRule, Level, paths_in};
use crate::service::{Allocated, Canonical, Namespace, Service, ServiceType};
use crate::text::printable;

const MAX_MESSAGE_CHARS: usize = 1000;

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
fn as_stored(mut object: Value, service: &Service) -> Value {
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
    std::mem::swap(&mut object, &mut defaults);
    json_patch::merge(&mut object, &defaults);
    object
}

fn context<'v>(rule: &CustomRule, object: &Value, input: &CustomInput, budget: &'v Budget) -> Context<'v, 'v> {
    let mut context = rule.context();
    context.set_interrupt(budget);
    let CustomInput { old_object, request, namespace, .. } = input;
    for (name, value) in
        [("object", object), ("oldObject", old_object), ("request", request), ("namespaceObject", namespace)]
    {
        context.add_variable_from_value(name, to_cel(value));
    }
    context
}

/// serde would hand every positive number to CEL as a uint, which `p.port + 1` rejects.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
    }
}

enum Failure {
    False,
    /// What went wrong, and the fix.
    Error(String, &'static str),
}

fn evaluate(rule: &CustomRule, context: &Context) -> Result<(), Failure> {
    Err(match context.resolve(&rule.expression) {
        Ok(cel::Value::Bool(true)) => return Ok(()),
        Ok(cel::Value::Bool(false)) => Failure::False,
        Ok(other) => Failure::Error(format!("the result is a {}, not a bool", other.type_of()), ""),
        Err(ExecutionError::Interrupted) => {
            Failure::Error(format!("the custom rules take over {MAX_STEPS} steps on this Service"), "nest fewer loops")
        }
        Err(error) => {
            let fix = if matches!(error, ExecutionError::NoSuchKey(_)) { "guard absent fields with has()" } else { "" };
            Failure::Error(printable(&error.to_string()).chars().take(200).collect(), fix)
        }
    })
}

fn message(rule: &CustomRule, context: &Context) -> String {
    match rule.message_expression.as_ref().map(|expression| context.resolve(expression)) {
        Some(Ok(cel::Value::String(text))) if !text.trim().is_empty() => {
            printable(text.trim()).chars().take(MAX_MESSAGE_CHARS).collect()
        }
        _ => rule.message.clone(),
    }
}

/// Whether the update leaves alone all that the rule reads. Then its fault is old, however long finding it would take.
fn is_untouched(rule: &CustomRule, input: &CustomInput) -> bool {
    fn at<'v>(root: &'v Value, fields: &[&str]) -> Option<&'v Value> {
        fields.iter().try_fold(root, |value, field| value.get(field))
    }
    let paths = paths_in(&rule.expression);
    paths
        .iter()
        .filter(|path| path[0] == "object")
        .all(|path| at(&input.object, &path[1..]) == at(&input.old_object, &path[1..]))
}

pub fn judge_custom(draft: &Draft, mut input: CustomInput) -> Vec<Finding> {
    let levels = draft.policy.custom_rules.iter().zip(draft.settings.custom_levels());
    let mut rules = levels.filter(|(_, level)| **level != Level::Off).peekable();
    let Some((first, _)) = rules.peek() else { return Vec::new() };
    let (is_readable, stage) = (!input.object.is_null(), draft.write.stage);
    let complete = |object: &mut Value, service: &Service| {
        let overlaid = overlay(object.take(), service);
        *object =
            if matches!(stage, Stage::Manifest | Stage::Mutating) { as_stored(overlaid, service) } else { overlaid };
    };
    complete(&mut input.object, &draft.service);
    draft.write.old.into_iter().for_each(|old| complete(&mut input.old_object, old));
    let budget = Budget::default();
    let new_context = context(first, &input.object, &input, &budget);
    // Every rule is evaluated first, so that the search for old faults can't starve one.
    let too_large = || Err(Failure::Error("the Service is too large".into(), ""));
    let outcomes =
        rules.map(|(rule, level)| (rule, *level, if is_readable { evaluate(rule, &new_context) } else { too_large() }));
    let failures: Vec<_> = outcomes.filter_map(|(rule, level, outcome)| Some((rule, level, outcome.err()?))).collect();

    let (mut old_context, mut findings) = (None, Vec::new());
    for (rule, level, failure) in failures {
        let (problem, fix) = match failure {
            Failure::False => (message(rule, &new_context), ""),
            // The mutator isn't shown the generated name or the allocated addresses.
            Failure::Error(..) if stage == Stage::Mutating => continue,
            Failure::Error(cause, fix) => (format!("the rule failed to evaluate: {cause}"), fix),
        };
        let mut finding = Finding {
            rule: rule.id.clone().into(),
            level,
            path: "spec".into(),
            problem,
            fix: fix.into(),
            excused: None,
        };
        let witness =
            Witness { budget: &budget, hasher: Default::default(), reads_request: reads_request(&rule.expression) };
        let mut has_no_new_fault = || {
            let old_context = old_context.get_or_insert_with(|| context(rule, &input.old_object, &input, &budget));
            let old_faults = witness.faults(&rule.expression, old_context).filter(|faults| !faults.is_empty())?;
            let mut old_faults = Tally::of(old_faults);
            Some(witness.faults(&rule.expression, &new_context)?.iter().all(|fault| old_faults.take(fault)))
        };
        let is_update = is_readable && draft.write.old.is_some() && stage != Stage::Stored;
        if level == Level::Deny
            && is_update
            && ((!witness.reads_request && is_untouched(rule, &input)) || has_no_new_fault() == Some(true))
        {
            finding.excuse(OLD_FAULT);
        }
        findings.push(finding);
    }
    in_mode(draft.settings, findings)
}
