//! Gathers what the rules find, at the levels that the policy gives them.

use crate::engine::{Excuse, Finding, Rival};
use crate::policy::{Basis, Level, Rule, Settings};
use crate::service::ServiceName;

pub struct Report<'s> {
    pub settings: &'s Settings,
    pub faults: Vec<Fault>,
}

pub struct Fault {
    pub rule: Rule,
    /// Tells this fault from others under the rule, wherever in a list it stands.
    pub identity: String,
    pub finding: Finding,
}

impl Report<'_> {
    pub fn wants(&self, rule: Rule) -> bool {
        self.settings.level(rule) != Level::Off
    }

    /// Adds a fault that is identified by its `problem`, which so must not mention an index.
    pub fn add(&mut self, rule: Rule, path: impl Into<String>, problem: impl Into<String>, fix: impl Into<String>) {
        let problem = problem.into();
        let identity = if rule.info().basis == Basis::Stock { String::new() } else { problem.clone() };
        self.add_identified(rule, identity, path, problem, fix);
    }

    /// Adds a clash with another Service, which `problem` is given the name of.
    pub fn add_clash(
        &mut self,
        rule: Rule,
        path: String,
        (name, rival): (&ServiceName, Option<&Rival>),
        problem: impl Fn(&str) -> String,
        fix: &str,
    ) {
        let first = self.faults.len();
        let name = rival.map_or_else(|| name.to_string(), |rival| format!("{name} ({})", rival.place));
        self.add(rule, path, problem(&name), fix);
        for fault in self.faults[first..].iter_mut().filter(|_| rival.is_some_and(|rival| rival.may_be_alternative)) {
            fault.finding.excuse(Excuse::Alternatives);
        }
    }

    /// Adds a fault that never denies, unless the rule is off.
    pub fn warn(&mut self, rule: Rule, path: &str, problem: String, fix: &str) {
        let first = self.faults.len();
        self.add(rule, path, problem, fix);
        self.faults[first..].iter_mut().for_each(|fault| fault.finding.level = Level::Warn);
    }

    pub fn add_identified(
        &mut self,
        rule: Rule,
        identity: String,
        path: impl Into<String>,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) {
        if self.wants(rule) {
            let finding = Finding {
                rule: rule.info().id.into(),
                level: self.settings.level(rule),
                path: path.into(),
                problem: problem.into(),
                fix: fix.into(),
                excused: None,
            };
            self.faults.push(Fault { rule, identity, finding });
        }
    }
}
