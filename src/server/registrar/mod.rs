//! Puts the webhook in the way of writes once the API server has called it, and takes it out
//! when its namespace goes.

mod turns;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};

use super::Server;
use super::certs::{Lifetimes, Trust};
use crate::cluster::registration::{self, Configuration, Endpoints, Reach, Registration};
use crate::cluster::{Cluster, Error};
use turns::Turns;

const MOMENT: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
const RESYNC: Duration = Duration::from_secs(300);
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// For other API servers, and their kube-proxies, to catch up with the one that was asked.
const SETTLE: Duration = Duration::from_secs(1);
/// Every install is out of reach for a moment.
const REPORT_AFTER: Duration = Duration::from_secs(10);

struct Registrar {
    server: Arc<Server>,
    cluster: Arc<Cluster>,
    trust: Trust,
    turns: Turns,
    template_hash: Option<String>,
    /// From then on, readiness no longer depends on the rules.
    has_started: bool,
    failing_since: Option<Instant>,
    has_reported: bool,
    /// It found no rules and has not written them, so the API server may be unable to call it.
    is_unproven: bool,
}

/// `lifetimes` is `None` when the certificate comes from files.
pub async fn run(
    server: Arc<Server>,
    cluster: Arc<Cluster>,
    lifetimes: Option<Lifetimes>,
    template_hash: Option<String>,
) {
    cluster.mirror.until_listed().await;
    let mut changes = registration::changes(&cluster.client, &cluster.namespace, lifetimes.is_some());
    let trust = Trust::new(server.tls.clone(), cluster.clone(), lifetimes);
    let mut registrar = Registrar {
        server,
        cluster,
        trust,
        turns: Turns::default(),
        template_hash,
        has_started: false,
        failing_since: None,
        has_reported: false,
        is_unproven: false,
    };
    loop {
        let pause = match timeout(STEP_TIMEOUT, registrar.step()).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(pause) => pause.clamp(MOMENT, RESYNC),
            // Another replica was first.
            Err(error) if error.downcast_ref::<Error>().and_then(Error::status) == Some(409) => MOMENT,
            Err(error) => {
                let error = format!("{error:#}");
                tracing::warn!(error, "can't update the certificate or the registration; retrying");
                registrar.hold_back(Some(error));
                RETRY
            }
        };
        let _ = timeout(pause, changes.next()).await;
    }
}

impl Registrar {
    /// Returns how long there is nothing to do.
    async fn step(&mut self) -> anyhow::Result<Duration> {
        let cluster = self.cluster.clone();
        let mut registration = Registration::read(&cluster.client).await?;
        self.server.metrics.registered.set(registration.is_active().into());
        cluster.mirror.set_coverage(registration.coverage(&cluster.namespace));
        if registration::is_being_deleted(&cluster.client, &cluster.namespace).await? {
            for configuration in &mut registration.0 {
                configuration.withdraw_rules().await?;
            }
            return Ok(RESYNC);
        }
        let next = self.trust.maintain(&mut registration).await?;
        let pause = next.map_or(RESYNC, |next| next.duration_since(SystemTime::now()).unwrap_or_default());
        if let Some(wait) = self.register(&mut registration.0).await? {
            return Ok(pause.min(wait));
        }
        for configuration in &mut registration.0 {
            configuration.replace_probe_with_rules().await?;
            configuration.add_selector(&cluster.namespace).await?;
        }
        self.server.metrics.registered.set(registration.is_active().into());
        if !self.has_started {
            // The rollout may be what made another replica reachable.
            if self.is_unproven && self.is_superseded().await? {
                self.hold_back(Some("a rollout replaces this replica, and the API server never called it".into()));
                return Ok(pause.min(2 * RETRY));
            }
            self.until_in_force(&registration.0).await?;
            self.hold_back(None);
            self.has_started = true;
        }
        Ok(pause)
    }

