//! SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::engine::Finding;
use crate::policy::{Level, Policy, RULES};
use crate::service::ServiceName;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

fn level(level: Level) -> &'static str {
    match level {
        Level::Deny => "error",
        Level::Warn => "warning",
        Level::Off => "none",
    }
}

pub fn in_file(file: &str, line: u64) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), ESCAPED_IN_PATHS));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}}})
}

pub fn in_cluster(service: &ServiceName) -> Value {
    json!({"logicalLocations": [{"name": service.name, "fullyQualifiedName": service.to_string(), "kind": "resource"}]})
}

fn message(service: &ServiceName, text: &str) -> Value {
    // In a SARIF message, `[text](target)` is a link.
    json!({"text": format!("{service}: {text}").replace("](", "\\](")})
}

pub fn result(service: &ServiceName, finding: &Finding, location: Value) -> Value {
    let message = message(service, &format!("{}: {}", finding.path, finding.explanation()));
    json!({"ruleId": finding.rule, "level": level(finding.level), "message": message, "locations": [location]})
}

pub fn note(service: &ServiceName, text: &str, location: Value) -> Value {
    json!({"level": "note", "message": message(service, text), "locations": [location]})
}

pub fn log(policy: &Policy, results: Vec<Value>, notes: Vec<Value>) -> Value {
    let rule = |id: &str, short: &str, full: &str, default| json!({"id": id, "shortDescription": {"text": short}, "fullDescription": {"text": full}, "defaultConfiguration": {"level": level(default)}});
    let builtin = RULES.iter().map(|info| rule(info.id, info.finds, info.why, info.default));
    let custom =
        policy.custom_rules.iter().map(|custom| rule(&custom.id, &custom.message, &custom.message, custom.default));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "portkeeper", "version": env!("CARGO_PKG_VERSION"), "rules": builtin.chain(custom).collect::<Vec<_>>()}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notes}],
            "results": results,
        }],
    })
}
