//! Keeps the webhook reachable: a shared CA, its bundle, this replica's certificate, and the rules.
//!
//! A new CA is first added to the bundle. Replicas switch to it once API servers have had time
//! to notice, and only later does the old one leave the bundle.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;

use super::Lifetimes;
use super::authority::{Authority, Validity, unexpired};
use crate::cluster::Cluster;
use crate::cluster::registration::{self, Registration};
use crate::cluster::secret::CaSecret;
use crate::server::Server;

const RETRY: Duration = Duration::from_secs(1);
const RESYNC: Duration = Duration::from_secs(300);
const STEP_TIMEOUT: Duration = Duration::from_secs(20);
/// Both shrink for a CA that lives only seconds.
const SETTLE: Duration = Duration::from_secs(5);
const OVERLAP: Duration = Duration::from_secs(600);
const MAX_PREVIOUS: usize = 4;

struct Registrar {
    server: Arc<Server>,
    cluster: Arc<Cluster>,
    /// `None` when the certificate comes from files.
    lifetimes: Option<Lifetimes>,
    /// The CA that signed the served certificate, and when to renew that.
    leaf: Option<(String, SystemTime)>,
    /// The current CA, and from when API servers should trust it.
    trusted: Option<(String, SystemTime)>,
}

pub async fn run(server: Arc<Server>, cluster: Arc<Cluster>, lifetimes: Option<Lifetimes>) {
    cluster.mirror.until_listed().await;
    let mut changes = registration::changes(&cluster.client, lifetimes.map(|_| &*cluster.namespace));
    let mut registrar = Registrar { server, cluster, lifetimes, leaf: None, trusted: None };
    loop {
        let next =
            tokio::time::timeout(STEP_TIMEOUT, registrar.step()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let pause = match next {
            Ok(next) => {
                next.duration_since(SystemTime::now()).unwrap_or_default().clamp(Duration::from_millis(50), RESYNC)
            }
            Err(error) => {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "can't update the certificate or the registration; retrying"
                );
                RETRY
            }
        };
        registrar.server.is_started.store(true, Ordering::Relaxed);
        let _ = tokio::time::timeout(pause, changes.next()).await;
    }
}

impl Registrar {
    /// Returns when there is next something to do.
    async fn step(&mut self) -> anyhow::Result<SystemTime> {
        let cluster = self.cluster.clone();
        let registration = Registration::read(&cluster.client).await?;
        self.server.metrics.registered.set(registration.is_active().into());
        cluster.mirror.set_coverage(registration.coverage(&cluster.namespace));
        let mut next = SystemTime::now() + RESYNC;
        if let Some(lifetimes) = self.lifetimes {
            next = self.maintain_certificate(&registration, lifetimes).await?;
        }
        if registration.lacks_rules() && self.server.tls.has_certificate() {
            // Rules without a way to reach us would fail every write.
            let has_bundle = self.lifetimes.is_some() || !registration.ca_bundle().is_empty();
            if !has_bundle || registration::awaits_endpoints(&cluster.client, &cluster.namespace).await? {
                return Ok(next.min(SystemTime::now() + RETRY));
            }
            registration.apply_rules().await?;
        }
        Ok(next)
    }

    async fn maintain_certificate(
        &mut self,
        registration: &Registration,
        lifetimes: Lifetimes,
    ) -> anyhow::Result<SystemTime> {
        let secret = self.current_secret(registration, lifetimes).await?;
        let authority = Authority::parse(&secret.certificate, &secret.key)?;
        let bundle = format!("{}{}", secret.certificate, secret.previous);
        registration.publish_ca_bundle(bundle.as_bytes()).await?;

        let (now, validity) = (SystemTime::now(), authority.validity);
        let still_trusted = self.leaf.as_ref().is_some_and(|(issuer, _)| bundle.contains(issuer.trim()));
        let settle = SETTLE.min(validity.lifetime() / 12);
        let trusted_from = match (&self.trusted, &self.leaf) {
            (Some((certificate, from)), _) if *certificate == authority.certificate => *from,
            (_, Some(_)) if still_trusted => now + settle,
            (_, None) if !secret.previous.is_empty() => validity.issued.min(now) + settle,
            _ => now,
        };
        self.trusted = Some((authority.certificate.clone(), trusted_from));

        let mut due = self
            .leaf
            .as_ref()
            .filter(|(issuer, _)| *issuer == authority.certificate)
            .map_or(trusted_from, |(_, renewal)| *renewal);
        if due <= now {
            let leaf = authority.issue(&self.cluster.namespace, lifetimes.leaf)?;
            self.server.tls.set_certificate(&leaf.certificate, &leaf.key)?;
            due = Validity::of_pem(&leaf.certificate)?.renewal();
            self.leaf = Some((authority.certificate, due));
            tracing::info!("issued a server certificate");
        }
        let overlap_end = (!secret.previous.is_empty()).then(|| end_of_overlap(validity));
        Ok(overlap_end.into_iter().chain([due, validity.renewal()]).min().unwrap_or(due))
    }

    /// Reads the Secret, first renewing its CA or ending its overlap if that is due.
    async fn current_secret(&self, registration: &Registration, lifetimes: Lifetimes) -> anyhow::Result<CaSecret> {
        let (client, namespace, now) = (&self.cluster.client, &self.cluster.namespace, SystemTime::now());
        let mut secret = CaSecret::read(client, namespace).await?;
        match Authority::parse(&secret.certificate, &secret.key).map(|authority| authority.validity) {
            Ok(validity) if now < validity.renewal() => {
                if secret.previous.is_empty() || now < end_of_overlap(validity) {
                    return Ok(secret);
                }
                secret.previous.clear();
            }
            _ => {
                // With the Secret gone, the bundle is the only record of what other replicas serve.
                let own = self.leaf.as_ref().map_or("", |(issuer, _)| issuer);
                let known = [own, &secret.certificate, &String::from_utf8_lossy(registration.ca_bundle())].join("\n");
                let mut previous: Vec<String> = Vec::new();
                for certificate in unexpired(&known) {
                    if !previous.contains(&certificate) && previous.len() < MAX_PREVIOUS {
                        previous.push(certificate);
                    }
                }
                let fresh = Authority::generate(lifetimes.ca)?;
                secret =
                    CaSecret { certificate: fresh.certificate, key: fresh.key, previous: previous.concat(), ..secret };
                tracing::info!("proposing a new certificate authority");
            }
        }
        secret.write(client, namespace).await?;
        Ok(CaSecret::read(client, namespace).await?)
    }
}

fn end_of_overlap(validity: Validity) -> SystemTime {
    validity.issued + OVERLAP.min(validity.lifetime() / 3)
}
