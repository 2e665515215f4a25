//! The probes that are under way. Each may yet allocate its ports for a moment, which would fail a write that
//! came just then. So if one outlasts its review's claim, the ports are claimed anew until it is answered.

use std::collections::BTreeMap;
use std::time::Duration;

use super::claims::Claims;
use super::journal::{Claim, Patch};
use super::timing::PATIENCE;
use super::{Now, Position, Ticket};

struct Probe {
    claim: Claim,
    claimed_until: Duration,
    /// The key of the claim that has followed its review's.
    renewal: Option<String>,
}

#[derive(Default)]
pub struct Probes(BTreeMap<Ticket, Probe>);

impl Probes {
    pub fn begin(&mut self, ticket: Ticket, claim: Claim, claimed_until: Duration) {
        self.0.insert(ticket, Probe { claim, claimed_until, renewal: None });
    }

    pub fn tickets(&self) -> impl Iterator<Item = Ticket> {
        self.0.keys().copied()
    }

    /// Adds the claims that are due to `patch`, and returns whether there were any.
    pub fn renew(&mut self, claims: &mut Claims, after: Position, patch: &mut Patch, now: Now) -> bool {
        let mut has_any = false;
        for probe in self.0.values_mut().filter(|probe| probe.claimed_until <= now.uptime) {
            let claim = Claim { after, promise_millis: PATIENCE.as_millis() as u32, ..probe.claim.clone() };
            if let Some(earlier) = std::mem::replace(&mut probe.renewal, claims.propose(claim, patch, now)) {
                claims.withdraw(earlier, now);
            }
            (probe.claimed_until, has_any) = (now.uptime + PATIENCE, true);
        }
        has_any
    }

    pub fn end(&mut self, ticket: Ticket, claims: &mut Claims, now: Now) {
        if let Some(key) = self.0.remove(&ticket).and_then(|probe| probe.renewal) {
            claims.withdraw(key, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ports::{Key, Time};

    #[test]
    fn a_port_has_one_claim_from_the_end_of_its_reviews_until_the_answer() {
        let (mut probes, mut claims, port) = (Probes::default(), Claims::default(), Key::Port(30_001));
        let at = |seconds| Now { uptime: Duration::from_secs(seconds), wall: Time::EPOCH };
        let claim = Claim { restored: vec![port], ..Claim::new(Default::default(), Position::default()) };
        probes.begin(1, claim, Duration::from_secs(2));
        let renewed_and_claimed = |seconds| {
            (probes.renew(&mut claims, Position::default(), &mut Patch::new(), at(seconds)), claims.on(port).count())
        };
        assert_eq!([1, 2, 9, 10].map(renewed_and_claimed), [(false, 0), (true, 1), (false, 1), (true, 1)]);
        probes.end(1, &mut claims, at(11));
        assert_eq!((claims.on(port).count(), probes.tickets().count()), (0, 0));
    }
}
