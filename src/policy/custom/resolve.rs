//! Finds what the CEL parser lets through, so that it fails the policy and not every Service.

use std::sync::Arc;

use cel::common::ast::{CallExpr, Expr};
use cel::{Context, Env, IdedExpr};

use super::tree::{parts_mut, path_of, text_of};
use super::{MAX_NESTING, library};
use crate::text::{quoted, unknown_name};

const GLOBALS: [&str; 5] = ["object", "oldObject", "request", "namespaceObject", "variables"];
/// Variables that use each other twice would otherwise double the expression with each step.
const MAX_NODES: u64 = 20_000;

/// Offered as the nearest name. The environment can't list its own.
const FUNCTIONS: &str = "size contains startsWith endsWith matches int uint double string bool bytes type dyn has all exists \
    exists_one existsOne map filter transformList transformMap transformMapEntry sortBy hasValue value orValue or charAt \
    lowerAscii upperAscii replace split join substring trim format reverse slice flatten distinct sort lists.range \
    sets.contains sets.equivalent sets.intersects ip isIP cidr isCIDR containsIP containsCIDR family isLoopback prefixLength";

const METADATA: &str = "name generateName namespace uid resourceVersion generation creationTimestamp deletionTimestamp \
    deletionGracePeriodSeconds labels annotations ownerReferences finalizers managedFields selfLink";

/// The fields of what a path leads to, where `[]` is an item of a list.
fn fields_at(path: &[&str]) -> &'static str {
    match path {
        ["object" | "oldObject" | "namespaceObject"] => "apiVersion kind metadata spec status",
        ["object" | "oldObject" | "namespaceObject", "metadata"] => METADATA,
        ["object" | "oldObject", "spec"] => {
            "ports selector clusterIP clusterIPs type externalIPs sessionAffinity sessionAffinityConfig loadBalancerIP \
             loadBalancerSourceRanges loadBalancerClass externalName externalTrafficPolicy internalTrafficPolicy \
             healthCheckNodePort publishNotReadyAddresses ipFamilies ipFamilyPolicy allocateLoadBalancerNodePorts \
             trafficDistribution"
        }
        ["object" | "oldObject", "spec", "ports", "[]"] => "name protocol appProtocol port targetPort nodePort",
        ["request"] => {
            "uid kind resource subResource requestKind requestResource requestSubResource name namespace operation \
             userInfo dryRun options"
        }
        ["request", "userInfo"] => "username uid groups extra",
        _ => "",
    }
}

pub struct Resolver<'r> {
    environment: &'r Arc<Env>,
    variables: &'r [(&'r str, IdedExpr)],
    /// The names that the enclosing loops bind, each with the path of what it goes through.
    bound: Vec<(String, Vec<String>)>,
    nodes: u64,
}