    /// Has the API server call a replica for each configuration that lacks rules. Until the rules may be
    /// written, says how long to wait.
    async fn register(&mut self, configurations: &mut [Configuration]) -> Result<Option<Duration>, Error> {
        let mut lacking: Vec<_> = configurations.iter_mut().filter(|one| !one.has_rules()).collect();
        let Some(first) = lacking.first_mut() else { return Ok(None) };
        self.is_unproven = true;
        let endpoints = Endpoints::read(&self.cluster.client, &self.cluster.namespace).await?;
        let (is_managed, is_able) = (endpoints != Endpoints::Unmanaged, self.server.tls.has_certificate());
        if is_managed && is_able && self.turns.is_due(first.turn(), endpoints == Endpoints::SomeReady, Instant::now()) {
            let turn = format!("{:x}", fastrand::u64(..));
            first.take_turn(&turn).await?;
            self.turns.begin(turn, Instant::now());
            self.hold_back(None);
        }
        // Only a replica that stays ready may write the rules.
        let is_held_back = is_managed && !self.has_started && !self.turns.is_mine(Instant::now());
        let obstacle = Self::obstacle(&mut lacking).await?;
        // With nobody ready, the reason would only be that.
        let is_failing = obstacle.is_some() && endpoints != Endpoints::NoneReady;
        self.failing_since = is_failing.then(|| self.failing_since.unwrap_or_else(Instant::now));
        let failed_for = self.failing_since.map_or(Duration::ZERO, |since| since.elapsed());
        let Some(obstacle) = obstacle else {
            (self.has_reported, self.is_unproven) = (false, is_held_back);
            if is_managed && !is_held_back {
                sleep(SETTLE).await;
            }
            return Ok(is_held_back.then_some(RETRY));
        };
        let message = format!("Services are not reviewed, because the API server can't call portkeeper: {obstacle}");
        if failed_for > REPORT_AFTER && !std::mem::replace(&mut self.has_reported, true) {
            tracing::warn!(obstacle, "the API server can't call the webhook, so its rules are not registered");
            self.cluster.warn("NotRegistered", message.clone());
        }
        self.hold_back(is_held_back.then_some(message));
        Ok(Some(if is_failing { (failed_for / 10).min(2 * RETRY) } else { RETRY / 4 }))
    }

    async fn obstacle(configurations: &mut [&mut Configuration]) -> Result<Option<String>, Error> {
        if configurations.iter().any(|configuration| configuration.ca_bundle().is_empty()) {
            return Ok(Some("the webhook configuration has no caBundle yet".into()));
        }
        for configuration in configurations {
            configuration.add_probe().await?;
            // The API server loads a change within a moment.
            let loaded = Instant::now() + SETTLE;
            loop {
                match configuration.call_probe().await {
                    Reach::Answered => break,
                    Reach::NotCalled(_) if Instant::now() < loaded => sleep(MOMENT).await,
                    Reach::NotCalled(reason) | Reach::Unanswered(reason) => return Ok(Some(reason)),
                }
            }
        }
        Ok(None)
    }

    async fn is_superseded(&self) -> Result<bool, Error> {
        let Some(template_hash) = &self.template_hash else { return Ok(false) };
        registration::is_superseded(&self.cluster.client, &self.cluster.namespace, template_hash).await
    }

    async fn until_in_force(&self, configurations: &[Configuration]) -> Result<(), Error> {
        for configuration in configurations {
            while !matches!(configuration.call_probe().await, Reach::NotCalled(_)) {
                sleep(MOMENT).await;
            }
        }
        let endpoints = Endpoints::read(&self.cluster.client, &self.cluster.namespace).await?;
        if endpoints == Endpoints::SomeReady {
            sleep(SETTLE).await;
        }
        Ok(())
    }

    fn hold_back(&self, reason: Option<String>) {
        if !self.has_started {
            self.server.held_back.store(reason.map(Arc::new));
        }
    }
}
