//! The policy file, checked and ready to apply.

mod catalog;
mod custom;
mod exceptions;
mod file;
mod keep;
mod keys;
mod pools;
mod profile;
mod scope;
mod selector;
mod settings;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use catalog::{Basis, Level, RULES, Rule, RuleInfo};
pub use custom::CustomRule;
pub use custom::tree::paths_in;
pub use exceptions::{Exception, Exceptions, Granted};
pub use file::{AppProtocol, Mode};
pub use keep::AddressPlace;
pub use keys::Keys;
pub use pools::{Grants, Pool, Refused};
pub use profile::{Listener, Profile};
pub use scope::Scope;
pub use selector::LabelSelector;
pub use settings::Settings;

use crate::document::{FileError, Source};
use crate::service::names::is_qualified_name;
use crate::service::{Metadata, NAMESPACE_NAME_LABEL, Namespace, Ranges, Span};
use crate::text::{quoted, unknown_name};
use file::{PolicyFile, ScopeFile};

pub struct Policy {
    /// For Services that no scope matches.
    pub base: Arc<Settings>,
    pub scopes: Vec<Scope>,
    pub node_port_range: Option<Span>,
    /// Where Namespaces may claim pools.
    pub namespace_pools: Option<Ranges>,
    /// That, and the pools of all scopes.
    pub pooled: Arc<Ranges>,
    pub exceptions: Exceptions,
    pub custom_rules: Vec<CustomRule>,
    pub profiles: BTreeMap<String, Profile>,
}

/// The settings for a Service.
pub struct Selection<'p> {
    pub settings: Arc<Settings>,
    /// The first scope that was passed over for lack of the namespace's labels.
    pub undecided: Option<&'p str>,
}

/// A value that the file's types admit but that makes no sense.
struct Invalid {
    path: String,
    problem: String,
}

impl Invalid {
    fn new(path: String, problem: impl Into<String>) -> Self {
        Self { path, problem: problem.into() }
    }
}

impl Policy {
    /// Reads the file at `path`, or gives the default policy.
    pub fn load(path: Option<&Path>) -> Result<Self, FileError> {
        match path {
            Some(path) => Self::parse(&Source::open(path)?),
            None => Self::parse(&Source::new("default policy", "")),
        }
    }

    pub fn parse(source: &Source) -> Result<Self, FileError> {
        let (builtin, _) = Source::new("built-in policy", include_str!("builtin.yaml")).config()?;
        let (file, lines) = source.config()?;
        Self::compile(builtin, file).map_err(|invalid| source.error_at(&lines, &invalid.path, invalid.problem))
    }

    /// The JSON Schema of the policy file.
    pub fn schema() -> schemars::Schema {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<PolicyFile>()
    }

