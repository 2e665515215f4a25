//! The user's side of a question.

use k8s_openapi::api::core::v1::{Event, Service};
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{ANSWER, Explanation, NAME, QUESTION, Question, Topic};
use crate::cluster::Error;
use crate::cluster::api::{NAMESPACES, Object, SERVICES};
use crate::service::ServiceName;

/// A few may be gone by the time of the answer.
const PROOFS: u32 = 5;
const EVENTS: usize = 5;

/// `None` if portkeeper doesn't review the namespace.
pub async fn ask<T: DeserializeOwned>(client: &Client, namespace: &str, topic: Topic) -> Result<Option<T>, Error> {
    ask_about(client, namespace, topic, ObjectMeta::default()).await
}

async fn ask_about<T: DeserializeOwned>(
    client: &Client,
    namespace: &str,
    topic: Topic,
    about: ObjectMeta,
) -> Result<Option<T>, Error> {
    let api = SERVICES.within(client, namespace);
    let mut known = api.list_metadata(&ListParams::default().limit(PROOFS)).await?.items;
    known.extend(
        NAMESPACES
            .all(client)
            .get_metadata(namespace)
            .await
            .map(Some)
            .map_err(Error::from)
            .or_else(Error::unless_forbidden)?,
    );
    let question = Question { topic, uids: known.into_iter().filter_map(|object| object.metadata.uid).collect() };

    let mut annotations = about.annotations.unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("portkeeper.io/"));
    annotations.insert(QUESTION.into(), json!(question).to_string());
    let metadata = json!({"name": NAME, "labels": about.labels, "annotations": annotations});
    let manifest = Object::new(&SERVICES.manifest(json!({"metadata": metadata, "spec": {"clusterIP": "None"}})))?;
    let dry_run = PostParams { dry_run: true, field_manager: None };
    let Err(error) = api.create(&dry_run, &manifest).await.map_err(Error::from) else { return Ok(None) };
    match error.to_string().split_once(ANSWER) {
        Some((_, answer)) => Ok(serde_json::from_str(answer).map_err(kube::Error::SerdeError)?),
        None if error.status() == Some(422) => Ok(None),
        None => Err(error),
    }
}

pub async fn explain(client: &Client, service: &ServiceName) -> Result<Option<Explanation>, Error> {
    let ServiceName { namespace, name } = service;
    let stored = Api::<Service>::namespaced(client.clone(), namespace).get_metadata_opt(name).await?;
    let (exists, about) = (stored.is_some(), stored.map_or_default(|stored| stored.metadata));
    let explanation: Option<Explanation> = ask_about(client, namespace, Topic::Service(name.clone()), about).await?;

    let ours = ListParams::default()
        .fields(&format!("involvedObject.kind=Service,involvedObject.name={name},source=portkeeper"));
    let events = Api::<Event>::namespaced(client.clone(), namespace).list(&ours).await;
    let mut events = events.map(|list| list.items).map_err(Error::from).or_else(Error::unless_forbidden)?;
    events
        .sort_by_key(|event| event.metadata.resource_version.as_ref().and_then(|version| version.parse::<u64>().ok()));
    let describe = |event: Event| Some(format!("{} {}", event.last_timestamp?.0, event.message?));
    let events = events.split_off(events.len().saturating_sub(EVENTS)).into_iter().filter_map(describe).collect();
    Ok(explanation.map(|explanation| Explanation { exists, events, ..explanation }))
}