impl<'r> Resolver<'r> {
    pub fn new(environment: &'r Arc<Env>, variables: &'r [(&'r str, IdedExpr)]) -> Self {
        Self { environment, variables, bound: Vec::new(), nodes: 0 }
    }

    /// Checks every name, puts the variables in, and numbers the nodes anew.
    pub fn resolve(mut self, mut expression: IdedExpr) -> Result<IdedExpr, String> {
        self.visit(&mut expression, 0).map(|()| expression)
    }

    fn visit(&mut self, expression: &mut IdedExpr, depth: u16) -> Result<(), String> {
        if let Some(["variables", name]) = path_of(expression).as_deref().filter(|_| !self.is_bound("variables")) {
            let unknown = || unknown_name("variable", name, self.variables.iter().map(|(name, _)| *name));
            *expression = self.variables.iter().find(|(known, _)| known == name).ok_or_else(unknown)?.1.clone();
        }
        self.nodes += 1;
        expression.id = self.nodes;
        if depth > 2 * MAX_NESTING || self.nodes > MAX_NODES {
            return Err("too large or too deeply nested, with its variables put in".into());
        }
        self.check_field(expression)?;
        let (outer, mut skipped) = (self.bound.len(), 0);
        match &expression.expr {
            Expr::Ident(name) => self.check_name(expression, name)?,
            Expr::Call(call) => skipped = usize::from(self.check_call(call)?),
            Expr::Struct(made) => return Err(format!("there is no type {}", quoted(&made.type_name))),
            _ => {}
        }
        if let Expr::Comprehension(each) = &mut expression.expr {
            self.visit(&mut each.iter_range, depth + 1)?;
            let items = [self.full_path(&each.iter_range).unwrap_or_default(), vec!["[]".to_owned()]].concat();
            self.bound.extend([&each.accu_var, &each.iter_var].map(|name| (name.clone(), Vec::new())));
            self.bound.push((each.iter_var2.as_ref().unwrap_or(&each.iter_var).clone(), items));
            skipped = 1;
        }
        parts_mut(expression).into_iter().skip(skipped).try_for_each(|part| self.visit(part, depth + 1))?;
        self.bound.truncate(outer);
        Ok(())
    }

    fn is_bound(&self, name: &str) -> bool {
        self.bound.iter().any(|(bound, _)| bound == name)
    }

    fn full_path(&self, expression: &IdedExpr) -> Option<Vec<String>> {
        let path: Vec<String> = path_of(expression)?.into_iter().map(str::to_owned).collect();
        match self.bound.iter().rfind(|(name, _)| *name == path[0]) {
            None => Some(path),
            // An index or an accumulator has no fields that are known.
            Some((_, items)) if items.is_empty() => None,
            Some((_, items)) => Some([items, &path[1..]].concat()),
        }
    }

    fn check_name(&self, expression: &IdedExpr, name: &str) -> Result<(), String> {
        let is_type = || Context::with_env(self.environment.clone()).resolve(expression).is_ok();
        match name {
            _ if self.is_bound(name) => Ok(()),
            "variables" => Err("use a variable as variables.NAME".into()),
            _ if GLOBALS.contains(&name) || is_type() => Ok(()),
            _ => {
                let bound = self.bound.iter().map(|(name, _)| &**name).filter(|name| !name.starts_with(['@', '_']));
                Err(unknown_name("variable", name, GLOBALS.into_iter().chain(bound)))
            }
        }
    }

    /// A later Kubernetes may add fields, so only one that is a slip away from a known one is refused.
    fn check_field(&self, expression: &IdedExpr) -> Result<(), String> {
        let path = self.full_path(expression).unwrap_or_default();
        let path: Vec<&str> = path.iter().map(String::as_str).collect();
        let Some((field, parent)) = path.split_last() else { return Ok(()) };
        let known = || fields_at(parent).split_whitespace();
        let is_slip =
            |known: &str| strsim::osa_distance(&known.to_lowercase(), &field.to_lowercase()) <= 1 + known.len() / 8;
        match !known().any(|known| known == *field) && known().any(is_slip) {
            true => Err(unknown_name("field", field, known())),
            false => Ok(()),
        }
    }

    /// Returns whether the target is only the first part of the function's name, as in `sets.contains`.
    fn check_call(&self, call: &CallExpr) -> Result<bool, String> {
        let name = &call.func_name;
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Ok(false);
        }
        let prefix = call
            .target
            .as_deref()
            .and_then(path_of)
            .filter(|path| !self.is_bound(path[0]) && !GLOBALS.contains(&path[0]));
        let full_name = prefix.map(|path| format!("{}.{name}", path.join(".")));
        let qualified = full_name.as_deref().and_then(|name| self.environment.function(name));
        let known = || FUNCTIONS.split_whitespace().chain(library::names());
        let Some(function) = qualified.or(self.environment.function(name)) else {
            return Err(match known().any(|known| known == name) {
                true => format!("{name} doesn't take these arguments"),
                false => unknown_name("function", name, known()),
            });
        };
        let is_member = call.target.is_some() && qualified.is_none();
        let count = call.args.len() + usize::from(is_member);
        if !function
            .overloads()
            .any(|overload| overload.is_member_function() == is_member && overload.arg_types().len() == count)
        {
            return Err(match full_name.filter(|_| qualified.is_none()) {
                Some(full_name) => unknown_name("function", &full_name, known()),
                None => format!("{name} doesn't take these arguments"),
            });
        }
        let pattern =
            call.args.get(usize::from(!is_member)).filter(|_| ["matches", "find", "findAll"].contains(&&**name));
        match pattern.and_then(text_of).map(|pattern| (pattern, regex::Regex::new(pattern))) {
            Some((pattern, Err(_))) => Err(format!("{} is not a regular expression", quoted(pattern))),
            _ => Ok(qualified.is_some()),
        }
    }
}
