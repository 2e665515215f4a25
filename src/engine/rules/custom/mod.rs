//! Evaluates the policy's CEL rules.

mod budget;
mod input;
mod witness;

use cel::{Context, ExecutionError};
use serde_json::Value;

pub use input::CustomInput;

use super::{Tally, in_mode};
use crate::engine::{Draft, Excuse, Finding, Stage};
use crate::policy::{CustomRule, Level, paths_in};
use crate::text::printable;
use budget::{Budget, MAX_STEPS};
use witness::{Witness, reads_request};

const MAX_MESSAGE_CHARS: usize = 1000;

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
    input.complete(draft);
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
            finding.excuse(Excuse::OldFault);
        }
        findings.push(finding);
    }
    in_mode(&draft.settings, findings)
}
