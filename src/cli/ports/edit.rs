//! `ports release`, `move` and `reserve`. Each checks all that it can before it changes anything.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};

use crate::cli::cluster_args::service_name;
use crate::cli::tell;
use crate::cluster::Error;
use crate::cluster::commands::Snapshot;
use crate::policy::Policy;
use crate::ports::Key;
use crate::service::{Metadata, ServiceName, Span};
use crate::text::quoted;

fn numbers(snapshot: &Snapshot, keys: &[Key]) -> String {
    keys.iter().map(|key| snapshot.label(*key)).collect::<Vec<_>>().join(", ")
}

/// Says what was done, also if it stops half way.
async fn for_each(
    snapshot: &Snapshot,
    ports: impl IntoIterator<Item = Key>,
    (verb, done): (&str, impl Fn(String) -> String),
    edit: impl AsyncFn(Key) -> Result<(), Error>,
) -> anyhow::Result<String> {
    let (mut text, mut result) = (String::new(), Ok(()));
    for port in ports {
        result = edit(port).await.with_context(|| format!("{text}can't {verb} {}", snapshot.label(port)));
        if result.is_err() {
            break;
        }
        text += &format!("{}\n", done(snapshot.label(port)));
    }
    let published =
        snapshot.publish().await.with_context(|| format!("{text}but a replica may take a moment to notice"));
    result.and(published).and(Ok(text))
}

pub async fn release(snapshot: &Snapshot, targets: &[String], namespace: Option<&str>) -> anyhow::Result<String> {
    let within = namespace.map(|namespace| snapshot.reserved_in(namespace));
    let mut ports = BTreeSet::new();
    for target in targets {
        let found = match (target.parse(), target.parse()) {
            (Ok(port), _) => vec![Key::Port(port)],
            (_, Ok(address)) => snapshot.keys_of(address),
            _ => {
                let neither = || format!("{} is neither a port nor NAMESPACE/NAME, nor an address", quoted(target));
                snapshot.reserved_for(&service_name(target, namespace).ok().with_context(neither)?)
            }
        };
        ensure!(!found.is_empty(), "nothing is reserved for {}", quoted(target));
        ports.extend(found);
    }
    if let Some(problem) = ports.iter().find_map(|port| snapshot.release_problem(*port)) {
        bail!("{problem}");
    }
    if let Some((namespace, within)) = namespace.zip(within) {
        if let Some(port) = ports.iter().find(|port| !within.contains(port)) {
            bail!("{} is not reserved in {namespace}", snapshot.label(*port));
        }
        ensure!(!within.is_empty(), "nothing is reserved in {namespace}");
        ports.extend(within.into_iter().filter(|_| targets.is_empty()));
    }
    for_each(snapshot, ports, ("release", |port| format!("released {port}")), async |port| snapshot.release(port).await)
        .await
}

pub async fn hand_over(snapshot: &Snapshot, old: &ServiceName, new: &ServiceName) -> anyhow::Result<String> {
    ensure!(old != new, "the two names are the same");
    let (held, ports, others) = (snapshot.held_by(old), snapshot.reserved_for(old), snapshot.held_by(new));
    ensure!(
        held.is_empty(),
        "{old} still holds {}; delete it first, and its ports stay reserved",
        numbers(snapshot, &held)
    );
    ensure!(!ports.is_empty(), "nothing is reserved for {old}");
    ensure!(
        others.is_empty(),
        "{new} already holds {}; delete it, move the ports and create it again, or type {} into it",
        numbers(snapshot, &others),
        numbers(snapshot, &ports)
    );
    for port in &ports {
        if let Some(pool) = snapshot.foreign_pool(*port, new) {
            tell(format_args!("note: {port} is in {pool}, which has one port less while {new} keeps it"));
        }
    }
    let done = |port| format!("moved {port} to {new}");
    for_each(snapshot, ports, ("move", done), async |port| snapshot.hand_over(port, new).await).await
}

pub async fn reserve(
    snapshot: &Snapshot,
    policy: &Policy,
    port: i32,
    service: &ServiceName,
    forever: bool,
) -> anyhow::Result<String> {
    let range = snapshot.range.unwrap_or(Span::ALL_PORTS).narrowed(policy.node_port_range);
    ensure!(range.contains(port), "{port} is outside the range {range}");
    let port = Key::Port(port);
    if let Some(problem) = snapshot.conflict(port, service) {
        bail!("{problem}");
    }
    let (held, reserved) = (snapshot.held_by(service), snapshot.reserved_for(service));
    let is_own = held.contains(&port) || reserved.contains(&port);
    if let Some(pool) = snapshot.foreign_pool(port, service).filter(|_| !is_own) {
        bail!("{port} is in {pool}");
    }
    ensure!(forever || !held.contains(&port), "{service} holds {port} already; only --forever would add to that");
    let mut metadata = Metadata::default();
    (metadata.namespace, metadata.name) = (service.namespace.as_str().into(), service.name.as_str().into());
    let retention = policy.select(&metadata, snapshot.tenants.get(&service.namespace)).settings.retention;
    ensure!(forever || !retention.is_zero(), "the retention for {service} is 0s, so only --forever would last");

    let others: Vec<Key> = held.into_iter().chain(reserved).filter(|key| key.port().is_some()).collect();
    if !is_own && !others.is_empty() {
        tell(format_args!(
            "note: {service} also has {}; {port} goes to a port that has none, or that types it",
            numbers(snapshot, &others)
        ));
    }
    let lasting = if forever { "good".into() } else { humantime::format_duration(retention).to_string() };
    let done = |port| format!("reserved {port} for {service}, for {lasting}");
    for_each(snapshot, [port], ("reserve", done), async |port| {
        snapshot.reserve(port, service, retention, forever).await
    })
    .await
}
