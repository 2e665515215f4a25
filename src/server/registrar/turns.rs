//! Until the rules are in force, one replica is ready at a time.
//!
//! One must be, or the API server has nobody to call. If all were, whoever waits for the install
//! would go on too early. The turn passes on, so that a rollout can still bring a fix.

use std::time::Duration;

use tokio::time::Instant;

/// From when an endpoint is ready, which on a busy cluster takes its time.
const TURN: Duration = Duration::from_secs(30);
const LONGEST_TURN: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Turns {
    /// The latest turn, and when it ends.
    current: Option<(String, Instant)>,
    is_own: bool,
    none_ready_since: Option<Instant>,
    /// Lets replicas that haven't had a turn go first.
    modesty: Duration,
}

impl Turns {
    pub fn is_mine(&self, now: Instant) -> bool {
        self.is_own && !self.is_over(now)
    }

    fn is_over(&self, now: Instant) -> bool {
        self.current.as_ref().is_none_or(|(_, end)| now >= *end)
    }

    /// Whether to take the next turn, given the one that is stored.
    pub fn is_due(&mut self, stored: Option<&str>, is_any_ready: bool, now: Instant) -> bool {
        if stored != self.current.as_ref().map(|(turn, _)| &**turn) {
            (self.current, self.is_own) = (stored.map(|turn| (turn.to_owned(), now + LONGEST_TURN)), false);
        }
        if is_any_ready && let Some((_, end)) = &mut self.current {
            *end = (now + TURN).min(*end);
        }
        self.none_ready_since = (!is_any_ready).then(|| self.none_ready_since.unwrap_or(now));
        self.is_over(now) && self.none_ready_since.is_some_and(|since| now >= since + self.modesty)
    }

    pub fn begin(&mut self, turn: String, now: Instant) {
        (self.current, self.is_own) = (Some((turn, now + LONGEST_TURN)), true);
        self.modesty = Duration::from_millis(fastrand::u64(5000..10_000));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_is_ready_at_a_time_and_a_newcomer_goes_next() {
        let (start, mut replicas) = (Instant::now(), [Turns::default(), Turns::default(), Turns::default()]);
        let (mut stored, mut order, mut last_ready) = (None::<String>, Vec::new(), None);
        for second in 0..110 {
            let now = start + Duration::from_secs(second);
            // The kubelet takes a while to notice that a turn has ended. The third replica comes late.
            let is_any_ready = last_ready.is_some_and(|last| second < last + 6);
            for (index, turns) in replicas.iter_mut().enumerate().take(if second < 35 { 2 } else { 3 }) {
                if turns.is_due(stored.as_deref(), is_any_ready, now) {
                    turns.begin(stored.insert(second.to_string()).clone(), now);
                    order.push(index);
                }
            }
            let ready = replicas.iter().filter(|turns| turns.is_mine(now)).count();
            assert!(ready <= 1, "{second}");
            last_ready = (ready == 1).then_some(second).or(last_ready);
        }
        assert_eq!(order[..3], [0, 1, 2]);
    }

    #[test]
    fn a_turn_outlasts_endpoints_that_lag() {
        let (start, mut turns) = (Instant::now(), Turns::default());
        let at = |second| start + Duration::from_secs(second);
        turns.begin("a".into(), start);
        let mut is_mine = |second| !turns.is_due(Some("a"), second >= 100, at(second)) && turns.is_mine(at(second));
        assert_eq!([99, 100, 129, 130].map(&mut is_mine), [true, true, true, false]);
    }
}
