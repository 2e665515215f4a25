//! The pools that the Namespaces in the input claim.

use foldhash::HashMap;

use super::manifests::Manifests;
use super::outcome::{Located, RefusedClaim};
use crate::engine::{Excuse, Finding};
use crate::policy::{Grants, Level, Mode, Policy, Refused, Rule};
use crate::service::{Namespace, POOL_ANNOTATION};

/// Each Namespace with its pool, and the claims that are refused. The pools of the old state are in force first.
pub fn settle<'m>(
    new: &'m Manifests,
    old: &'m Manifests,
    policy: &Policy,
) -> (HashMap<&'m str, Namespace>, Vec<RefusedClaim<'m>>) {
    let mut grants = Grants::default();
    let (old_documents, new_documents) = (old.last_namespaces(), new.last_namespaces());
    let places: HashMap<&str, _> = new_documents.iter().map(|(namespace, place)| (&*namespace.name, place)).collect();
    grants.settle(old_documents.iter().map(|(namespace, _)| namespace), policy);
    grants.0.retain(|name, _| places.contains_key(&**name) || !old.unseen.is_empty() || !new.unseen.is_empty());
    grants.settle(new_documents.iter().map(|(namespace, _)| namespace), policy);

    let level = policy.base.level(Rule::NamespacePool);
    let refused = new_documents.iter().filter(|_| level != Level::Off).filter_map(|(namespace, place)| {
        let refused = grants.judge(namespace, policy).err()?;
        let (rival, excuse) = match &refused {
            _ if policy.base.mode != Mode::Enforce => (None, Some(Excuse::NotEnforced)),
            Refused::Outside(_, None) => (None, Some(Excuse::UnknownPolicy)),
            Refused::Overlaps(_, other) => {
                let rival = places.get(&**other);
                (rival, rival.is_none_or(|rival| rival.input != place.input).then_some(Excuse::Alternatives))
            }
            _ => (None, None),
        };
        let mut finding = Finding {
            rule: Rule::NamespacePool.info().id.into(),
            level,
            path: format!("metadata.annotations[{POOL_ANNOTATION}]"),
            problem: format!("{refused}{}", rival.map_or_default(|place| format!(" ({place})"))),
            fix: "claim free ranges within namespacePools".into(),
            excused: None,
        };
        if let Some(excuse) = excuse {
            finding.excuse(excuse);
        }
        Some(RefusedClaim {
            file: &place.file,
            namespace: &namespace.name,
            finding: Located { line: place.line, item: finding },
        })
    });
    let refused = refused.collect();
    let all = old_documents.into_iter().chain(new_documents);
    (all.map(|(namespace, _)| (&*namespace.name, grants.applied_to(namespace, policy))).collect(), refused)
}
