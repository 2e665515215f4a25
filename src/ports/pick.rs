//! Chooses new ports.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::plan::Planner;
use super::tenancy::Loss;
use super::{Key, Purpose, Time};
use crate::service::{Ranges, Span};

/// Where ports may come from.
#[derive(Clone, Copy, PartialEq)]
pub struct Domain<'a> {
    pub span: Span,
    pub only: Option<&'a Ranges>,
    pub except: Option<&'a Ranges>,
}

pub enum Pick {
    Ports(Vec<i32>),
    /// Writes in flight will decide it.
    Wait,
    /// Only this many can be had.
    Short(usize),
}

/// Why one port is picked before another, most important first. The least is best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    loss: Option<Loss>,
    /// An attempt sticks to the ports that it claimed, in their order.
    preference: Reverse<usize>,
    /// A probe found it allocated, or another write may still come for it.
    is_disputed: bool,
    released_at: Option<Time>,
    /// People pin their ports there, so the API server also draws from it last.
    is_in_low_band: bool,
    /// It would take a probe.
    is_in_doubt: bool,
}

/// The first port above the low band.
fn low_band_end(range: Span) -> i32 {
    range.first + if range.size() <= 16 { 0 } else { (range.size() / 32).clamp(16, 128) }
}

impl Planner<'_> {
    pub(super) fn pick(&self, domain: Domain, count: usize, own: &HashSet<i32>, preferred: &[i32], dice: u32) -> Pick {
        let Span { first, last } = domain.span;
        let split = if domain.only.is_some() { first } else { low_band_end(self.range).clamp(first, last + 1) };
        let start = split + (dice % (last + 1 - split).max(1).unsigned_abs()) as i32;
        let preferences: HashMap<i32, usize> = preferred.iter().rev().copied().zip(1..).collect();
        let others = (start..=last)
            .chain(split..start)
            .chain((first..split).rev())
            .filter(|port| !preferences.contains_key(port));
        let is_allowed = |port: &i32| {
            domain.span.contains(*port)
                && domain.only.is_none_or(|only| only.contains(*port))
                && !domain.except.is_some_and(|except| except.contains(*port))
        };

        let (mut open, mut awaited, mut ideal) = (Vec::new(), Vec::new(), 0);
        for port in preferred.iter().copied().chain(others).filter(|port| is_allowed(port) && !own.contains(port)) {
            let (key, entry) = (Key::Port(port), self.ledger.get(port));
            if entry.is_some_and(|entry| entry.holder.is_some() || entry.is_reserved_for_good(self.now.wall))
                || self.ledger.unreadable.contains_key(&key)
            {
                continue;
            }
            let reservation = entry.and_then(|entry| entry.reservation(self.now.wall));
            let is_refused = self.attempt.refused.contains(&key);
            let cost = Cost {
                loss: reservation.map(|reservation| reservation.loss()),
                preference: Reverse(preferences.get(&port).copied().unwrap_or(0)),
                is_disputed: is_refused || self.rivals(key).next().is_some(),
                is_in_low_band: port < split,
                is_in_doubt: self.needs_probe(key),
                released_at: reservation.and_then(|reservation| reservation.released_at),
            };
            if is_refused && self.attempt.has_waited {
                awaited.push(None);
            } else if self.request.purpose == Purpose::Write && self.is_bound(key) {
                awaited.push(Some(cost.loss.map(Loss::size)));
            } else {
                ideal += usize::from(cost <= Cost::default());
                open.push((cost, port));
            }
            if ideal == count {
                break;
            }
        }
        open.sort_by_key(|(cost, _)| *cost);
        match open.get(count.saturating_sub(1)) {
            None if open.len() + awaited.len() < count => Pick::Short(open.len() + awaited.len()),
            None => Pick::Wait,
            // If the other write fails, it must not have cost a reservation.
            Some((worst, _)) if awaited.iter().flatten().any(|size| *size < worst.loss.map(Loss::size)) => Pick::Wait,
            Some(_) => Pick::Ports(open[..count].iter().map(|(_, port)| *port).collect()),
        }
    }
}
