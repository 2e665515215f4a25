//! Compiles a policy's CEL rules.

mod library;
mod resolve;
pub mod tree;

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, IdedExpr, extensions};

use super::file::CustomRuleFile;
use super::{Invalid, Level, RULES};
use crate::service::names::is_dns_label;
use crate::text::{printable, quoted};
use resolve::Resolver;

const MAX_EXPRESSION_BYTES: usize = 4096;
const MAX_NESTING: u16 = 32;
/// The parser takes over 100 KiB for each level of nesting, and a reload runs on a small stack.
const PARSER_STACK: usize = 64 << 20;

/// Built on first use, so a policy without custom rules pays nothing.
static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    let libraries = [
        extensions::strings,
        extensions::lists,
        extensions::sets,
        extensions::network,
        extensions::two_var_comprehensions,
        library::kubernetes,
    ];
    libraries.into_iter().try_for_each(|library| library(&mut env)).map_err(|error| error.to_string())?;
    Ok(Arc::new(env))
});

pub struct CustomRule {
    pub id: String,
    pub default: Level,
    pub message: String,
    /// In both, each use of a variable is replaced by its expression.
    pub expression: IdedExpr,
    pub message_expression: Option<IdedExpr>,
    pub reads_namespace: bool,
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
            let mut variables: Vec<(&str, IdedExpr)> = Vec::new();
            let compile = |key: &str, source: &str, variables: &[(&str, IdedExpr)]| {
                let parsed = parse(&environment, source);
                parsed
                    .and_then(|parsed| Resolver::new(&environment, variables).resolve(parsed))
                    .map_err(|problem| invalid(key, problem))
            };
            for (index, variable) in rule.variables.iter().enumerate() {
                if variables.iter().any(|(name, _)| *name == variable.name) {
                    let problem = format!("there is already a variable {}", quoted(&variable.name));
                    return Err(invalid(&format!("variables[{index}].name"), problem));
                }
                let expression = compile(&format!("variables[{index}].expression"), &variable.expression, &variables)?;
                variables.push((&variable.name, expression));
            }
            let expression = compile("expression", &rule.expression, &variables)?;
            let message_expression = rule
                .message_expression
                .as_ref()
                .map(|source| compile("messageExpression", source, &variables))
                .transpose()?;
            let message = rule.message.unwrap_or_else(|| format!("{} is false", rule.expression.trim()));
            let expressions = [&expression].into_iter().chain(&message_expression);
            let reads_namespace = expressions.flat_map(tree::paths_in).any(|path| path[0] == "namespaceObject");
            compiled.push(Self {
                id: rule.id,
                default: rule.level.unwrap_or_default(),
                message: printable(message.trim()).into_owned(),
                reads_namespace,
                expression,
                message_expression,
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
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
        parser.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("not valid CEL".into()))
    })
}
