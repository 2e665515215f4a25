//! Compiles a policy's CEL rules.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, RuntimeOptions, extensions};

use super::file::CustomRuleFile;
use super::{Invalid, Level, RULES};
use crate::service::names::is_dns_label;
use crate::text::{printable, quoted};

/// Steps through lists that one evaluation may take.
const MAX_ITERATIONS: u64 = 200_000;
/// With the nesting limit, keeps parsing and evaluation within the stack.
const MAX_EXPRESSION_BYTES: usize = 4096;
const MAX_NESTING: u16 = 32;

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
    pub expression: cel::IdedExpr,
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

fn parse(environment: &Env, source: &str) -> Result<cel::IdedExpr, String> {
    if source.len() > MAX_EXPRESSION_BYTES {
        return Err(format!("longer than the limit of {MAX_EXPRESSION_BYTES} bytes"));
    }
    environment.parser().max_recursion_depth(MAX_NESTING).parse(source).map_err(|errors| match errors.errors.first() {
        Some(first) => format!("not valid CEL at column {}: {}", first.pos.1, first.msg),
        None => "not valid CEL".to_owned(),
    })
}
