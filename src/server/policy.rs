//! Keeps a bad policy from doing harm: it is refused when applied, and never replaces a good one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::sync::{Semaphore, watch};

use super::certs::Tls;
use super::reload::{self, Files};
use super::{Config, Server};
use crate::admission::{ConfigMapWrite, Refusal, Response};
use crate::cluster::policy_maps::{self, KEY, LAST_GOOD, POLICY};
use crate::cluster::{Cluster, Tasks};
use crate::document::Source;
use crate::policy::Policy;
use crate::text::printable;

const RETRY: Duration = Duration::from_secs(2);
const VERSION_LABEL: &str = "app.kubernetes.io/version";

fn compile(source: &Source, in_cluster: bool) -> anyhow::Result<Policy> {
    let policy = Policy::parse(source)?;
    if let Some(feature) = policy.cluster_feature().filter(|_| !in_cluster) {
        bail!("the policy uses {feature}, which needs a cluster; run in a pod or pass --kubeconfig");
    }
    Ok(policy)
}

/// The file as it was at start-up.
pub struct Loaded {
    path: PathBuf,
    files: Files,
    is_good: bool,
}

pub async fn load(config: &Config) -> anyhow::Result<(Policy, Option<Loaded>)> {
    let Some(path) = config.policy.clone() else { return Ok((Policy::load(None)?, None)) };
    let files = reload::read(std::slice::from_ref(&path));
    let compiled = reload::try_load(&files, |sources| compile(&sources[0], config.client.is_some()));
    let loaded = Loaded { path, files, is_good: compiled.is_ok() };
    let policy = match compiled {
        Ok(policy) => policy,
        Err(error) => last_good(config, &loaded.path, &error).await.ok_or(error)?,
    };
    Ok((policy, Some(loaded)))
}

async fn last_good(config: &Config, path: &Path, problem: &anyhow::Error) -> Option<Policy> {
    let client = config.client.as_ref()?;
    tracing::error!(file = %path.display(), error = format!("{problem:#}"), "bad policy; looking for the last good one");
    loop {
        match policy_maps::read(client, &config.namespace, LAST_GOOD).await {
            // After a power cut the API server may be the last to come back.
            Err(error) if error.status().is_none_or(|status| status >= 500) => tokio::time::sleep(RETRY).await,
            source => return compile(&source.ok()??, true).ok(),
        }
    }
}

pub fn follow(server: &Arc<Server>, Loaded { path, files, is_good }: Loaded, tasks: &mut Tasks) {
    let text = |sources: &[Source]| sources[0].text.clone();
    let (good, unsaved) = watch::channel(files.as_deref().ok().filter(|_| is_good).map(text));
    if !is_good {
        server.metrics.count_reload("policy", false);
    }
    if let Some(cluster) = &server.cluster {
        tasks.spawn("the last good policy", save(cluster.clone(), unsaved));
        tasks.spawn("exceptions", notice_expiries(server.clone(), cluster.clone()));
    }
    let shared = server.clone();
    let load = move |sources: &[Source]| {
        shared.policy.store(Arc::new(compile(&sources[0], shared.cluster.is_some())?));
        if let Some(cluster) = &shared.cluster {
            cluster.policy_changed();
        }
        good.send_replace(Some(text(sources)));
        Ok(())
    };
    tasks.spawn("the policy", reload::follow(server.clone(), "policy", vec![path], files, load));
}

/// Reviews look at the clock themselves, but the findings of stored Services don't.
async fn notice_expiries(server: Arc<Server>, cluster: Arc<Cluster>) {
    let expired = || server.policy.load().exceptions.expired_count();
    let mut known = expired();
    loop {
        tokio::time::sleep(RETRY).await;
        if std::mem::replace(&mut known, expired()) != known {
            cluster.policy_changed();
        }
    }
}

async fn save(cluster: Arc<Cluster>, mut good: watch::Receiver<Option<String>>) {
    let mut pause = RETRY;
    loop {
        let text = good.borrow_and_update().clone();
        if let Some(text) = text
            && let Err(error) = policy_maps::save_last_good(&cluster.client, &cluster.namespace, &text).await
        {
            tracing::warn!(%error, "can't save the last good policy; retrying");
            let _ = tokio::time::timeout(pause, good.changed()).await;
            pause = (2 * pause).min(30 * RETRY);
        } else if good.changed().await.is_err() {
            return;
        }
    }
}

/// Answers a write of the policy's ConfigMap.
pub async fn review(server: &Server, ConfigMapWrite { object, old_object }: ConfigMapWrite) -> Response {
    let Some(cluster) = server.cluster.as_ref().filter(|_| object.metadata.name == POLICY) else {
        return Response::default();
    };
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await;
    // Compiling costs what the policy says, so it isn't done for a stranger, who can't know the uid.
    let stored = policy_maps::uid(&cluster.client, &cluster.namespace).await;
    if !stored.is_ok_and(|uid| uid.as_ref() == old_object.as_ref().map(|old| &old.metadata.uid)) {
        return Response::default();
    }
    let old = old_object.as_ref();
    let is_upgrade = old.is_some_and(|old| old.label(VERSION_LABEL) != object.label(VERSION_LABEL));
    let is_unchanged = old.is_some_and(|old| old.data == object.data);
    let check = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let Some(text) = object.data.get(KEY) else { bail!("it has no key {KEY}") };
        compile(&Source::new(KEY, text), true)?;
        object
            .data
            .get("client-ca.crt")
            .map_or(Ok(()), |pem| Tls::default().set_client_ca(pem).map_err(|error| error.context("client-ca.crt")))
    });
    let Ok(Err(error)) = check.await else { return Response::default() };
    let problem = printable(&format!("{error:#}")).into_owned();
    // Only the next version can tell whether it understands the policy that comes with it.
    if is_upgrade || is_unchanged {
        return Response {
            warnings: vec![format!("the running portkeeper can't use this policy: {problem}")],
            ..Response::default()
        };
    }
    Refusal::forbidden(format!("portkeeper can't use this policy: {problem}")).into()
}
