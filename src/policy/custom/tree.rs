//! Walks a parsed CEL expression.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

/// Writes the one `match` for both kinds of reference.
macro_rules! parts {
    ($expression:expr, $iter:ident, $($mutable:tt)?) => {
        match &$($mutable)? $expression.expr {
            Expr::Select(select) => vec![&$($mutable)? *select.operand],
            Expr::Call(call) => call.target.$iter().map(|target| &$($mutable)? **target).chain(call.args.$iter()).collect(),
            Expr::List(list) => list.elements.$iter().collect(),
            Expr::Map(map) => {
                let entries = map.entries.$iter().map(|entry| &$($mutable)? entry.expr);
                let pairs = entries.filter_map(|entry| if let EntryExpr::MapEntry(entry) = entry { Some(entry) } else { None });
                pairs.flat_map(|entry| [&$($mutable)? entry.key, &$($mutable)? entry.value]).collect()
            }
            Expr::Comprehension(each) => vec![
                &$($mutable)? each.iter_range,
                &$($mutable)? each.accu_init,
                &$($mutable)? each.loop_cond,
                &$($mutable)? each.loop_step,
                &$($mutable)? each.result,
            ],
            _ => Vec::new(),
        }
    };
}

pub(super) fn parts_mut(expression: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    parts!(expression, iter_mut, mut)
}

pub(super) fn text_of(expression: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &expression.expr { Some(text.inner()) } else { None }
}

/// `["object", "spec", "ports"]` for `object.spec.?ports`, or for `has(object["spec"].ports)`.
pub(super) fn path_of(expression: &IdedExpr) -> Option<Vec<&str>> {
    let (operand, field) = match &expression.expr {
        Expr::Ident(name) => return Some(vec![name]),
        Expr::Select(select) => (&*select.operand, &*select.field),
        Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
            (operators::OPT_SELECT | operators::INDEX | operators::OPT_INDEX, [operand, field]) => {
                (operand, text_of(field)?)
            }
            _ => return None,
        },
        _ => return None,
    };
    path_of(operand).map(|path| [path, vec![field]].concat())
}

/// Every path that the expression reads, each at its full length.
pub fn paths_in(expression: &IdedExpr) -> Vec<Vec<&str>> {
    let parts: Vec<&IdedExpr> = parts!(expression, iter,);
    path_of(expression).map_or_else(|| parts.into_iter().flat_map(paths_in).collect(), |path| vec![path])
}
