//! The webhook server: HTTPS, routes, certificates, metrics and shutdown.

mod admin;
mod body;
pub mod certs;
mod connections;
mod facts;
mod logging;
mod metrics;
mod reload;
mod review;
mod routes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use arc_swap::ArcSwap;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};

use crate::cluster::reporting::reports::Reports;
use crate::cluster::{Cluster, Tasks};
use crate::document::Source;
use crate::policy::Policy;
use body::BodyReader;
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
    pub policy_reports: bool,
    pub drain_delay: Duration,
}

/// What the routes and the background jobs share.
struct Server {
    policy: Arc<ArcSwap<Policy>>,
    cluster: Option<Arc<Cluster>>,
    tls: Arc<Tls>,
    bodies: BodyReader,
    metrics: Metrics,
    is_started: AtomicBool,
    phase: watch::Sender<Phase>,
}

impl Server {
    fn not_ready_because(&self) -> Option<&'static str> {
        if *self.phase.borrow() != Phase::Serving {
            Some("shutting down")
        } else if let Some(reason) = self.cluster.as_ref().and_then(|cluster| cluster.not_ready_because()) {
            Some(reason)
        } else if !self.tls.has_certificate() {
            Some("no certificate yet")
        } else {
            (!self.is_started.load(Ordering::Relaxed)).then_some("registering")
        }
    }
}

fn check_policy(policy: Policy, in_cluster: bool) -> anyhow::Result<Policy> {
    if let Some(feature) = policy.cluster_feature().filter(|_| !in_cluster) {
        bail!("the policy uses {feature}, which needs a cluster; run in a pod or pass --kubeconfig");
    }
    Ok(policy)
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
    let policy_source = config.policy.as_deref().map(Source::open).transpose()?;
    let policy = policy_source.as_ref().map_or_else(|| Policy::load(None), Policy::parse)?;
    let policy = Arc::new(ArcSwap::from_pointee(check_policy(policy, config.client.is_some())?));
    let (listener, admin_listener) = (bind(&config.listen).await?, bind(&config.admin_listen).await?);
    let mut tasks = Tasks::default();
    let connect = |client| Arc::new(Cluster::start(client, config.namespace.clone(), policy.clone(), &mut tasks));
    let server = Arc::new(Server {
        cluster: config.client.clone().map(connect),
        policy,
        tls: Arc::default(),
        bodies: BodyReader::default(),
        metrics: Metrics::new(),
        is_started: AtomicBool::new(config.client.is_none()),
        phase: watch::Sender::new(Phase::Serving),
    });
    certs::start(&server, &config, &mut tasks)?;
    if let Some(cluster) = server.cluster.as_ref().filter(|_| config.policy_reports) {
        tasks.spawn("PolicyReports", Reports { client: cluster.client.clone(), mirror: cluster.mirror.clone() }.run());
    }
    if let Some((path, source)) = config.policy.zip(policy_source) {
        tasks.spawn("the policy", reload::policy(server.clone(), path, source));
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
