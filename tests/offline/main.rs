//! Everything that needs no cluster.

#[path = "../support/mod.rs"]
pub mod support;

mod check;
mod commands;
mod custom_rules;
mod mutations;
mod policy;
mod properties;
mod rules;
mod serve;
mod tls;

use portkeeper::admission::{Review, Subject};
use portkeeper::document::Source;
use portkeeper::engine::{Draft, Facts, Finding, Stage, is_denied};
use portkeeper::policy::Policy;
use serde_json::{Value, json};

use support::process::{Run, portkeeper, run};

/// Runs the binary from the project's root. `arguments` are split at spaces.
fn cli(arguments: &str, input: impl AsRef<[u8]>) -> Run {
    run(portkeeper().args(arguments.split_whitespace()), input)
}

fn parse_policy(text: &str) -> Policy {
    Policy::parse(&Source::new("policy.yaml", text)).unwrap()
}

struct Admitted {
    /// With the patch applied.
    service: Value,
    patch: Value,
    findings: Vec<Finding>,
}

impl Admitted {
    /// Such as `deny no-ports, warn external-ips`.
    fn verdict(&self) -> String {
        self.findings
            .iter()
            .map(|finding| format!("{} {}", finding.level.name(), finding.rule))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// Takes a write through the engine, as read from a review.
fn admit(policy: &Policy, service: &Value, old: Option<&Value>) -> Admitted {
    let body = support::services::review(service, old).to_string();
    let Subject::Service(request) = Review::parse(body.as_bytes()).unwrap().subject else {
        panic!("unreadable: {service}")
    };
    let mut draft =
        Draft::new(request.write(Stage::Mutating), policy, policy.select(&request.service.metadata, None).settings);
    let mut findings = draft.decide(Facts::default(), |_| request.custom_input());
    if !is_denied(&findings) {
        // Custom rules are the validator's.
        let mut validated = Draft::new(request.write(Stage::Validating), policy, draft.settings);
        let is_custom = |finding: &Finding| policy.custom_rules.iter().any(|rule| rule.id == finding.rule);
        findings.extend(validated.decide(Facts::default(), |_| request.custom_input()).into_iter().filter(is_custom));
    }
    let (patch, mut service) = (json!(draft.edits()), service.clone());
    json_patch::patch(&mut service, &serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap()).unwrap();
    Admitted { service, patch, findings }
}
