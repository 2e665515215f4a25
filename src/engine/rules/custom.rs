//! Evaluates the policy's CEL rules.

use cel::Context;
use serde_json::{Value, json};

use super::{OLD_FAULT, Tally, in_mode, witness};
use crate::engine::{Draft, Finding, Stage};
use crate::policy::{CustomRule, Level};
use crate::service::{Allocated, Canonical, Service};
use crate::text::printable;

/// The JSON that a rule sees.
#[derive(Default)]
pub struct CustomInput {
    /// Null if it is too large to be read as a tree.
    pub object: Value,
    /// Null on a create.
    pub old_object: Value,
    /// The AdmissionRequest without its two objects.
    pub request: Value,
}

impl CustomInput {
    /// Makes up the request that `check` and `audit` don't have.
    pub fn offline(draft: &Draft, object: Value, old_object: Value) -> Self {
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
        Self { object, old_object, request }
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

fn context<'v>(rule: &CustomRule, object: &Value, old_object: &Value, request: &Value) -> Context<'v, 'v> {
    let mut context = rule.context();
    for (name, value) in [("object", object), ("oldObject", old_object), ("request", request)] {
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

/// Why the rule doesn't pass, if it doesn't.
fn failure(rule: &CustomRule, context: &Context) -> Option<Result<(), String>> {
    match context.resolve(&rule.expression) {
        Ok(cel::Value::Bool(true)) => None,
        Ok(cel::Value::Bool(false)) => Some(Ok(())),
        Ok(other) => Some(Err(format!("the result is a {}, not a bool", other.type_of()))),
        Err(error) => Some(Err(printable(&error.to_string()).chars().take(200).collect())),
    }
}

pub fn judge_custom(draft: &Draft, input: CustomInput) -> Vec<Finding> {
    let mut rules = draft
        .policy
        .custom_rules
        .iter()
        .zip(draft.settings.custom_levels())
        .filter(|(_, level)| **level != Level::Off)
        .peekable();
    let Some((first, _)) = rules.peek() else { return Vec::new() };
    let is_readable = !input.object.is_null();
    let object = overlay(input.object, &draft.service);
    let old_object = draft.write.old.map(|old| overlay(input.old_object, old)).unwrap_or_default();
    let new_context = context(first, &object, &old_object, &input.request);
    let mut old_context = None;
    let mut findings = Vec::new();
    for (rule, level) in rules {
        let outcome =
            if is_readable { failure(rule, &new_context) } else { Some(Err("the Service is too large".into())) };
        let Some(outcome) = outcome else { continue };
        let (problem, fix) = match outcome {
            Ok(()) => (rule.message.clone(), String::new()),
            // The mutator isn't shown the generated name or the allocated addresses.
            Err(_) if draft.write.stage == Stage::Mutating => continue,
            Err(cause) => {
                (format!("the rule failed to evaluate: {cause}"), "guard absent fields with has()".to_owned())
            }
        };
        let mut finding =
            Finding { rule: rule.id.clone().into(), level: *level, path: "spec".into(), problem, fix, excused: None };
        if *level == Level::Deny && is_readable && !old_object.is_null() && draft.write.stage != Stage::Stored {
            let old_context =
                old_context.get_or_insert_with(|| context(rule, &old_object, &old_object, &input.request));
            if failure(rule, old_context).is_some() {
                let mut old_faults = Tally::of(witness::of_failure(&rule.expression, old_context));
                if witness::of_failure(&rule.expression, &new_context).iter().all(|fault| old_faults.take(fault)) {
                    finding.excuse(OLD_FAULT);
                }
            }
        }
        findings.push(finding);
    }
    in_mode(draft.settings, findings)
}
