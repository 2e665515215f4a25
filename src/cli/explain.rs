//! `portkeeper explain`.

use std::time::Duration;

use anyhow::Context;

use super::cluster_args::{ClusterArguments, service_name};
use super::{Format, Output, to_json};
use crate::cluster::view::{self, Explanation, Kept, KeptAddress};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// It needn't exist
    #[arg(value_name = "NAMESPACE/NAME")]
    service: String,
    /// For a name without one
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterArguments,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Output> {
    let service = service_name(&arguments.service, arguments.namespace.as_deref())?;
    anyhow::ensure!(arguments.cluster.policy.is_none(), "explain asks the running portkeeper, so it takes no --policy");
    let explanation =
        view::explain(&arguments.cluster.client().await?, &service).await.context("can't ask portkeeper")?;
    let explanation =
        explanation.with_context(|| format!("portkeeper doesn't review {service}: {}", super::UNREVIEWED))?;
    match arguments.output {
        Format::Text => Ok(as_text(&explanation).into()),
        Format::Json => to_json(&explanation).map(Output::from),
    }
}

fn as_text(explanation: &Explanation) -> String {
    let Explanation { service, exists, scope, mode, pool, pool_problem, profile, exceptions, .. } = explanation;
    let port = |kept: &Kept| {
        let until = kept.expires_at.map_or_default(|time| format!(", until {time}"));
        format!("{} for {}{}", kept.node_port, kept.used_for, if kept.forever { ", for good" } else { &until })
    };
    let outcome = |Kept { node_port, used_for, lost, .. }: &Kept| match lost {
        Some(cause) => format!("{used_for} gets a new port, not {node_port}: {cause}"),
        None => format!("{used_for} gets {node_port}"),
    };
    let address = |KeptAddress { kind, addresses, lost }: &KeptAddress| match lost {
        Some(cause) => format!("{kind} {} is not asked for: {cause}", addresses.join(",")),
        None => format!("{kind} {} is asked for again", addresses.join(",")),
    };
    let refusal = pool_problem.iter().map(|problem| format!("the Namespace's claim is refused: {problem}"));
    let retention = humantime::format_duration(Duration::from_secs(explanation.retention_seconds));
    let sections: [(&str, Vec<String>); 12] = [
        ("Service", vec![format!("{service}{}", if *exists { "" } else { " (doesn't exist)" })]),
        ("Scope", scope.iter().cloned().collect()),
        ("Mode", vec![format!("{mode:?}").to_lowercase()]),
        ("Pool", pool.iter().map(ToString::to_string).chain(refusal).collect()),
        ("Profile", profile.iter().cloned().collect()),
        ("Retention", vec![retention.to_string()]),
        ("Exceptions", exceptions.iter().map(ToString::to_string).collect()),
        ("Holds", explanation.held.iter().map(port).collect()),
        ("Reserved", explanation.reserved.iter().map(port).collect()),
        (
            "On recreate",
            explanation.recreate.iter().map(outcome).chain(explanation.addresses.iter().map(address)).collect(),
        ),
        ("Last change", explanation.last_change.iter().cloned().collect()),
        ("Events", explanation.events.clone()),
    ];
    let section = |(title, lines): (&str, Vec<String>)| {
        let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
        let text = if lines.is_empty() { "none".into() } else { lines.join(&format!("\n{:14}", "")) };
        format!("{:14}{text}\n", format!("{title}:"))
    };
    sections.map(section).concat()
}
