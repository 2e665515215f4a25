//! Decides which port to pick next. No I/O.

use std::time::Duration;

use foldhash::HashSet;

use super::cache::Cache;
use super::record::Time;
use crate::policy::{Policy, Span};

/// After this long, a claim that hasn't become a Service may be taken when nothing else is free.
/// Just after the records are first defined, the API server holds back each new one for 2 s.
pub const CLAIM_GRACE: Duration = Duration::from_secs(3);
/// The low band of the default range, 30000-32767.
const DEFAULT_LOW_BAND: Span = Span { first: 30_000, last: 30_085 };

/// The ports that one Service may be given.
#[derive(Debug)]
pub struct Domain {
    span: Span,
    /// Below this is the low band, where people pin their ports.
    preferred_from: i32,
    pools: Vec<Span>,
    /// Whether the span is all there is, so that a reservation must yield when it is full.
    is_complete: bool,
    /// Whether the API server must not draw instead, because it knows nothing of pools.
    pub is_binding: bool,
}

#[derive(Debug, PartialEq)]
pub enum Choice {
    Free(Vec<i32>),
    /// A port under an abandoned claim, or the oldest reservation.
    TakeOver(i32),
    /// Writes in flight will decide it.
    Wait,
    Exhausted,
}

/// The size of the band that the API server draws from last.
fn low_band(span: Span) -> i32 {
    if span.size() <= 16 { 0 } else { (span.size() / 32).clamp(16, 128) }
}

impl Domain {
    /// `None` if nothing is known about the range that would make a pick safe.
    pub fn new(policy: &Policy, pool: Option<Span>, seen: Option<Span>, has_seen_draw: bool) -> Option<Self> {
        if let Some(span) = pool {
            return Some(Self {
                span,
                preferred_from: span.first,
                pools: Vec::new(),
                is_complete: true,
                is_binding: true,
            });
        }
        let pools: Vec<Span> = policy.pools().map(|(_, pool)| pool).collect();
        if let Some(span) = policy.node_port_range {
            let is_binding = !pools.is_empty();
            return Some(Self {
                span,
                preferred_from: span.first + low_band(span),
                pools,
                is_complete: true,
                is_binding,
            });
        }
        let span = seen?;
        let preferred_from = match (DEFAULT_LOW_BAND.contains(span.first), DEFAULT_LOW_BAND.contains(span.last)) {
            // Only pins were seen, and the API server stays clear of them by itself.
            (true, true) if !has_seen_draw => return None,
            (true, false) => DEFAULT_LOW_BAND.last + 1,
            _ => span.first + low_band(span),
        };
        Some(Self { span, preferred_from, pools, is_complete: false, is_binding: false })
    }

    /// The preferred ports from a random start, then the low band from the top.
    fn ports(&self) -> impl Iterator<Item = i32> {
        let Span { first, last } = self.span;
        let split = self.preferred_from.min(last);
        let start = fastrand::i32(split..=last);
        let ports = (start..=last).chain(split..start).chain((first..split).rev());
        ports.filter(|port| !self.pools.iter().any(|pool| pool.contains(*port)))
    }

    /// Chooses up to `count` ports, none of them in `avoid`. Unless `is_patient`, every claim
    /// counts as abandoned.
    pub fn choose(&self, cache: &Cache, count: usize, avoid: &HashSet<i32>, is_patient: bool, now: Time) -> Choice {
        let unheld = || self.ports().filter(|port| !avoid.contains(port) && cache.inventory.holder(*port).is_none());
        let is_free = |port: &i32| {
            !cache.records.contains_key(port) && !cache.releases.contains_key(port) && !cache.picking.contains_key(port)
        };
        let free: Vec<i32> = unheld().filter(is_free).take(count).collect();
        if !free.is_empty() {
            return Choice::Free(free);
        }
        // Claimed ports go before reserved ones, or forged reviews could push reservations out.
        let mut candidates = Vec::new();
        for port in unheld().filter(|port| cache.records.get(port).is_none_or(|stored| stored.record.is_ok())) {
            let reservation = cache.reservation(port, now);
            if reservation.is_some() && !self.is_complete {
                continue;
            }
            let claimed_at = cache.record(port).and_then(|record| record.claim.as_ref()).map(|claim| claim.claimed_at);
            let is_unsettled =
                cache.releases.contains_key(&port) || reservation.is_some_and(|tenancy| tenancy.is_held());
            let is_busy = cache.picking.contains_key(&port) || is_unsettled;
            let is_fresh = claimed_at.is_some_and(|at| now.since(at) < CLAIM_GRACE);
            let age = reservation.map_or(claimed_at, |tenancy| tenancy.released_at.or(Some(now)));
            candidates.push((reservation.is_some(), is_busy || (is_fresh && is_patient), is_fresh, age, port));
        }
        match candidates.into_iter().min() {
            None => Choice::Exhausted,
            Some((_, true, ..)) => Choice::Wait,
            Some((.., port)) => Choice::TakeOver(port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ports that are picked from when only `first` to `last` has been seen, in order.
    fn order(first: i32, last: i32, has_seen_draw: bool) -> Option<Vec<i32>> {
        let domain = Domain::new(&Policy::load(None).unwrap(), None, Some(Span { first, last }), has_seen_draw)?;
        Some(domain.ports().collect())
    }

    #[test]
    fn an_unknown_range_is_not_left_and_its_low_band_goes_last() {
        let ports = order(30_005, 30_095, true).unwrap();
        assert!(ports[..10].iter().all(|port| (30_086..=30_095).contains(port)));
        assert_eq!(ports[10..], Vec::from_iter((30_005..30_086).rev()));
        assert_eq!(order(20_000, 20_000, false), Some(vec![20_000]));
    }

    #[test]
    fn pins_in_the_default_low_band_say_nothing_about_where_to_pick() {
        assert_eq!(order(30_005, 30_050, false), None);
        assert_eq!(order(30_005, 30_050, true).map(|ports| ports.len()), Some(46));
    }
}
