//! What applies to one Service: the policy's settings with its scope's laid over them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::file::Overrides;
use super::{AppProtocol, CustomRule, Invalid, Keys, Level, Mode, RULES, Rule, Span};
use crate::service::ServiceType;
use crate::service::names::is_qualified_name;
use crate::text::{quoted, unknown_name};

/// Keeps every expiry a date that can be written down.
const MAX_RETENTION: Duration = Duration::from_secs(100 * 366 * 86_400);

#[derive(Clone, Debug)]
pub struct Settings {
    /// The name of the scope, if one matched.
    pub scope: Option<String>,
    /// The built-in rules in the catalog's order, then the custom ones.
    levels: Vec<Level>,
    pub mode: Mode,
    pub retention: Duration,
    pub hash_enabled: bool,
    /// What tools add by themselves, from the built-in policy, and what this policy leaves out beside that.
    pub tracking_keys: Arc<Keys>,
    pub hash_ignore: Arc<Keys>,
    pub quiet_managers: Vec<String>,
    pub app_protocols: Vec<AppProtocol>,
    pub allowed_external_ips: Vec<IpNet>,
    pub allowed_types: Option<Vec<ServiceType>>,
    pub pool: Option<Span>,
    pub profile: Option<String>,
}

impl Settings {
    pub(super) fn new(custom_rules: &[CustomRule]) -> Self {
        let custom_levels = custom_rules.iter().map(|rule| rule.default);
        Self {
            scope: None,
            levels: RULES.iter().map(|rule| rule.default).chain(custom_levels).collect(),
            mode: Mode::default(),
            retention: Duration::ZERO,
            hash_enabled: true,
            tracking_keys: Arc::default(),
            hash_ignore: Arc::default(),
            quiet_managers: Vec::new(),
            app_protocols: Vec::new(),
            allowed_external_ips: Vec::new(),
            allowed_types: None,
            pool: None,
            profile: None,
        }
    }

    pub fn level(&self, rule: Rule) -> Level {
        self.levels[rule as usize]
    }

    /// The levels of the policy's custom rules, in their order.
    pub fn custom_levels(&self) -> &[Level] {
        &self.levels[RULES.len()..]
    }

    /// `path` is where the overrides stand in the file, with a trailing dot.
    pub(super) fn overridden(
        mut self,
        given: Overrides,
        custom_rules: &[CustomRule],
        path: &str,
    ) -> Result<Self, Invalid> {
        let ids = || RULES.iter().map(|rule| rule.id).chain(custom_rules.iter().map(|rule| &*rule.id));
        for (id, level) in given.rules.into_iter().flatten() {
            let unknown = || Invalid::new(format!("{path}rules.{id}"), unknown_name("rule", id, ids()));
            self.levels[ids().position(|known| known == id).ok_or_else(unknown)?] = *level;
        }
        self.mode = given.mode.unwrap_or(self.mode);
        if let Some(text) = given.retention {
            let retention = humantime::parse_duration(text).ok().filter(|time| *time <= MAX_RETENTION);
            let problem = || format!("{} is not a time such as 7d or 12h, of up to 100 years", quoted(text));
            self.retention = retention.ok_or_else(|| Invalid::new(format!("{path}retention"), problem()))?;
        }
        if let Some(hash) = given.hash {
            self.hash_enabled = hash.enabled.unwrap_or(self.hash_enabled);
            if let Some(patterns) = &hash.ignore {
                self.hash_ignore = Arc::new(Keys::new(patterns));
            }
        }
        if let Some(entries) = given.app_protocols {
            if let Some(index) = entries.iter().position(|entry| !is_qualified_name(&entry.value)) {
                return Err(Invalid::new(format!("{path}appProtocols[{index}].value"), "not a valid appProtocol"));
            }
            self.app_protocols = entries.to_vec();
        }
        if let Some(ranges) = given.allowed_external_ips {
            let parse = |(index, text): (usize, &String)| {
                text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
                    let problem = format!("{} is not an address or a range such as 192.0.2.0/24", quoted(text));
                    Invalid::new(format!("{path}allowedExternalIPs[{index}]"), problem)
                })
            };
            self.allowed_external_ips = ranges.iter().enumerate().map(parse).collect::<Result<_, _>>()?;
        }
        if let Some(managers) = given.quiet_managers {
            self.quiet_managers = managers.to_vec();
        }
        if let Some(types) = given.allowed_types {
            self.allowed_types = Some(types.to_vec());
        }
        Ok(self)
    }
}