    /// The settings of the first scope that matches, with the namespace's pool and the exceptions on top.
    pub fn select(&self, service: &Metadata, namespace: Option<&Namespace>) -> Selection<'_> {
        let (mut settings, mut undecided) = (&self.base, None);
        for scope in &self.scopes {
            match scope.matches(service, namespace.map(|namespace| &namespace.labels)) {
                Some(true) => {
                    settings = &scope.settings;
                    break;
                }
                Some(false) => {}
                None => undecided = undecided.or(Some(scope.name())),
            }
        }
        let mut settings = settings.clone();
        self.exceptions.lifted(service).for_each(|rule| Arc::make_mut(&mut settings).lift(rule));
        if let Some(Namespace { name, pool, .. }) = namespace {
            if let Some(ranges) = pool.in_force.clone() {
                Arc::make_mut(&mut settings).pool = Some(Pool { owner: name.clone(), is_claimed: true, ranges });
            }
            if pool.problem.is_some() {
                Arc::make_mut(&mut settings).pool_problem = pool.problem.clone();
            }
        }
        Selection { settings, undecided }
    }

    /// Those of the scopes, which may share one.
    pub fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.scopes.iter().filter_map(|scope| scope.settings.pool.as_ref())
    }

    pub fn may_be_claimed(&self, ranges: &Ranges) -> bool {
        self.namespace_pools.as_ref().is_some_and(|allowed| allowed.covers(ranges))
    }

    /// Whether a port is outside the Service's pool, or in a pool while the Service has none.
    pub fn is_misplaced(&self, settings: &Settings, node_port: i32) -> bool {
        settings.pool.as_ref().map_or_else(|| self.pooled.contains(node_port), |pool| !pool.ranges.contains(node_port))
    }

    pub fn rule_ids(&self) -> impl Iterator<Item = &str> {
        settings::ids(&self.custom_rules)
    }

    /// Whether a scope or a custom rule depends on more of a namespace than its name.
    pub fn reads_namespaces(&self) -> bool {
        self.has_namespace_rules()
            || self.namespace_pools.is_some()
            || self.scopes.iter().flat_map(Scope::namespace_keys).any(|key| key != NAMESPACE_NAME_LABEL)
    }

    pub fn has_namespace_rules(&self) -> bool {
        self.custom_rules.iter().any(|rule| rule.reads_namespace)
    }

    /// Whether a Service may be judged differently after this change of its Namespace.
    pub fn tells_apart(&self, old: &Namespace, new: &Namespace) -> bool {
        let mut keys = self.scopes.iter().flat_map(Scope::namespace_keys);
        old.pool != new.pool
            || (self.has_namespace_rules() && old != new)
            || keys.any(|key| old.labels.get(key) != new.labels.get(key))
    }

    /// Whether a Service is only observed, whatever its Namespace says; for `None`, whatever it says itself.
    pub fn only_observes(&self, service: Option<&Metadata>) -> bool {
        for scope in &self.scopes {
            match service.and_then(|service| scope.matches(service, None)) {
                Some(false) => {}
                _ if scope.settings.mode != Mode::Observe => return false,
                Some(true) => return true,
                None => {}
            }
        }
        self.base.mode == Mode::Observe
    }

    /// What in this policy can't work without a cluster, if anything.
    pub fn cluster_feature(&self) -> Option<&'static str> {
        if self.pools().next().is_some() {
            Some("nodePortPool")
        } else if self.namespace_pools.is_some() {
            Some("namespacePools")
        } else if self.has_namespace_rules() {
            Some("namespaceObject")
        } else {
            self.reads_namespaces().then_some("namespaceSelector")
        }
    }

    fn compile(builtin: PolicyFile, mut file: PolicyFile) -> Result<Self, Invalid> {
        let custom_rules = CustomRule::compile_all(file.custom_rules.take().unwrap_or_default())?;
        let mut base = Settings::new(&custom_rules).overridden(builtin.overrides(), &custom_rules, "")?;
        base.tracking_keys = std::mem::take(&mut base.hash_ignore);
        let base = base.overridden(file.overrides(), &custom_rules, "")?;
        let mut profiles = BTreeMap::new();
        for (name, profile) in builtin.profiles.into_iter().chain(file.profiles).flatten() {
            let profile = profile.compile(&format!("profiles.{name}"))?;
            profiles.insert(name, profile);
        }
        let mut policy = Self {
            base: Arc::new(base),
            scopes: Vec::new(),
            node_port_range: file.node_port_range,
            namespace_pools: None,
            pooled: Arc::default(),
            exceptions: Exceptions::compile(file.exceptions.unwrap_or_default(), &custom_rules)?,
            custom_rules,
            profiles,
        };
        if let Some(problem) = file.namespace_pools.as_ref().and_then(|ranges| policy.pool_problem(ranges)) {
            return Err(Invalid::new("namespacePools".into(), problem));
        }
        policy.namespace_pools = file.namespace_pools;
        for (index, scope) in file.scopes.into_iter().flatten().enumerate() {
            let scope = policy.compile_scope(scope, &format!("scopes[{index}]."))?;
            policy.scopes.push(scope);
        }
        let pooled = policy.pools().map(|pool| &pool.ranges).chain(&policy.namespace_pools);
        policy.pooled = Arc::new(pooled.flat_map(Ranges::spans).copied().collect());
        Ok(policy)
    }

    fn compile_scope(&self, given: ScopeFile, path: &str) -> Result<Scope, Invalid> {
        let name = given.name.clone().unwrap_or_else(|| format!("scope-{}", self.scopes.len() + 1));
        // The name becomes a metric label.
        if !is_qualified_name(&name) {
            return Err(Invalid::new(format!("{path}name"), "a name has up to 63 letters, digits and inner -, _ or ."));
        }
        if self.namespace_pools.is_some() && name.starts_with(Pool::CLAIMED_PREFIX) {
            let problem = format!("{} is how a Namespace's pool is named", quoted(&name));
            return Err(Invalid::new(format!("{path}name"), problem));
        }
        if self.scopes.iter().any(|scope| scope.name() == name) {
            return Err(Invalid::new(format!("{path}name"), format!("there is already a scope {}", quoted(&name))));
        }
        if let Some(name) = given.profile.as_ref().filter(|name| !self.profiles.contains_key(*name)) {
            let problem = unknown_name("profile", name, self.profiles.keys().map(String::as_str));
            return Err(Invalid::new(format!("{path}profile"), problem));
        }
        if let Some(problem) = given.node_port_pool.as_ref().and_then(|pool| self.pool_problem(pool)) {
            return Err(Invalid::new(format!("{path}nodePortPool"), problem));
        }
        let mut settings = Settings::clone(&self.base).overridden(given.overrides(), &self.custom_rules, path)?;
        settings.pool = given.node_port_pool.map(|ranges| Pool { owner: name.clone(), is_claimed: false, ranges });
        settings.scope = Some(name);
        settings.profile = given.profile;
        Scope::new(settings, given.matcher.unwrap_or_default(), &format!("{path}match"))
    }

    fn pool_problem(&self, pool: &Ranges) -> Option<String> {
        if let Some(range) = self.node_port_range.filter(|range| range.within(pool.hull()) != pool.hull()) {
            return Some(format!("{pool} is not within nodePortRange {range}"));
        } else if let Some(claimable) = self.namespace_pools.as_ref().filter(|claimable| claimable.overlaps(pool)) {
            return Some(format!("{pool} overlaps namespacePools, {claimable}"));
        }
        let other = self.pools().find(|other| other.ranges != *pool && other.ranges.overlaps(pool))?;
        Some(format!("{pool} overlaps {other}"))
    }
}
