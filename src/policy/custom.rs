//! Compiles a policy's CEL rules.

use std::sync::{Arc, LazyLock};

use cel::common::ast::Expr;
use cel::{Context, Env, IdedExpr, RuntimeOptions, extensions};

use super::file::CustomRuleFile;
use super::{Invalid, Level, RULES};
use crate::service::names::is_dns_label;
use crate::text::{printable, quoted, unknown_name};

const VARIABLES: [&str; 3] = ["object", "oldObject", "request"];
/// Steps through lists that one evaluation may take.
const MAX_ITERATIONS: u64 = 200_000;
const MAX_EXPRESSION_BYTES: usize = 4096;
const MAX_NESTING: u16 = 32;
/// The parser takes over 100 KiB for each level of nesting, and a reload runs on a small stack.
const PARSER_STACK: usize = 64 << 20;

/// Built on first use, so a policy without custom rules pays nothing.
static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    for extension in [extensions::strings, extensions::lists, extensions::sets, extensions::network] {
        extension(&mut env).map_err(|error| error.to_string())?;
    }
    Ok(Arc::new(env))
});

pub struct CustomRule {
    pub id: String,
    pub default: Level,
    pub message: String,
    pub expression: IdedExpr,
    environment: Arc<Env>,
}

impl CustomRule {
    pub(super) fn compile_all(rules: Vec<CustomRuleFile>) -> Result<Vec<Self>, Invalid> {
        let mut compiled: Vec<Self> = Vec::new();
        for (index, rule) in rules.into_iter().enumerate() {
            let invalid = |key: &str, problem: String| Invalid::new(format!("customRules[{index}].{key}"), problem);
            if !is_dns_label(&rule.id) {
                return Err(invalid("id", "an id has up to 63 lower-case letters, digits and inner hyphens".into()));
            }
            if RULES.iter().any(|known| known.id == rule.id) || compiled.iter().any(|known| known.id == rule.id) {
                return Err(invalid("id", format!("there is already a rule {}", quoted(&rule.id))));
            }
            let environment = ENVIRONMENT.clone().map_err(|problem| invalid("expression", problem))?;
            let expression = parse(&environment, &rule.expression).map_err(|problem| invalid("expression", problem))?;
            let message = rule.message.unwrap_or_else(|| format!("{} is false", rule.expression.trim()));
            compiled.push(Self {
                id: rule.id,
                default: rule.level.unwrap_or_default(),
                message: printable(message.trim()).into_owned(),
                expression,
                environment,
            });
        }
        Ok(compiled)
    }

    /// An empty context with the functions that rules may call.
    pub fn context<'v>(&self) -> Context<'v, 'v> {
        Context::with_env(self.environment.clone())
    }
}

fn parse(environment: &Env, source: &str) -> Result<IdedExpr, String> {
    if source.len() > MAX_EXPRESSION_BYTES {
        return Err(format!("longer than the limit of {MAX_EXPRESSION_BYTES} bytes"));
    }
    let parse = || {
        environment.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| {
            let first = errors.errors.first();
            first.map_or("not valid CEL".to_owned(), |first| {
                format!("not valid CEL at column {}: {}", first.pos.1, first.msg)
            })
        })
    };
    let expression = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
        parser.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("not valid CEL".into()))
    })?;
    inspect(&expression, &mut VARIABLES.to_vec(), 0).map(|()| expression)
}

/// Finds what the parser lets through: a misspelt variable, and long chains of fields or calls.
fn inspect<'e>(expression: &'e IdedExpr, variables: &mut Vec<&'e str>, depth: u16) -> Result<(), String> {
    if depth > 2 * MAX_NESTING {
        return Err("too deeply nested".into());
    }
    let bound = variables.len();
    let parts: Vec<&IdedExpr> = match &expression.expr {
        Expr::Select(select) => match &select.operand.expr {
            Expr::Ident(name) if !variables.contains(&&**name) => {
                return Err(unknown_name("variable", name, variables.iter().copied()));
            }
            _ => vec![&select.operand],
        },
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Comprehension(each) => {
            variables.extend([&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).map(String::as_str));
            vec![&each.iter_range, &each.accu_init, &each.loop_step, &each.result]
        }
        _ => Vec::new(),
    };
    parts.into_iter().try_for_each(|part| inspect(part, variables, depth + 1))?;
    variables.truncate(bound);
    Ok(())
}
