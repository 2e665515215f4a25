//! `portkeeper ports` as a table.

use std::fmt::Write;

use crate::cli::table;
use crate::cluster::commands::{AddressRow, Listing, Row};
use crate::cluster::reporting::Fill;
use crate::ports::Usage;
use crate::text::printable;

pub fn as_text(listing: &Listing) -> anyhow::Result<String> {
    let cells = |row: &Row| {
        [
            row.node_port.to_string(),
            format!("{:?}", row.state).to_lowercase(),
            row.usage.as_ref().map_or_default(|usage| usage.service.to_string()),
            row.problem.map(str::to_owned).or(row.usage.as_ref().map(Usage::describe)).unwrap_or_default(),
            row.pool.clone().unwrap_or_default(),
            if row.forever { "never".into() } else { row.expires_at.map_or_default(|time| time.to_string()) },
            if row.details.pending && !row.health_check { "pending".into() } else { row.external.join(",") },
        ]
    };
    let header = ["NODEPORT", "STATE", "SERVICE", "PORT", "POOL", "EXPIRES", "EXTERNAL"];
    let mut text = table(header, listing.node_ports.iter().map(cells))? + "\n";
    if !listing.addresses.is_empty() {
        let cells = |row: &AddressRow| {
            let (state, expiry) =
                (format!("{:?}", row.state).to_lowercase(), row.expires_at.map(|time| time.to_string()));
            [row.address.clone(), state, row.service.to_string(), row.kind.into(), expiry.unwrap_or_default()]
        };
        text +=
            &(table(["ADDRESS", "STATE", "SERVICE", "KIND", "EXPIRES"], listing.addresses.iter().map(cells))? + "\n");
    }
    for Fill { pool, range, size, held, reserved } in &listing.usage {
        let name = pool.as_ref().map_or("range".to_owned(), |name| format!("pool {name}"));
        match range.as_ref().zip(*size) {
            Some((range, size)) => {
                let (used, size) = (held + reserved, size as usize);
                let (free, percent) = (size.saturating_sub(used), 100 * used / size.max(1));
                writeln!(text, "{name} {range}: {held} held, {reserved} reserved, {free} free ({percent}% full)")?;
            }
            None => writeln!(
                text,
                "{name}: {held} held, {reserved} reserved (its size is known once portkeeper has run here)"
            )?,
        }
    }
    for (title, gaps) in [("outside the pools", &listing.unpooled), ("free to claim", &listing.unclaimed)] {
        if let Some(gaps) = gaps {
            writeln!(text, "{title}: {}", if gaps.size() == 0 { "nothing".into() } else { gaps.to_string() })?;
        }
    }
    for refused in &listing.refused_pools {
        writeln!(text, "refused pool of {}: {}", refused.namespace, printable(&refused.problem))?;
    }
    Ok(text)
}
