//! `portkeeper test`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::Output;
use crate::document::{FileError, Source};
use crate::offline::{Manifests, check, files_under};
use crate::policy::Policy;
use crate::text::{printable, unknown_name};

const USAGE: &str = "write `# expect: pass`, or a list such as `# expect: deny no-ports, warn external-ips`";

#[derive(clap::Args)]
#[command(after_help = "A case is a manifest with a comment that lists all its findings:\n  \
    # expect: deny node-port-shared, warn external-ips\n  # expect: pass\n\
    NAME.old.yaml beside NAME.yaml makes the case an update.")]
pub struct Arguments {
    /// Cases, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, env = "PORTKEEPER_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Output> {
    let policy = Policy::load(arguments.policy.as_deref())?;
    let policy_file = arguments.policy.as_ref().and_then(|path| path.canonicalize().ok());
    let is_old = |file: &Path| file.with_extension("").extension().is_some_and(|extension| extension == "old");
    let (mut text, mut passed, mut failed) = (String::new(), 0, 0);
    for path in &arguments.paths {
        for file in files_under(path)?
            .iter()
            .filter(|file| !is_old(file) && (policy_file.is_none() || file.canonicalize().ok() != policy_file))
        {
            let problems = run_case(file, &policy)?;
            *if problems.is_empty() { &mut passed } else { &mut failed } += 1;
            writeln!(
                text,
                "{} {}",
                if problems.is_empty() { "ok  " } else { "FAIL" },
                printable(&file.display().to_string())
            )?;
            problems.iter().try_for_each(|problem| writeln!(text, "       {}", printable(problem)))?;
        }
    }
    anyhow::ensure!(passed + failed > 0, "found no cases");
    writeln!(text, "{passed} passed, {failed} failed")?;
    Ok(Output { denied: failed > 0, ..text.into() })
}

fn run_case(file: &Path, policy: &Policy) -> Result<Vec<String>, FileError> {
    let source = Source::open(file)?;
    let expected = expectations(&source, policy)?;
    let old_file = file.with_extension(format!("old.{}", file.extension().unwrap_or_default().display()));
    let new = Manifests::from_source(&source)?;
    let old = if old_file.exists() { Manifests::from_source(&Source::open(&old_file)?)? } else { Manifests::default() };
    let services = check(&new, &old, policy)?.services;
    if services.is_empty() {
        return Err(FileError::new(&source.name, None, "the case holds no Service"));
    }
    let (mut found, mut problems) = (BTreeSet::new(), Vec::new());
    for finding in services.iter().flat_map(|checked| &checked.findings) {
        let key = format!("{} {}", finding.item.level.name(), finding.item.rule);
        if !expected.contains(&key) {
            problems.push(format!(
                "unexpected at line {}: {} {}",
                finding.line,
                finding.item.level.name(),
                finding.item
            ));
        }
        found.insert(key);
    }
    problems.extend(expected.difference(&found).map(|key| format!("missing: {key}")));
    // A case that silently skipped its scope would prove nothing.
    problems.extend(
        services
            .iter()
            .filter_map(|checked| checked.undecided_scope.as_ref())
            .map(|scope| format!("scope {scope} needs the case's Namespace")),
    );
    Ok(problems)
}

fn expectations(source: &Source, policy: &Policy) -> Result<BTreeSet<String>, FileError> {
    let mut expected = None;
    for (line, text) in (1..).zip(source.text.lines()) {
        let Some(list) =
            text.trim_start().strip_prefix('#').and_then(|comment| comment.trim_start().strip_prefix("expect:"))
        else {
            continue;
        };
        let expected: &mut BTreeSet<String> = expected.get_or_insert_default();
        for item in list.split(',') {
            match item.split_whitespace().collect::<Vec<_>>()[..] {
                ["pass"] => {}
                [level @ ("deny" | "warn"), id] if policy.rule_ids().any(|known| known == id) => {
                    expected.insert(format!("{level} {id}"));
                }
                ["deny" | "warn", id] => {
                    return Err(FileError::new(&source.name, Some(line), unknown_name("rule", id, policy.rule_ids())));
                }
                _ => return Err(FileError::new(&source.name, Some(line), USAGE)),
            }
        }
    }
    expected.ok_or_else(|| FileError::new(&source.name, None, format!("the case expects nothing; {USAGE}")))
}
