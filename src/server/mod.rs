//! The webhook server: HTTPS, routes, certificates, metrics and shutdown.

mod admin;
mod body;
pub mod certs;
mod connections;
mod facts;
mod logging;
mod metrics;
mod overtaken;
mod policy;
mod registrar;
mod reload;
mod review;
mod room;
mod routes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use arc_swap::{ArcSwap, ArcSwapOption};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use crate::cluster::reporting::reports::Reports;
use crate::cluster::{Cluster, Tasks};
use crate::policy::Policy;
use certs::{Lifetimes, Tls};
use connections::Phase;
pub use logging::start_logging;
use metrics::Metrics;

pub struct Config {
    /// The first address that can be bound is used.
    pub listen: Vec<SocketAddr>,
    pub admin_listen: Vec<SocketAddr>,
    pub policy: Option<PathBuf>,
    /// A certificate and its key.
    pub tls_files: Option<(PathBuf, PathBuf)>,
    pub client_ca: Option<PathBuf>,
    pub lifetimes: Lifetimes,
    /// `None` when standalone.
    pub client: Option<kube::Client>,
    pub namespace: String,
    pub pod_template_hash: Option<String>,
    pub policy_reports: bool,
    pub drain_delay: Duration,
}

/// What the routes and the background jobs share.
struct Server {
    policy: Arc<ArcSwap<Policy>>,
    cluster: Option<Arc<Cluster>>,
    tls: Arc<Tls>,
    metrics: Metrics,
    /// Why the registration keeps this replica from being ready.
    held_back: ArcSwapOption<String>,
    phase: watch::Sender<Phase>,
}

impl Server {
    fn not_ready_because(&self) -> Option<String> {
        let reason = match &self.cluster {
            _ if *self.phase.borrow() != Phase::Serving => Some("shutting down"),
            cluster => cluster.as_ref().and_then(|cluster| cluster.not_ready_because()),
        };
        let lacks_certificate = (!self.tls.has_certificate()).then(|| "no certificate yet".to_owned());
        reason.map(str::to_owned).or(self.held_back.load().as_deref().cloned()).or(lacks_certificate)
    }
}

async fn bind(addresses: &[SocketAddr]) -> anyhow::Result<TcpListener> {
    TcpListener::bind(addresses).await.with_context(|| format!("can't listen on {addresses:?}"))
}

/// Reviews get a thread of their own: listing Services can't delay them, and handing a few
/// microseconds of work between threads would cost as much as doing it.
fn serve_reviews(
    listener: TcpListener,
    server: &Arc<Server>,
) -> anyhow::Result<oneshot::Receiver<std::io::Result<()>>> {
    let (listener, server, (done, ended)) = (listener.into_std()?, server.clone(), oneshot::channel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let serve = async move {
        let (tls, phase) = (server.tls.clone(), server.phase.subscribe());
        connections::serve(TcpListener::from_std(listener)?, Some(tls), routes::router(server), phase).await;
        Ok(())
    };
    std::thread::Builder::new()
        .name("reviews".into())
        .stack_size(8 << 20)
        .spawn(move || done.send(runtime.block_on(serve)))?;
    Ok(ended)
}

/// Serves until SIGTERM or SIGINT, then drains. A second signal stops it at once.
pub async fn run(config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    // Some container runtimes start at 1,024, which idle connections could use up.
    if let Err(error) = rlimit::increase_nofile_limit(4096) {
        tracing::warn!(%error, "can't raise the limit on open files");
    }
    let (policy, policy_file) = tokio::select! {
        loaded = policy::load(&config) => loaded?,
        () = stop() => return Ok(()),
    };
    let policy = Arc::new(ArcSwap::from_pointee(policy));
    let (listener, admin_listener) = (bind(&config.listen).await?, bind(&config.admin_listen).await?);
    let mut tasks = Tasks::default();
    let connect = |client| Arc::new(Cluster::start(client, config.namespace.clone(), policy.clone(), &mut tasks));
    let server = Arc::new(Server {
        cluster: config.client.clone().map(connect),
        policy,
        tls: Arc::default(),
        metrics: Metrics::new(),
        held_back: ArcSwapOption::from_pointee(config.client.as_ref().map(|_| "registering".to_owned())),
        phase: watch::Sender::new(Phase::Serving),
    });
    certs::start(&server, &config, &mut tasks)?;
    if let Some(cluster) = server.cluster.as_ref().filter(|_| config.policy_reports) {
        tasks.spawn("PolicyReports", Reports(cluster.clone()).run());
    }
    if let Some(cluster) = &server.cluster {
        let lifetimes = config.tls_files.is_none().then_some(config.lifetimes);
        let registrar = registrar::run(server.clone(), cluster.clone(), lifetimes, config.pod_template_hash.clone());
        tasks.spawn("the registration", registrar);
    }
    if let Some(file) = policy_file {
        policy::follow(&server, file, &mut tasks);
    }
    let standalone = server.cluster.is_none();
    tracing::info!(listen = %listener.local_addr()?, admin_listen = %admin_listener.local_addr()?, standalone, "listening");
    tasks.spawn(
        "the admin port",
        connections::serve(admin_listener, None, admin::router(server.clone()), server.phase.subscribe()),
    );
    let mut webhook = serve_reviews(listener, &server)?;

    tokio::select! {
        ended = &mut webhook => bail!("the webhook's thread stopped: {ended:?}"),
        failure = tasks.failure() => bail!("{failure}"),
        () = stop() => tracing::info!("draining"),
    }
    let drain = async {
        // The API server keeps calling until it learns that this replica is leaving.
        server.phase.send_replace(Phase::Draining);
        tokio::time::sleep(config.drain_delay).await;
        server.phase.send_replace(Phase::Closing);
        webhook.await
    };
    tokio::select! {
        drained = drain => drained.context("the webhook's thread failed")??,
        () = stop() => {}
    }
    Ok(())
}
