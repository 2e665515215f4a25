//! Says why a CEL rule fails, so that an old fault can be told from a new one.
//!
//! A rule only answers true or false. Walking down its `&&`, `||`, `!`, `all` and `exists` gives
//! the comparisons that fail, and each of those with its operands is one fault.

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, operators};
use cel::{Context, IdedExpr, Value};

const MAX_WALKED_ITEMS: usize = 1000;

/// The faults behind an expression that is not true.
pub fn of_failure(expression: &IdedExpr, context: &Context) -> Vec<String> {
    let mut faults = Vec::new();
    collect(expression, context, true, "", &mut faults);
    faults
}

/// `within` names the list items that the enclosing `all` and `exists` are at.
fn collect(expression: &IdedExpr, context: &Context, wanted: bool, within: &str, faults: &mut Vec<String>) {
    if context.resolve(expression) == Ok(Value::Bool(wanted)) {
        return;
    }
    let place = format!("{within}#{}", expression.id);
    match &expression.expr {
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::LOGICAL_AND | operators::LOGICAL_OR, operands) => {
                operands.iter().for_each(|operand| collect(operand, context, wanted, within, faults));
            }
            (operators::LOGICAL_NOT, [operand]) => collect(operand, context, !wanted, within, faults),
            (operators::CONDITIONAL, [condition, then, otherwise]) => match context.resolve(condition) {
                Ok(Value::Bool(holds)) => {
                    collect(if holds { then } else { otherwise }, context, wanted, within, faults)
                }
                _ => faults.push(place),
            },
            // The rest of the collection, such as the other labels, is not part of the fault.
            (operators::IN, [member, _]) => describe_operand(member, context, &place, faults),
            _ => {
                faults.push(place.clone());
                let operands = call.target.as_deref().into_iter().chain(&call.args);
                operands.for_each(|operand| describe_operand(operand, context, &place, faults));
            }
        },
        Expr::Comprehension(each) => match demand_on_each(each, wanted).zip(items(context.resolve(&each.iter_range))) {
            Some((predicate, items)) => {
                // A loop that is too costly to walk is one fault, made of all its items.
                let is_spent =
                    matches!(context.resolve(expression), Err(cel::ExecutionError::IterationBudgetExceeded { .. }));
                if is_spent || items.len() > MAX_WALKED_ITEMS {
                    let mut items: Vec<String> = items.iter().map(identify).collect();
                    items.sort();
                    return faults.push(format!("{place} {}", items.join(",")));
                }
                for item in items {
                    let within = format!("{within}[{}]", identify(&item));
                    let mut scope = context.new_inner_scope();
                    scope.add_variable_from_value(each.iter_var.clone(), item);
                    collect(predicate, &scope, wanted, &within, faults);
                }
            }
            None => faults.push(place),
        },
        _ => faults.push(place),
    }
}

/// The predicate of an `all` that should hold, or of an `exists` that shouldn't.
fn demand_on_each(each: &ComprehensionExpr, wanted: bool) -> Option<&IdedExpr> {
    let Expr::Call(step) = &each.loop_step.expr else { return None };
    let operator = if wanted { operators::LOGICAL_AND } else { operators::LOGICAL_OR };
    step.args.get(1).filter(|_| step.func_name == operator && each.iter_var2.is_none())
}

fn items(collection: cel::ResolveResult) -> Option<Vec<Value>> {
    match collection.ok()? {
        Value::List(items) => Some(items.to_vec()),
        Value::Map(map) => Some(map.map.keys().map(Value::from).collect()),
        _ => None,
    }
}

fn describe_operand(operand: &IdedExpr, context: &Context, place: &str, faults: &mut Vec<String>) {
    // In `ports.filter(...).size() == 0` each item is a fault, and not their number.
    if let Expr::Call(CallExpr { func_name, target, args }) = &operand.expr
        && func_name == "size"
        && let Some(Ok(Value::List(counted))) = target.as_deref().or(args.first()).map(|list| context.resolve(list))
    {
        return faults.extend(counted.iter().map(|item| format!("{place} {}", identify(item))));
    }
    let value = context.resolve(operand).map_or_else(|_| "error".to_owned(), |value| identify(&value));
    faults.push(format!("{place} {}={value}", operand.id));
}

/// A port is known by its number and protocol, anything else by its whole value.
fn identify(value: &Value) -> String {
    match value.json() {
        Ok(json) if json.get("port").is_some() => format!("{}/{}", json["port"], json["protocol"]),
        Ok(json) => json.to_string(),
        Err(_) => format!("{value:?}"),
    }
}
