//! `portkeeper ports`.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::json;

use super::cluster_args::ClusterArguments;
use super::{Output, table, tell, to_json};
use crate::cluster::commands::{Import, Intent, Row, Snapshot};
use crate::cluster::reporting::Fill;
use crate::document::Source;
use crate::ports::Usage;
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
    let intent = match arguments.action {
        Some(Action::Release { .. } | Action::Import { dry_run: false, .. }) => Intent::Edit,
        _ => Intent::Read,
    };
    let read = async || {
        let snapshot = Snapshot::read(&client, &policy, &arguments.cluster.install_namespace, intent).await;
        snapshot.context("can't read the Services and their records")
    };
    let text = match &arguments.action {
        None => {
            let snapshot = read().await?;
            let (rows, fills) = (snapshot.rows(&policy), snapshot.fills(&policy));
            match arguments.output {
                Format::Text => as_text(&rows, &fills)?,
                Format::Json => to_json(&json!({"nodePorts": rows, "usage": fills}))?,
            }
        }
        Some(Action::Release { targets }) => release(&read().await?, targets).await?,
        Some(Action::Export) => to_json(&read().await?.export())?,
        Some(Action::Import { file, dry_run }) => {
            // The file may be a pipe that takes its time, and the cluster moves on meanwhile.
            let (import, snapshot) = (Import::read(Source::open(file)?, &policy)?, read().await?);
            let (new, listed) = snapshot.import(&import, &policy, *dry_run).await?;
            if let Some((range, count @ 1..)) = snapshot.range.map(|range| (range, import.outside(range))) {
                tell(format_args!(
                    "note: {} can't be restored while the API server's range is {range}",
                    counted(count, "port")
                ));
            }
            let verb = if *dry_run { "would reserve" } else { "reserved" };
            format!("{verb} {}; {} already in place\n", counted(new, "port"), listed - new)
        }
    };
    Ok(text.into())
}

async fn release(snapshot: &Snapshot, targets: &[String]) -> anyhow::Result<String> {
    let mut ports = std::collections::BTreeSet::new();
    for target in targets {
        let found = match target.split_once('/') {
            Some((namespace, name)) => {
                snapshot.reserved_for(&ServiceName { namespace: namespace.into(), name: name.into() })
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
    if let Some(problem) = ports.iter().find_map(|port| snapshot.release_problem(*port)) {
        bail!("{problem}");
    }
    let (mut text, mut result) = (String::new(), Ok(()));
    for port in ports {
        result = snapshot.release(port).await.with_context(|| format!("{text}can't release {port}"));
        if result.is_err() {
            break;
        }
        writeln!(text, "released {port}")?;
    }
    let published =
        snapshot.publish().await.with_context(|| format!("{text}but a replica may take a moment to notice"));
    result.and(published).and(Ok(text))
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
            row.usage.as_ref().map(|usage| usage.service.to_string()).unwrap_or_default(),
            row.usage.as_ref().map(describe).or(row.problem.map(str::to_owned)).unwrap_or_default(),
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
                "{name}: {held} held, {reserved} reserved (its size is known once portkeeper has run here)"
            )?,
        }
    }
    Ok(text)
}
