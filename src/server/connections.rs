//! Accepts connections and keeps their number and their idleness within limits.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::Router;
use foldhash::HashMap;
use futures_util::TryFutureExt;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, Id, JoinSet};

use super::certs::Tls;

const MAX_WEBHOOK_CONNECTIONS: usize = 1536;
const MAX_ADMIN_CONNECTIONS: usize = 256;
/// Also the limit on HTTP/1.1 headers.
const READ_BUFFER: usize = 32 << 10;
/// For the handshake and the first request's headers together.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// From one request to the next one's headers. The API server gives up an idle connection after
/// 90 s; closing first could fail a write that it is just sending.
const NEXT_REQUEST: Duration = Duration::from_secs(120);
const LAST_ANSWERS: Duration = Duration::from_secs(12);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Serving,
    /// Still answering, but asking clients to go elsewhere.
    Draining,
    Closing,
}

/// When a connection will have been idle for too long, in milliseconds since `EPOCH`.
#[derive(Default)]
struct Lease(AtomicU64);

impl Lease {
    fn extend(&self, time: Duration) {
        self.0.store((EPOCH.elapsed() + time).as_millis() as u64, Ordering::Relaxed);
    }

    fn end(&self) -> Duration {
        Duration::from_millis(self.0.load(Ordering::Relaxed))
    }
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    leases: HashMap<Id, (AbortHandle, Arc<Lease>)>,
}

impl Connections {
    /// Refusing the newcomer instead would let idle connections lock the API server out.
    fn close_idlest(&mut self) {
        let idlest = self.leases.iter().min_by_key(|(_, (_, lease))| lease.end()).map(|(id, _)| *id);
        if let Some((task, _)) = idlest.and_then(|id| self.leases.remove(&id)) {
            task.abort();
        }
    }

    fn close_expired(&mut self) {
        let now = EPOCH.elapsed();
        self.leases.extract_if(|_, (_, lease)| lease.end() < now).for_each(|(_, (task, _))| task.abort());
    }
}

/// Serves `router`, over TLS if given, until the phase is `Closing` and the last answer is out.
pub async fn serve(listener: TcpListener, tls: Option<Arc<Tls>>, router: Router, mut phase: watch::Receiver<Phase>) {
    let limit = if tls.is_some() { MAX_WEBHOOK_CONNECTIONS } else { MAX_ADMIN_CONNECTIONS };
    let shutdown = GracefulShutdown::new();
    let mut connections = Connections::default();
    let mut tick = tokio::time::interval(Duration::from_secs(1));
    while *phase.borrow() != Phase::Closing {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    if connections.leases.len() >= limit {
                        connections.close_idlest();
                    }
                    let lease = Arc::new(Lease::default());
                    lease.extend(FIRST_REQUEST);
                    let connection = Connection { router: router.clone(), lease: lease.clone(), phase: phase.clone(), shutdown: shutdown.watcher() };
                    let task = connections.tasks.spawn(connection.open(stream, tls.clone()));
                    connections.leases.insert(task.id(), (task, lease));
                }
                // Most likely out of file descriptors.
                Err(_) => {
                    connections.close_idlest();
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            },
            Some(ended) = connections.tasks.join_next_with_id() => {
                connections.leases.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            _ = tick.tick() => connections.close_expired(),
            _ = phase.changed() => {}
        }
    }
    drop(listener);
    // A connection that has never sent a request has nothing to finish.
    let unused = EPOCH.elapsed() + FIRST_REQUEST;
    connections.leases.values().filter(|(_, lease)| lease.end() <= unused).for_each(|(task, _)| task.abort());
    let _ = tokio::time::timeout(LAST_ANSWERS, shutdown.shutdown()).await;
}

struct Connection {
    router: Router,
    lease: Arc<Lease>,
    phase: watch::Receiver<Phase>,
    shutdown: Watcher,
}

impl Connection {
    async fn open(self, stream: TcpStream, tls: Option<Arc<Tls>>) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else { return self.answer(stream).await };
        let Some(acceptor) = tls.acceptor() else { return };
        // On its own, rustls reads 4 KiB per system call.
        match acceptor.accept(BufReader::with_capacity(READ_BUFFER, stream)).await {
            // Boxed, so that a connection that never completes its handshake stays small.
            Ok(stream) => Box::pin(self.answer(stream)).await,
            Err(error) => tracing::debug!(%error, "TLS handshake failed"),
        }
    }

    async fn answer(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { router, lease, phase, shutdown } = self;
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
            lease.extend(NEXT_REQUEST);
            // Closing after an answer can't race with a request, as closing when idle can.
            let is_last = request.version() < hyper::Version::HTTP_2 && *phase.borrow() != Phase::Serving;
            router.call(request).map_ok(move |mut response| {
                if is_last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(READ_BUFFER).auto_date_header(false);
        // The connection's window is wide so that bodies waiting their turn can't starve the rest.
        builder
            .http2()
            .max_concurrent_streams(100)
            .initial_stream_window_size(128 << 10)
            .initial_connection_window_size(16 << 20);
        if let Err(error) = shutdown.watch(builder.serve_connection(TokioIo::new(stream), service)).await {
            tracing::debug!(%error, "connection failed");
        }
    }
}
