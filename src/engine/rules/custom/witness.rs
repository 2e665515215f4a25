//! Says why a CEL rule fails, so that an old fault can be told from a new one.
//!
//! A rule only answers true or false. Walking down its `&&`, `||`, `!`, `all` and `exists` gives
//! the comparisons that fail, and each of those with its operands is one fault.

use std::hash::BuildHasher;

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, operators};
use cel::{Context, IdedExpr, Value};
use foldhash::fast::RandomState;

use super::budget::Budget;
use crate::policy::paths_in;

/// Looking at one node takes about as long as this many steps of a plain evaluation.
const STEPS_PER_NODE: u64 = 4;
/// And describing a value, one step for this many bytes.
const BYTES_PER_STEP: usize = 16;

/// Whether it depends on who writes, or how. The rest of `request` only says which Service is written.
pub fn reads_request(expression: &IdedExpr) -> bool {
    let is_identity = |field: &&str| ["name", "namespace", "kind", "resource"].contains(field);
    paths_in(expression).iter().any(|path| path[0] == "request" && !path.get(1).is_some_and(is_identity))
}

pub struct Witness<'w> {
    pub budget: &'w Budget,
    pub hasher: RandomState,
    /// Whether the rule reads the request anywhere.
    pub reads_request: bool,
}

impl Witness<'_> {
    /// The digests of the faults behind an expression that is not true. `None` if one of them
    /// lies in the request, which is never an old one, or if finding them takes too long.
    pub fn faults(&self, expression: &IdedExpr, context: &Context) -> Option<Vec<u64>> {
        let mut faults = Vec::new();
        self.collect(expression, context, true, 0, &mut faults)?;
        self.budget.spend(0).then_some(faults)
    }

    fn is_of_the_service(&self, expression: &IdedExpr) -> Option<()> {
        (!self.reads_request || !reads_request(expression)).then_some(())
    }

    /// `within` stands for the list items that the enclosing `all` and `exists` are at.
    fn collect(
        &self,
        expression: &IdedExpr,
        context: &Context,
        wanted: bool,
        within: u64,
        faults: &mut Vec<u64>,
    ) -> Option<()> {
        self.budget.spend(STEPS_PER_NODE).then_some(())?;
        let place = self.hasher.hash_one((within, expression.id));
        // Its items are looked at one by one, so evaluating it whole would only double the work.
        if let Expr::Comprehension(each) = &expression.expr
            && let Some((predicate, items)) = demand_on_each(each, wanted).zip(items(context.resolve(&each.iter_range)))
        {
            let before = faults.len();
            for (key, item) in items {
                let (first, second) = match &each.iter_var2 {
                    Some(name) => (key.clone(), Some((name, item.clone()))),
                    None if matches!(key, Value::Int(_)) => (item.clone(), None),
                    None => (key.clone(), None),
                };
                // A list's item is the same one wherever it stands.
                let within = self.identify(within, if matches!(key, Value::Int(_)) { &item } else { &key });
                let mut scope = context.new_inner_scope();
                scope.add_variable_from_value(each.iter_var.clone(), first);
                if let Some((name, item)) = second {
                    scope.add_variable_from_value(name.clone(), item);
                }
                self.collect(predicate, &scope, wanted, within, faults)?;
            }
            return if faults.len() > before { self.is_of_the_service(&each.iter_range) } else { Some(()) };
        }
        if context.resolve(expression) == Ok(Value::Bool(wanted)) {
            return Some(());
        }
        let Expr::Call(call) = &expression.expr else {
            faults.push(place);
            return self.is_of_the_service(expression);
        };
        match (call.func_name.as_str(), &call.args[..]) {
            (operators::LOGICAL_AND | operators::LOGICAL_OR, operands) => {
                return operands.iter().try_for_each(|operand| self.collect(operand, context, wanted, within, faults));
            }
            (operators::LOGICAL_NOT, [operand]) => return self.collect(operand, context, !wanted, within, faults),
            (operators::CONDITIONAL, [condition, then, otherwise]) => {
                if let Ok(Value::Bool(holds)) = context.resolve(condition) {
                    self.is_of_the_service(condition)?;
                    return self.collect(if holds { then } else { otherwise }, context, wanted, within, faults);
                }
                faults.push(place);
            }
            // The rest of the collection, such as the other labels, is not part of the fault.
            (operators::IN, [member, _]) => self.describe_operand(member, context, place, faults),
            _ => {
                faults.push(place);
                let operands = call.target.as_deref().into_iter().chain(&call.args);
                operands.for_each(|operand| self.describe_operand(operand, context, place, faults));
            }
        }
        self.is_of_the_service(expression)
    }

    fn describe_operand(&self, operand: &IdedExpr, context: &Context, place: u64, faults: &mut Vec<u64>) {
        // In `ports.filter(...).size() == 0` each item is a fault, and not their number.
        if let Expr::Call(CallExpr { func_name, target, args }) = &operand.expr
            && func_name == "size"
            && let Some(Ok(Value::List(counted))) = target.as_deref().or(args.first()).map(|list| context.resolve(list))
        {
            return faults.extend(counted.iter().map(|item| self.identify(place, item)));
        }
        let place = self.hasher.hash_one((place, operand.id));
        faults.push(context.resolve(operand).map_or(place, |value| self.identify(place, &value)));
    }

    /// A port is known by its number and protocol, anything else by its whole value.
    fn identify(&self, place: u64, value: &Value) -> u64 {
        let text = match value.json() {
            Ok(json) if json.get("port").is_some() => format!("{}/{}", json["port"], json["protocol"]),
            Ok(json) => json.to_string(),
            Err(_) => format!("{value:?}"),
        };
        self.budget.spend(STEPS_PER_NODE + (text.len() / BYTES_PER_STEP) as u64);
        self.hasher.hash_one((place, text))
    }
}

/// The predicate of an `all` that should hold, or of an `exists` that shouldn't.
fn demand_on_each(each: &ComprehensionExpr, wanted: bool) -> Option<&IdedExpr> {
    let Expr::Call(step) = &each.loop_step.expr else { return None };
    let operator = if wanted { operators::LOGICAL_AND } else { operators::LOGICAL_OR };
    step.args.get(1).filter(|_| step.func_name == operator)
}

/// Each item with its index, or each key with its value.
fn items(collection: cel::ResolveResult) -> Option<Vec<(Value, Value)>> {
    match collection.ok()? {
        Value::List(items) => Some((0..).map(Value::Int).zip(items.iter().cloned()).collect()),
        Value::Map(map) => Some(map.map.iter().map(|(key, value)| (key.into(), value.clone())).collect()),
        _ => None,
    }
}
