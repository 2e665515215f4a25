//! `portkeeper check`.

use std::fmt::Write;
use std::path::PathBuf;

use super::{Output, sarif, tell, to_json};
use crate::offline::{Checked, Manifests, Outcome, check};
use crate::policy::{Level, Policy};
use crate::text::{counted, printable};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The previous state: a file or a folder. May be repeated
    #[arg(long, value_name = "PATH")]
    old: Vec<PathBuf>,
    #[arg(long, env = "PORTKEEPER_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The namespace of Services that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// yaml prints the Services as mutated, and the findings on standard error
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Yaml,
    Json,
    Sarif,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Output> {
    let inputs = arguments.paths.iter().chain(&arguments.old).chain(&arguments.policy);
    anyhow::ensure!(inputs.filter(|path| path.as_os_str() == "-").count() <= 1, "standard input can be read only once");
    let policy = Policy::load(arguments.policy.as_deref())?;
    let (new, old) = (Manifests::read(&arguments.paths)?, Manifests::read(&arguments.old)?);
    let outcome = check(&new, &old, &policy, &arguments.namespace)?;
    let text = match arguments.output {
        Format::Text => as_text(&outcome)?,
        Format::Json => to_json(&outcome)?,
        Format::Sarif => to_json(&as_sarif(&outcome, &policy))?,
        Format::Yaml => {
            tell(as_text(&outcome)?.trim_end());
            let document = |checked: &Checked| Ok(format!("---\n{}", serde_saphyr::to_string(&checked.mutated()?)?));
            outcome.services.iter().map(document).collect::<anyhow::Result<_>>()?
        }
    };
    Ok(Output { text, denied: outcome.services.iter().any(|checked| !checked.allowed) })
}

fn as_text(outcome: &Outcome) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    let mut print =
        |file: &str, line: u64, kind: &str, name: &dyn std::fmt::Display, message: &dyn std::fmt::Display| {
            writeln!(text, "{}", printable(&format!("{file}:{line}: {kind} {name}: {message}")))
        };
    for Checked { file, line, name, findings, changes, node_ports, notes, .. } in &outcome.services {
        findings
            .iter()
            .try_for_each(|finding| print(file, finding.line, finding.item.level.name(), name, &finding.item))?;
        changes.iter().try_for_each(|change| print(file, *line, "change", name, change))?;
        node_ports.iter().try_for_each(|change| print(file, *line, "nodeport", name, change))?;
        notes.iter().try_for_each(|note| print(file, note.line, "note", name, &note.item.message))?;
    }
    for removed in &outcome.removed {
        removed
            .node_ports
            .iter()
            .try_for_each(|change| print(removed.file, removed.line, "removed", &removed.name, change))?;
    }
    let findings = outcome.services.iter().flat_map(|checked| &checked.findings);
    writeln!(
        text,
        "{} checked: {} denied, {}, {}",
        counted(outcome.services.len(), "Service"),
        outcome.services.iter().filter(|checked| !checked.allowed).count(),
        counted(findings.filter(|finding| finding.item.level == Level::Warn).count(), "warning"),
        counted(outcome.services.iter().map(|checked| checked.changes.len()).sum(), "change"),
    )?;
    Ok(text)
}

fn as_sarif(outcome: &Outcome, policy: &Policy) -> serde_json::Value {
    let (mut results, mut notes) = (Vec::new(), Vec::new());
    let mut add_note = |name, file, line, text: &str| notes.push(sarif::note(name, text, sarif::in_file(file, line)));
    for checked @ Checked { file, name, .. } in &outcome.services {
        results.extend(
            checked
                .findings
                .iter()
                .map(|finding| sarif::result(name, &finding.item, sarif::in_file(file, finding.line))),
        );
        checked.node_ports.iter().for_each(|change| add_note(name, file, checked.line, &change.to_string()));
        checked.notes.iter().for_each(|note| add_note(name, file, note.line, &note.item.message));
    }
    for removed in &outcome.removed {
        removed
            .node_ports
            .iter()
            .for_each(|change| add_note(&removed.name, removed.file, removed.line, &format!("removed: {change}")));
    }
    sarif::log(policy, results, notes)
}
