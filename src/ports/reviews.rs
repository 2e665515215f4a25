//! A review's way to its answer: plan and claim, see the claim in the stream, plan again, and probe if in doubt.

use std::time::Duration;

use super::journal::Patch;
use super::plan::{Attempt, Plan, Planner};
use super::timing::{LEAST_PROMISE, PATIENCE, PAUSE, RETRY, SHORT_PATIENCE};
use super::{Action, Answer, Keeper, Key, Now, Purpose, Request};
use crate::engine::Facts;
use crate::service::{ServiceName, Span};

/// Probes queue for the API server's one allocator, and a claim must not run out meanwhile.
const MAX_PROBING: usize = 32;
/// Each port costs a probe two writes to etcd. The API server takes and frees a Service's ports in
/// order, so what it has left of a long list is at one of its ends.
const MAX_PROBED_PORTS: usize = 32;

/// Names one review.
pub type Ticket = u64;

/// What a probe found.
#[derive(Debug)]
pub enum Verdict {
    Free,
    Allocated(Key),
    /// A cluster IP that no Service range holds.
    Invalid(Key),
    OutsideOf(Span),
    Failed(String),
}

pub struct Review {
    request: Request,
    attempt: Attempt,
    stage: Stage,
    deadline: Duration,
    /// When its beat was sent, and until when it may use its claim.
    sent: Duration,
    promised: Duration,
    first_refusal: Option<Duration>,
    expects_probe: bool,
    /// Why it has no answer yet.
    obstacle: String,
}

enum Stage {
    Queued { until: Duration },
    Sent { beat: u64 },
    Probing(Box<Facts>),
}

const BEHIND: &str = "its watch of Services is behind";
const SLOW_PROBE: &str = "the API server is slow to say whether a port is free";

impl Keeper {
    /// The review is answered within `patience`.
    pub fn submit(&mut self, request: Request, patience: Duration, now: Now) -> Ticket {
        self.tickets += 1;
        let patience = patience.min(if request.needs_answer() { PATIENCE } else { SHORT_PATIENCE });
        let review = Review {
            request,
            attempt: Attempt::default(),
            stage: Stage::Queued { until: now.uptime },
            deadline: now.uptime + patience,
            sent: now.uptime,
            promised: now.uptime,
            first_refusal: None,
            expects_probe: false,
            obstacle: BEHIND.into(),
        };
        self.reviews.insert(self.tickets, review);
        self.tickets
    }

    /// Whether a write that needs no new port and types none would get one back all the same.
    pub fn would_restore(&self, request: &Request, now: Now) -> bool {
        !matches!(self.planner(request, &Attempt::default(), now).plan(0), Plan::Answer(_))
    }

    /// Whether a write of the Service has claimed the key, and may find no other that does as well.
    pub fn depends_on(&self, service: &ServiceName, key: Key, is_pooled: bool) -> bool {
        let own = || self.claims.on(key).map(|(_, tracked)| &tracked.claim).filter(|claim| claim.is_for(service));
        // A second pass claims our pick again, as if it were typed.
        let is_picked = || own().any(|claim| key.port().is_some_and(|port| claim.picked.contains(&port)));
        own().next().is_some() && (is_pooled || !is_picked())
    }

    pub fn withdraw(&mut self, claim: String, now: Now) {
        self.claims.withdraw(claim, now);
    }

