//! A replica's side of a question.

use std::collections::BTreeSet;

use serde_json::json;

use super::{ANSWER, AuditView, Explanation, NAME, PortsView, QUESTION, Question, Topic};
use crate::cluster::Cluster;
use crate::cluster::commands::RefusedPool;
use crate::cluster::reporting::Fill;
use crate::policy::Policy;
use crate::ports::timing::PATIENCE;
use crate::ports::{Answer, Record, Request};
use crate::service::{Metadata, Namespace};

pub fn is_question(service: &Metadata) -> bool {
    &*service.name == NAME
}

/// The text to deny the question with, or why to try again.
pub async fn answer(cluster: &Cluster, policy: &Policy, asked: &Metadata<'_>) -> Result<String, String> {
    let question = asked.annotations.get(QUESTION).and_then(|text| serde_json::from_str(text).ok());
    let Some(Question { topic, uids }) = question else {
        return Ok("this portkeeper doesn't understand the question; use the command of its version".into());
    };
    let namespace = cluster
        .pools
        .settled(&asked.namespace)
        .await
        .map_err(|error| format!("it can't read the Namespace ({error})"))?;
    if let (Answer::TryAgain(obstacle), _) =
        cluster.allocator.ask(Request::to_be_fresh(&namespace.name), PATIENCE).await
    {
        return Err(obstacle);
    }
    // Many who may list Namespaces may not look into them.
    let services: Vec<_> = cluster.mirror.inventory().within(&namespace.name).cloned().collect();
    let is_proven = match &services[..] {
        [] => !namespace.uid.is_empty() && uids.contains(&namespace.uid),
        services => services.iter().any(|service| uids.iter().take(10).any(|uid| **uid == *service.uid)),
    };
    if !is_proven {
        return Ok(
            "the question doesn't show that its sender may read the namespace and its Services; ask again".into()
        );
    }
    let view = match topic {
        Topic::Ports => json!(ports(cluster, policy, &namespace, asked)),
        Topic::Service(name) => {
            let mut service = asked.clone();
            service.name = name.into();
            json!(cluster.allocator.look(|keeper, now| Explanation::of(&service, &namespace, policy, keeper, now.wall)))
        }
        Topic::Audit => json!(AuditView {
            services: services.iter().filter_map(|service| service.audit(&cluster.mirror.addresses, &[])).collect(),
            levels: services.iter().map(|service| (service.name.name.clone(), service.settings.as_policy())).collect(),
            rules: policy.rule_ids().map(str::to_owned).collect(),
            exceptions: policy.exceptions.list().filter(|one| one.exception.namespace == namespace.name).collect(),
            refused_pool: RefusedPool::of(&namespace),
        }),
    };
    Ok(format!("{ANSWER}{view}"))
}

fn ports(cluster: &Cluster, policy: &Policy, namespace: &Namespace, asked: &Metadata) -> PortsView {
    let mut pools: Vec<_> = policy.select(asked, Some(namespace)).settings.pool.iter().cloned().collect();
    pools
        .extend(cluster.mirror.inventory().within(&namespace.name).filter_map(|service| service.settings.pool.clone()));
    let mut seen = BTreeSet::new();
    pools.retain(|pool| seen.insert(pool.name()));
    cluster.allocator.look(|keeper, now| {
        let records = keeper.ledger.everything().filter_map(|(key, entry)| {
            let own = entry.tenancy(now.wall).filter(|one| one.service().namespace == namespace.name)?;
            let pin = entry.record.pin.clone().filter(|pin| pin.service == *own.service());
            Some((key, Record { tenancies: vec![own.clone()], pin, released_through: None }.spec()))
        });
        PortsView {
            records: records.collect(),
            pools: pools
                .into_iter()
                .map(|pool| (pool.clone(), Fill::of_pool(&pool, &keeper.ledger, now.wall)))
                .collect(),
            refused_pool: RefusedPool::of(namespace),
        }
    })
}
