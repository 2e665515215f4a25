//! `portkeeper audit`.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::cluster_args::{ClusterArguments, FilterArguments};
use super::{Output, progress_bar, sarif, table, to_json};
use crate::cluster::Error;
use crate::cluster::commands::audit::{self, Audit};
use crate::cluster::reporting::{Audited, Totals};
use crate::cluster::view::{self, AuditView, Topic};
use crate::engine::is_denied;
use crate::policy::{Granted, Level, Policy};
use crate::text::{counted, printable, unknown_name};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cluster: ClusterArguments,
    #[command(flatten)]
    filter: FilterArguments,
    /// Only findings of these rules
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    rule: Vec<String>,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

type ByNamespace<'a> = BTreeMap<&'a str, Totals>;

pub async fn run(arguments: Arguments) -> anyhow::Result<Output> {
    let (client, policy) = arguments.cluster.connect().await?;
    let filter = arguments.filter.resolve(&client).await?;
    let view: Option<AuditView> = match filter.namespace.as_ref().filter(|_| policy.is_none()) {
        Some(namespace) => view::ask(&client, namespace, Topic::Audit)
            .await
            .or_else(Error::unless_forbidden)
            .context("can't ask portkeeper")?,
        None => None,
    };
    let policy = if view.is_some() { Policy::load(None)? } else { ClusterArguments::or_default(policy)? };
    let known: Vec<&str> =
        view.as_ref().map_or(policy.rule_ids().collect(), |view| view.rules.iter().map(|id| &**id).collect());
    if let Some(id) = arguments.rule.iter().find(|id| !known.contains(&id.as_str())) {
        bail!("{}", unknown_name("rule", id, known));
    }
    let bar = progress_bar("Services")?;
    let progress = |done, remaining: Option<i64>| {
        bar.set_length(done as u64 + remaining.unwrap_or(0).unsigned_abs());
        bar.set_position(done as u64);
    };
    let audit = match view {
        Some(view) => audit::complete(&client, view, &filter).await,
        None => audit::run(&client, &policy, &arguments.cluster.install_namespace, &filter, progress).await,
    };
    drop(bar);
    let is_too_wide = filter.namespace.is_none() && audit.as_ref().is_err_and(|error| error.status() == Some(403));
    let mut audit = audit.context(if is_too_wide {
        "can't list the Services; choose a namespace with -n"
    } else {
        "can't list the Services"
    })?;
    if !arguments.rule.is_empty() {
        audit.keep_rules(&arguments.rule);
    }

    let (mut totals, mut by_namespace) = (Totals::default(), ByNamespace::new());
    for Audited { name, inspection, .. } in &audit.services {
        totals.add(inspection);
        by_namespace.entry(&name.namespace).or_default().add(inspection);
    }
    let text = match arguments.output {
        Format::Text => as_text(&audit, &totals, &by_namespace)?,
        Format::Json => to_json(&json!({
            "serviceCount": audit.service_count,
            "totals": totals,
            "byNamespace": by_namespace,
            "services": audit.services,
            "unreadable": audit.unreadable,
            "unlisted": audit.unlisted,
            "exceptions": audit.exceptions,
            "refusedPools": audit.refused_pools,
        }))?,
        Format::Sarif => to_json(&as_sarif(&audit, &by_namespace, &policy))?,
    };
    let denied = audit.services.iter().any(|service| is_denied(&service.inspection.findings));
    Ok(Output { denied, ..text.into() })
}

/// What is reported beside the findings, each with its kind.
fn remarks(Audited { inspection, .. }: &Audited) -> impl Iterator<Item = (&'static str, String)> {
    let changes = inspection.changes.iter().map(|change| ("change", format!("the next write would {change}")));
    let stale =
        inspection.stale_hash.then(|| ("stale", "the stored hash is stale; the next write renews it".to_owned()));
    let twins = inspection
        .drifted_twins
        .iter()
        .map(|port| ("twins", format!("the twins on port {port} differ from the last-applied annotation")));
    let held_back = inspection
        .held_back
        .iter()
        .map(|change| ("held", format!("but for its quiet manager, a write would {change}")));
    changes.chain(held_back).chain(stale).chain(twins)
}

/// What isn't about one Service's findings.
fn general_remarks(audit: &Audit, by_namespace: &ByNamespace) -> impl Iterator<Item = String> {
    let exceptions = audit.exceptions.iter().map(|granted @ Granted { exception, expired }| {
        let kind = if *expired { "expired" } else { "exception" };
        format!("{kind} {}/{}: {granted}", exception.namespace, exception.name.as_deref().unwrap_or("*"))
    });
    let refused =
        audit.refused_pools.iter().map(|one| format!("pool {}: the claim is refused: {}", one.namespace, one.problem));
    let outside = by_namespace.iter().filter(|(_, totals)| totals.ports_outside_pool > 0).map(|(namespace, totals)| {
        format!("pool {namespace}: it keeps {} from before the pools", counted(totals.ports_outside_pool, "port"))
    });
    exceptions.chain(refused).chain(outside)
}

fn as_text(audit: &Audit, totals: &Totals, by_namespace: &ByNamespace) -> anyhow::Result<String> {
    let mut text = String::new();
    for service in &audit.services {
        let findings = service.inspection.findings.iter().map(|finding| (finding.level.name(), finding.to_string()));
        for (kind, message) in findings.chain(remarks(service)) {
            writeln!(text, "{}", printable(&format!("{kind} {}: {message}", service.name)))?;
        }
    }
    for remark in general_remarks(audit, by_namespace) {
        writeln!(text, "{}", printable(&remark))?;
    }
    for problem in &audit.unreadable {
        writeln!(text, "unreadable {}", printable(problem))?;
    }
    let mut rows = Vec::new();
    for (namespace, totals) in by_namespace {
        for (rule, levels) in &totals.by_rule {
            rows.extend(
                levels.iter().map(|(level, count)| {
                    [rule.clone(), level.name().into(), namespace.to_string(), count.to_string()]
                }),
            );
        }
    }
    if !rows.is_empty() {
        rows.sort();
        writeln!(text, "\n{}", table(["RULE", "LEVEL", "NAMESPACE", "FINDINGS"], rows)?)?;
    }
    let count = |level| totals.by_rule.values().filter_map(|levels| levels.get(&level)).sum();
    writeln!(
        text,
        "{} audited: {}, {}, {} to change, {} with a stale hash, {} with drifted twins",
        counted(audit.service_count, "Service"),
        counted(count(Level::Deny), "denial"),
        counted(count(Level::Warn), "warning"),
        totals.would_change,
        totals.stale_hashes,
        totals.drifted_twins,
    )?;
    text.extend(omission(audit).map(|line| line + "\n"));
    Ok(text)
}

fn as_sarif(audit: &Audit, by_namespace: &ByNamespace, policy: &Policy) -> Value {
    let mut log = sarif::Log::default();
    for service @ Audited { name, inspection, .. } in &audit.services {
        inspection.findings.iter().for_each(|finding| log.add_finding(name, finding, sarif::in_cluster(name)));
        remarks(service).for_each(|(_, text)| log.add_note(&format!("{name}: {text}"), Some(sarif::in_cluster(name))));
    }
    general_remarks(audit, by_namespace).chain(omission(audit)).for_each(|text| log.add_note(&text, None));
    log.finish(policy)
}

fn omission(audit: &Audit) -> Option<String> {
    let unlisted = audit.unlisted.join(", ");
    (!unlisted.is_empty()).then(|| format!("the wiring was judged without what could not be listed: {unlisted}"))
}