    fn planner<'a>(&'a self, request: &'a Request, attempt: &'a Attempt, now: Now) -> Planner<'a> {
        let range = self.range.unwrap_or(Span::ALL_PORTS);
        Planner {
            ledger: &self.ledger,
            claims: &self.claims,
            range,
            default_family: self.default_family,
            request,
            attempt,
            now,
        }
    }

    fn take(&mut self, is_chosen: impl Fn(&Review) -> bool) -> Vec<(Ticket, Review)> {
        self.reviews.extract_if(.., |_, review| is_chosen(review)).collect()
    }

    /// Plans the queued reviews on what may be a stale ledger. Returns whether the beat is needed.
    pub(super) fn propose(&mut self, beat: u64, patch: &mut Patch, now: Now) -> bool {
        let promise = PATIENCE.min(LEAST_PROMISE + 2 * self.slowest);
        let mut is_needed = self.probes.renew(&mut self.claims, self.ledger.position, patch, now);
        let orphaned = self.probes.tickets().filter(|ticket| !self.reviews.contains_key(ticket)).count();
        let mut probing = orphaned + self.reviews.values().filter(|review| review.expects_probe).count();
        for (ticket, mut review) in
            self.take(|review| matches!(review.stage, Stage::Queued { until } if until <= now.uptime))
        {
            let dice = self.dice.u32(..);
            let planner = self.planner(&review.request, &review.attempt, now);
            let obstacle = match planner.plan(dice) {
                Plan::Wait(obstacle) => Some(obstacle),
                Plan::Claim(_, mut claim) if review.request.purpose == Purpose::Write => {
                    review.expects_probe = claim.filled().any(|port| planner.needs_probe(port));
                    probing += usize::from(review.expects_probe);
                    claim.promise_millis = promise.as_millis() as u32;
                    if !review.expects_probe || probing <= MAX_PROBING {
                        review.attempt.claim = self.claims.propose(claim, patch, now);
                        // It is also beats that make room in the journal.
                        is_needed = true;
                    }
                    review.attempt.claim.is_none().then(|| "too many writes are in flight".into())
                }
                _ => None,
            };
            if let Some(obstacle) = obstacle {
                self.requeue(ticket, review, obstacle, PAUSE, now);
                continue;
            }
            (review.stage, review.sent, review.promised) = (Stage::Sent { beat }, now.uptime, now.uptime + promise);
            self.reviews.insert(ticket, review);
            is_needed = true;
        }
        is_needed
    }

    /// The stream is at this replica's beat: the ledger is fresh, and every claim in it came first.
    pub(super) fn conclude(&mut self, seen: u64, now: Now) {
        self.slowest /= 2;
        for (ticket, mut review) in self.take(|review| matches!(review.stage, Stage::Sent { beat } if beat <= seen)) {
            let dice = self.dice.u32(..);
            let planner = self.planner(&review.request, &review.attempt, now);
            let (facts, claim) = match planner.plan(dice) {
                Plan::Claim(facts, claim) => (facts, claim),
                Plan::Wait(obstacle) => {
                    self.requeue(ticket, review, obstacle, PAUSE, now);
                    continue;
                }
                Plan::Answer(answer) => {
                    self.answer_without_claim(ticket, review, answer, now);
                    continue;
                }
            };
            let dry_run = review.request.purpose == Purpose::DryRun;
            let sent = review.attempt.claim.as_ref().and_then(|key| self.claims.get(key));
            let doubted = claim.filled().filter(|key| planner.needs_probe(*key));
            let (mut ports, addresses): (Vec<Key>, Vec<Key>) = doubted.partition(|key| key.port().is_some());
            if ports.len() > MAX_PROBED_PORTS {
                ports.drain(MAX_PROBED_PORTS / 2..ports.len() - MAX_PROBED_PORTS / 2);
            }
            let keys = [ports, addresses].concat();
            if !dry_run && sent.is_none_or(|sent| !sent.has_ports_of(&claim)) {
                self.requeue(ticket, review, "other writes took its ports first".into(), Duration::ZERO, now);
            } else if keys.is_empty() || self.has_lost_claim(&review, now) {
                self.grant(ticket, review, facts, now);
            } else {
                if !dry_run {
                    self.probes.begin(ticket, claim, review.promised.min(review.deadline));
                }
                (review.stage, review.obstacle) = (Stage::Probing(facts), SLOW_PROBE.into());
                self.reviews.insert(ticket, review);
                self.actions.push(Action::Probe { ticket, keys, dry_run });
            }
        }
    }

    pub fn probed(&mut self, ticket: Ticket, verdict: Verdict, now: Now) {
        self.probes.end(ticket, &mut self.claims, now);
        let Some(mut review) = self.reviews.remove(&ticket) else { return };
        let Stage::Probing(mut facts) = std::mem::replace(&mut review.stage, Stage::Queued { until: now.uptime })
        else {
            return;
        };
        match verdict {
            Verdict::Free => self.grant(ticket, review, facts, now),
            // A dry run is checked against one API server's own copy, which may stay out of date for minutes.
            Verdict::Allocated(_) if review.request.purpose == Purpose::DryRun => {
                facts.given.clear();
                self.grant(ticket, review, facts, now);
            }
            Verdict::Allocated(port) => {
                let waited = now.uptime - *review.first_refusal.get_or_insert(now.uptime);
                let obstacle = format!("the API server hasn't freed {} yet", port.describe());
                if review.attempt.has_waited && review.attempt.refused.contains(&port) {
                    // A Service that isn't in the ledger may hold it for good.
                    if port.cluster_ip().is_some() {
                        review.attempt.unusable.push((port, "the API server says that it is in use".into()));
                        return self.requeue(ticket, review, obstacle, Duration::ZERO, now);
                    }
                    return self.answer_without_claim(ticket, review, Answer::TryAgain(obstacle), now);
                }
                review.attempt.has_waited = waited >= SHORT_PATIENCE;
                review.attempt.refused.push(port);
                self.requeue(ticket, review, obstacle, waited / 2, now);
            }
            Verdict::Invalid(address) => {
                review.attempt.unusable.push((address, "no Service range holds it any more".into()));
                self.requeue(ticket, review, "the Service range has changed".into(), Duration::ZERO, now);
            }
            Verdict::OutsideOf(range) => {
                self.range = Some(range);
                self.requeue(ticket, review, "the range of node ports has changed".into(), PAUSE, now);
            }
            Verdict::Failed(error) => {
                self.requeue(ticket, review, format!("it can't ask whether a port is free: {error}"), RETRY, now)
            }
        }
    }

    fn has_lost_claim(&self, review: &Review, now: Now) -> bool {
        review.attempt.claim.as_ref().is_some_and(|key| review.promised < now.uptime || !self.claims.is_intact(key))
    }

    fn grant(&mut self, ticket: Ticket, review: Review, facts: Box<Facts>, now: Now) {
        self.slowest = self.slowest.max(now.uptime - review.sent);
        if self.has_lost_claim(&review, now) {
            return self.requeue(ticket, review, BEHIND.into(), Duration::ZERO, now);
        }
        self.actions.push(Action::Answer { ticket, answer: Answer::Facts(facts), claim: review.attempt.claim });
    }

    fn answer_without_claim(&mut self, ticket: Ticket, review: Review, answer: Answer, now: Now) {
        if let Some(claim) = review.attempt.claim {
            self.withdraw(claim, now);
        }
        self.actions.push(Action::Answer { ticket, answer, claim: None });
    }

    fn requeue(&mut self, ticket: Ticket, mut review: Review, obstacle: String, pause: Duration, now: Now) {
        if let Some(claim) = review.attempt.claim.take() {
            self.withdraw(claim, now);
        }
        let stage = Stage::Queued { until: now.uptime + pause };
        self.reviews.insert(ticket, Review { stage, obstacle, expects_probe: false, ..review });
    }

    /// Requeues the reviews that wait for one beat, or for any.
    pub(super) fn start_over(&mut self, lost: Option<u64>, obstacle: &str, now: Now) {
        let is_lost =
            |review: &Review| matches!(review.stage, Stage::Sent { beat } if lost.is_none_or(|lost| lost == beat));
        for (ticket, review) in self.take(is_lost) {
            self.requeue(ticket, review, obstacle.into(), Duration::ZERO, now);
        }
    }

    pub(super) fn give_up_overdue(&mut self, now: Now) {
        for (ticket, mut review) in self.take(|review| review.deadline <= now.uptime) {
            if review.request.needs_answer() {
                let answer = Answer::TryAgain(std::mem::take(&mut review.obstacle));
                self.answer_without_claim(ticket, review, answer, now);
                continue;
            }
            // The API server refuses a taken port by itself, and a stale ledger must not.
            let facts =
                Facts { taken: Default::default(), ..self.planner(&review.request, &review.attempt, now).look_up() };
            self.actions.push(Action::Answer {
                ticket,
                answer: Answer::Facts(Box::new(facts)),
                claim: review.attempt.claim,
            });
        }
    }
}
