//! Pools of node ports: those of scopes, and those that Namespaces claim.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::service::{Namespace, POOL_ANNOTATION, PoolStanding, Ranges};
use crate::text::quoted;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// Of the scope or the namespace.
    pub owner: String,
    pub is_claimed: bool,
    pub ranges: Ranges,
}

impl Pool {
    pub(super) const CLAIMED_PREFIX: &str = "namespace/";

    pub fn name(&self) -> String {
        format!("{}{}", if self.is_claimed { Self::CLAIMED_PREFIX } else { "" }, self.owner)
    }

    /// What to edit for more ports.
    pub fn setting(&self) -> &'static str {
        if self.is_claimed { POOL_ANNOTATION } else { "nodePortPool" }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_claimed { "namespace" } else { "scope" };
        write!(f, "{}, the pool of {kind} {}", self.ranges, quoted(&self.owner))
    }
}

/// Why a claim is refused.
pub enum Refused {
    Malformed(String),
    Outside(Ranges, Option<Ranges>),
    /// With the namespace whose pool it is.
    Overlaps(Ranges, String),
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed(problem) => f.write_str(problem),
            Self::Outside(claim, Some(allowed)) => write!(f, "{claim} is not within namespacePools, {allowed}"),
            Self::Outside(_, None) => f.write_str("the policy has no namespacePools"),
            Self::Overlaps(claim, other) => write!(f, "{claim} overlaps the pool of namespace {}", quoted(other)),
        }
    }
}

/// The claims that were granted, by namespace. Whoever came first keeps theirs, so this can't be derived anew.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants(pub BTreeMap<String, Ranges>);

impl Grants {
    /// A policy that has narrowed `namespacePools` suspends the rest.
    pub fn in_force<'g>(&'g self, policy: &'g Policy) -> impl Iterator<Item = (&'g String, &'g Ranges)> {
        self.0.iter().filter(|(_, ranges)| policy.may_be_claimed(ranges))
    }

    pub fn pools(&self, policy: &Policy) -> Vec<Pool> {
        let claimed = |(owner, ranges): (&String, &Ranges)| Pool {
            owner: owner.clone(),
            is_claimed: true,
            ranges: ranges.clone(),
        };
        policy.pools().cloned().chain(self.in_force(policy).map(claimed)).collect()
    }

    /// What the Namespace would be granted.
    pub fn judge(&self, namespace: &Namespace, policy: &Policy) -> Result<Option<Ranges>, Refused> {
        let Some(text) = namespace.annotations.get(POOL_ANNOTATION).filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        let claim = Ranges::parse(text).map_err(Refused::Malformed)?;
        if !policy.may_be_claimed(&claim) {
            return Err(Refused::Outside(claim, policy.namespace_pools.clone()));
        } else if self.0.get(&namespace.name) == Some(&claim) {
            return Ok(Some(claim));
        }
        match self.in_force(policy).find(|(other, ranges)| **other != namespace.name && ranges.overlaps(&claim)) {
            Some((other, _)) => Err(Refused::Overlaps(claim, other.clone())),
            None => Ok(Some(claim)),
        }
    }

    /// A refused edit leaves a namespace the pool that it had.
    pub fn standing(&self, namespace: &Namespace, policy: &Policy) -> PoolStanding {
        let granted = self.0.get(&namespace.name);
        let in_force = granted.filter(|ranges| policy.may_be_claimed(ranges)).cloned();
        match self.judge(namespace, policy) {
            Ok(None) => PoolStanding { is_unsettled: granted.is_some(), ..PoolStanding::default() },
            Ok(claim) => PoolStanding { is_unsettled: claim != in_force, in_force, problem: None },
            Err(refused) => PoolStanding { in_force, problem: Some(refused.to_string()), is_unsettled: false },
        }
    }

    pub fn applied_to(&self, namespace: &Namespace, policy: &Policy) -> Namespace {
        Namespace { pool: self.standing(namespace, policy), ..namespace.clone() }
    }

    /// Grants what can be, to the earlier of `namespaces` first.
    pub fn settle<'n>(&mut self, namespaces: impl Iterator<Item = &'n Namespace> + Clone, policy: &Policy) {
        // One that gives ports up makes room for one that came before it.
        loop {
            let mut is_changed = false;
            for namespace in namespaces.clone() {
                let Ok(claim) = self.judge(namespace, policy) else { continue };
                if claim.as_ref() != self.0.get(&namespace.name) {
                    is_changed = true;
                    self.0.remove(&namespace.name);
                    if let Some(claim) = claim {
                        self.0.retain(|_, suspended| !suspended.overlaps(&claim));
                        self.0.insert(namespace.name.clone(), claim);
                    }
                }
            }
            if !is_changed {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Source;

    #[test]
    fn no_order_of_edits_takes_a_port_from_a_pool_in_force() {
        let policy = Policy::parse(&Source::new("policy", "namespacePools: 1-30")).unwrap();
        let (mut dice, mut grants, mut refusals) = (fastrand::Rng::with_seed(1), Grants::default(), 0);
        let mut namespaces: Vec<Namespace> = (0..5).map(|index| Namespace::new(&index.to_string(), [], [])).collect();
        for _ in 0..3000 {
            let (edited, first) = (dice.usize(..5), dice.i32(0..32));
            let claim =
                (dice.u8(..4) > 0).then(|| (POOL_ANNOTATION.to_owned(), format!("{first}-{}", first + dice.i32(0..8))));
            namespaces[edited] = Namespace::new(&edited.to_string(), [], claim);
            let standings =
                |grants: &Grants| namespaces.iter().map(|one| grants.standing(one, &policy)).collect::<Vec<_>>();
            let before = standings(&grants);
            grants.settle(namespaces.iter(), &policy);
            for (index, (before, after)) in before.iter().zip(standings(&grants)).enumerate() {
                assert!(!after.is_unsettled);
                assert!(
                    index == edited
                        || before.problem.is_some()
                        || before.is_unsettled
                        || before.in_force == after.in_force
                );
                refusals += usize::from(after.problem.is_some());
            }
            let all: Ranges = grants.0.values().flat_map(|ranges| ranges.spans().to_vec()).collect();
            assert_eq!(all.size(), grants.0.values().map(Ranges::size).sum::<i32>());
        }
        assert!((1000..10_000).contains(&refusals), "{refusals}");
    }
}
