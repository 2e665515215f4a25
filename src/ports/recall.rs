//! The node ports that a Service once had, and why it can't have one back.

use std::cmp::Reverse;

use super::{End, Entry, Ledger, Tenancy, Time};
use crate::engine::Remembered;
use crate::policy::Span;
use crate::service::ServiceName;

/// Latest first. Ports that the Service holds, or that `is_known`, are for inheritance to hand on.
pub fn recall(
    ledger: &Ledger,
    service: &ServiceName,
    is_known: impl Fn(i32) -> bool,
    range: Span,
    now: Time,
) -> Vec<Remembered> {
    let (held, gone): (Vec<_>, Vec<_>) =
        ledger.entries_of(service).partition(|(port, _)| is_known(*port) || ledger.holds(service, *port));
    let mut had: Vec<(i32, &Entry, &Tenancy)> =
        gone.into_iter().filter_map(|(port, entry)| Some((port, entry, entry.record.of(service)?))).collect();
    // Who asks for no retention doesn't want to hear that it has passed.
    had.retain(|(.., tenancy)| tenancy.retention_seconds > 0);
    // Only tenancies that came in together, from an export or another cluster, are left to the clock.
    had.sort_by_key(|(.., tenancy)| Reverse((tenancy.position, tenancy.is_held(), tenancy.released_at)));
    let last = had.first().map(|(.., tenancy)| tenancy.position);
    let is_last = |tenancy: &Tenancy| Some(tenancy.position) == last;
    let last_ports = had.iter().filter(|(.., tenancy)| is_last(tenancy)).map(|(.., tenancy)| tenancy.usage.ports.len());
    let had_one_port = held.is_empty() && last_ports.sum::<usize>() == 1;

    let mut memory = Vec::new();
    for (node_port, entry, tenancy) in had {
        let taker = entry.holder.as_ref().or(entry.record.current(now)).filter(|taker| taker.service() != service);
        let lost = match (tenancy.end(now), taker) {
            (Some(End::Expired), _) => {
                Some(format!("its reservation expired at {}", tenancy.expires_at.unwrap_or(now)))
            }
            (Some(End::Released), _) => Some("its reservation was released".to_owned()),
            (None, Some(taker)) => Some(format!("{} has taken it", taker.service())),
            (None, None) => (!range.contains(node_port)).then(|| format!("it is outside the range {range}")),
        };
        let ports = tenancy.usage.ports.iter().map(|used| Some(used.to_port(node_port)));
        memory.extend(ports.chain(tenancy.usage.health_check.then_some(None)).map(|port| Remembered {
            node_port,
            was_only_port: had_one_port && is_last(tenancy) && port.is_some(),
            port,
            lost: lost.clone(),
        }));
    }
    memory
}

/// What both the warning and the Event say.
pub fn describe_loss(place: &str, node_port: i32, cause: &str) -> String {
    format!("{place} lost NodePort {node_port} and gets a new one: {cause}")
}
