//! `portkeeper ports`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::json;

use super::cluster_args::ClusterArguments;
use super::{Output, table, to_json};
use crate::cluster::ledger::{Fill, Ledger, Row};
use crate::cluster::record::Usage;
use crate::cluster::transfer::Import;
use crate::document::Source;
use crate::service::ServiceName;
use crate::text::{counted, quoted};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    cluster: ClusterArguments,
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// End reservations
    Release {
        /// A node port, or NAMESPACE/NAME for all of a Service's
        #[arg(required = true, value_name = "PORT|SERVICE")]
        targets: Vec<String>,
    },
    /// Print every held and reserved port, as JSON
    Export,
    /// Reserve the ports of an export, all or none
    Import {
        /// An export, or - for standard input
        file: PathBuf,
        /// Only look for conflicts
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Output> {
    let (client, policy) = arguments.cluster.connect().await?;
    let ledger = Ledger::read(&client, &policy).await.context("can't read the Services and their records")?;
    let text = match arguments.action {
        None => {
            let rows = ledger.rows(&policy);
            let fills = Ledger::fills(&rows, &policy);
            match arguments.output {
                Format::Text => as_text(&rows, &fills)?,
                Format::Json => to_json(&json!({"nodePorts": rows, "usage": fills}))?,
            }
        }
        Some(Action::Release { targets }) => release(&ledger, &targets).await?,
        Some(Action::Export) => to_json(&ledger.export())?,
        Some(Action::Import { file, dry_run }) => {
            let (new, listed) = ledger.import(&Import::read(Source::open(&file)?, &policy)?, &policy, dry_run).await?;
            let verb = if dry_run { "would reserve" } else { "reserved" };
            format!("{verb} {}; {} already in place\n", counted(new, "port"), listed - new)
        }
    };
    Ok(text.into())
}

async fn release(ledger: &Ledger, targets: &[String]) -> anyhow::Result<String> {
    let mut ports = std::collections::BTreeSet::new();
    for target in targets {
        let found = match target.split_once('/') {
            Some((namespace, name)) => {
                ledger.reserved_for(&ServiceName { namespace: namespace.into(), name: name.into() })
            }
            None => vec![
                target
                    .parse()
                    .ok()
                    .with_context(|| format!("{} is neither a port nor NAMESPACE/NAME", quoted(target)))?,
            ],
        };
        if found.is_empty() {
            bail!("nothing is reserved for {}", quoted(target));
        }
        ports.extend(found);
    }
    if let Some(problem) = ports.iter().find_map(|port| ledger.release_problem(*port)) {
        bail!("{problem}");
    }
    let mut text = String::new();
    for port in ports {
        if !ledger.release(port).await.with_context(|| format!("{text}can't release {port}"))? {
            bail!("{text}{port} was taken meanwhile");
        }
        writeln!(text, "released {port}")?;
    }
    Ok(text)
}

fn describe(usage: &Usage) -> String {
    let ports = usage.ports.iter().map(|port| port.to_port(0).to_string());
    ports.chain(usage.health_check.then(|| "health check".to_owned())).collect::<Vec<_>>().join(", ")
}

fn as_text(rows: &[Row], fills: &[Fill]) -> anyhow::Result<String> {
    let cells = rows.iter().map(|row| {
        [
            row.node_port.to_string(),
            format!("{:?}", row.state).to_lowercase(),
            row.usage.map(|usage| usage.service.to_string()).unwrap_or_default(),
            row.usage.map(describe).or(row.problem.map(str::to_owned)).unwrap_or_default(),
            row.pool.unwrap_or_default().to_owned(),
            row.expires_at.map(|time| time.to_string()).unwrap_or_default(),
            row.external.join(","),
        ]
    });
    let mut text = table(["NODEPORT", "STATE", "SERVICE", "PORT", "POOL", "EXPIRES", "EXTERNAL"], cells)? + "\n";
    for Fill { pool, range, size, held, reserved } in fills {
        let name = pool.as_ref().map_or("range".to_owned(), |name| format!("pool {name}"));
        match range.zip(*size) {
            Some((range, size)) => {
                let (used, size) = (held + reserved, size as usize);
                writeln!(
                    text,
                    "{name} {range}: {held} held, {reserved} reserved, {} free ({}% full)",
                    size.saturating_sub(used),
                    100 * used / size
                )?;
            }
            None => writeln!(
                text,
                "{name}: {held} held, {reserved} reserved (set nodePortRange in the policy to see how full it is)"
            )?,
        }
    }
    Ok(text)
}
