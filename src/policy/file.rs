//! The policy file as it is written. The doc comments become the JSON Schema's descriptions.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::Deserialize;

use super::keep::KeepFile;
use super::selector::LabelSelector;
use super::{Exception, Level, Profile};
use crate::service::{Ranges, ServiceType, Span};

/// Declares a struct with the settings that both the policy and a scope can give.
/// serde can't reject unknown keys beside a flattened struct.
macro_rules! with_settings {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        $(#[$meta])*
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        pub struct $name {
            /// The level of each rule, by id.
            pub rules: Option<BTreeMap<String, Level>>,
            pub mode: Option<Mode>,
            /// How long a port stays reserved after a Service gives it up, such as 7d or 12h.
            pub retention: Option<String>,
            /// The addresses that a recreated Service asks for again.
            pub keep: Option<KeepFile>,
            pub hash: Option<HashFile>,
            /// Field managers whose Services gain nothing but their node ports.
            pub quiet_managers: Option<Vec<String>>,
            /// When to fill an appProtocol. Replaces the built-in entries; the first match wins.
            pub app_protocols: Option<Vec<AppProtocol>>,
            /// Addresses and CIDR ranges that the external-ips rule accepts.
            #[serde(rename = "allowedExternalIPs")]
            pub allowed_external_ips: Option<Vec<String>>,
            /// Types that the service-type-allowed rule accepts.
            pub allowed_types: Option<Vec<ServiceType>>,
            $($own)*
        }

        impl $name {
            pub(super) fn overrides(&self) -> Overrides<'_> {
                Overrides {
                    rules: self.rules.as_ref(),
                    mode: self.mode,
                    retention: self.retention.as_deref(),
                    keep: self.keep.as_ref(),
                    hash: self.hash.as_ref(),
                    quiet_managers: self.quiet_managers.as_deref(),
                    app_protocols: self.app_protocols.as_deref(),
                    allowed_external_ips: self.allowed_external_ips.as_deref(),
                    allowed_types: self.allowed_types.as_deref(),
                }
            }
        }
    };
}

pub(super) struct Overrides<'f> {
    pub rules: Option<&'f BTreeMap<String, Level>>,
    pub mode: Option<Mode>,
    pub retention: Option<&'f str>,
    pub keep: Option<&'f KeepFile>,
    pub hash: Option<&'f HashFile>,
    pub quiet_managers: Option<&'f [String]>,
    pub app_protocols: Option<&'f [AppProtocol]>,
    pub allowed_external_ips: Option<&'f [String]>,
    pub allowed_types: Option<&'f [ServiceType]>,
}

with_settings! {
    /// A portkeeper policy. Every key is optional.
    #[schemars(title = "portkeeper policy")]
    PolicyFile {
        /// Narrows the API server's range of node ports, and tells `check` what it is.
        pub node_port_range: Option<Span>,
        /// Where Namespaces may claim pools with an annotation. Nobody else draws from it.
        pub namespace_pools: Option<Ranges>,
        /// Each lifts one rule, on top of whichever scope matches.
        pub exceptions: Option<Vec<Exception>>,
        /// The first scope that matches a Service overrides the settings above.
        pub scopes: Option<Vec<ScopeFile>>,
        pub custom_rules: Option<Vec<CustomRuleFile>>,
        /// Your own profiles. One with a built-in name replaces it.
        pub profiles: Option<BTreeMap<String, Profile>>,
    }
}

with_settings! {
    ScopeFile {
        /// Shown in messages and metrics. scope-1, scope-2 and so on unless given.
        pub name: Option<String>,
        /// All that are given must hold.
        #[serde(rename = "match")]
        pub matcher: Option<MatchFile>,
        /// Where these Services, and no others, draw their node ports from: one range or several.
        pub node_port_pool: Option<Ranges>,
        /// The profile of Services that don't request one themselves.
        pub profile: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Change Services and deny faults.
    #[default]
    Enforce,
    /// Change Services; denials become warnings.
    Warn,
    /// Change nothing, only report.
    Observe,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HashFile {
    pub enabled: Option<bool>,
    /// Label and annotation keys to leave out, beside the built-in ones. `*` matches any text.
    pub ignore: Option<Vec<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MatchFile {
    /// Matches anywhere in the namespace's name unless anchored.
    pub namespace_regex: Option<String>,
    pub namespace_selector: Option<LabelSelector>,
    pub object_selector: Option<LabelSelector>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CustomRuleFile {
    pub id: String,
    /// deny unless given.
    pub level: Option<Level>,
    /// CEL over object, oldObject, request, namespaceObject and variables. True passes.
    pub expression: String,
    pub message: Option<String>,
    /// CEL that gives the message. If it fails, `message` is used.
    pub message_expression: Option<String>,
    /// Each may use those before it.
    #[serde(default)]
    pub variables: Vec<VariableFile>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VariableFile {
    pub name: String,
    pub expression: String,
}

/// Fills `value` on a TCP port that has one of the names or one of the numbers.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AppProtocol {
    pub value: String,
    #[serde(default)]
    pub names: Vec<String>,
    /// Compared with both port and targetPort.
    #[serde(default)]
    pub ports: Vec<NonZeroU16>,
    pub when: Option<Evidence>,
}

/// Further evidence, of which one piece must hold.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Evidence {
    #[serde(default)]
    pub ports: Vec<NonZeroU16>,
    /// Annotation keys on the Service.
    #[serde(default)]
    pub annotations: Vec<String>,
    #[serde(default)]
    pub owner_kinds: Vec<String>,
    #[serde(default)]
    pub profiles: Vec<String>,
}
