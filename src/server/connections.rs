//! Accepts connections, and hands each request to a router once its body is there.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::Response;
use futures_util::FutureExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::{Service, service_fn};
use hyper::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::time::Instant;

use super::body::{self, Rejection};
use super::certs::Tls;
use super::room::{Exchange, Guest, Room};

/// Each may take 90 KiB.
const WEBHOOK_SEATS: usize = 512;
const ADMIN_SEATS: usize = 64;
/// Also the limit on HTTP/1.1 headers.
const READ_BUFFER: usize = 16 << 10;
/// For its streams and its window.
const HTTP2_SEATS: usize = 12;
const HTTP2_STREAMS: u32 = 16;
const HTTP2_WINDOW: u32 = 32 << 10;
const HTTP2_HEADERS: u32 = 8 << 10;
const LAST_ANSWERS: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Serving,
    /// Still answering, but asking clients to go elsewhere.
    Draining,
    Closing,
}

/// What a route finds in its request's extensions.
#[derive(Clone)]
pub struct Received {
    pub started: Instant,
    pub body: Result<Bytes, Rejection>,
}

/// Serves `router`, over TLS if given, until the phase is `Closing` and the last answer is out.
pub async fn serve(listener: TcpListener, tls: Option<Arc<Tls>>, router: Router, mut phase: watch::Receiver<Phase>) {
    let (room, shutdown) =
        (Room::new(if tls.is_some() { WEBHOOK_SEATS } else { ADMIN_SEATS }), GracefulShutdown::new());
    let mut time = pin!(room.keep_time());
    let mut tick = tokio::time::interval(Duration::from_secs(1));
    while *phase.borrow() != Phase::Closing {
        tokio::select! {
            accepted = room.until_open().then(|()| listener.accept()) => match accepted {
                Ok((stream, peer)) => room.admit(peer.ip(), |guest| {
                    Connection { router: router.clone(), guest, phase: phase.clone(), shutdown: shutdown.watcher() }.open(stream, tls.clone())
                }),
                // Most likely out of file descriptors.
                Err(_) => {
                    room.close_least_wanted();
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            },
            never = &mut time => match never {},
            _ = tick.tick() => room.close_expired(),
            _ = phase.changed() => {}
        }
    }
    drop(listener);
    room.close_unused();
    let _ = tokio::time::timeout(LAST_ANSWERS, shutdown.shutdown()).await;
}

struct Connection {
    router: Router,
    guest: Arc<Guest>,
    phase: watch::Receiver<Phase>,
    shutdown: Watcher,
}

impl Connection {
    async fn open(self, stream: TcpStream, tls: Option<Arc<Tls>>) {
        let _ = stream.set_nodelay(true);
        let mut builder = Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(READ_BUFFER).auto_date_header(false);
        let Some(tls) = tls else { return Box::pin(self.answer(stream, builder.http1_only())).await };
        let Some(acceptor) = tls.acceptor() else { return };
        // On its own, rustls reads 4 KiB per system call.
        let stream = match acceptor.accept(BufReader::with_capacity(READ_BUFFER, stream)).await {
            Ok(stream) => stream,
            Err(error) => return tracing::debug!(%error, "TLS handshake failed"),
        };
        if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
            // Boxed, so that a connection that never completes its handshake stays small.
            return Box::pin(self.answer(stream, builder.http1_only())).await;
        }
        self.guest.take_seats(HTTP2_SEATS - 1);
        // Whoever must leave for it does so first.
        tokio::task::yield_now().await;
        builder
            .http2()
            .max_concurrent_streams(HTTP2_STREAMS)
            .max_header_list_size(HTTP2_HEADERS)
            .initial_stream_window_size(HTTP2_WINDOW)
            // So that streams that wait for room can't starve the rest.
            .initial_connection_window_size(HTTP2_STREAMS * HTTP2_WINDOW);
        Box::pin(self.answer(stream, builder.http2_only())).await;
    }

    async fn answer(
        self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        builder: Builder<TokioExecutor>,
    ) {
        let Self { router, guest, phase, shutdown } = self;
        let service = service_fn(move |request: Request<Incoming>| {
            // Closing after an answer can't race with a request, as closing when idle can.
            let is_last = request.version() < Version::HTTP_2 && *phase.borrow() != Phase::Serving;
            exchange(router.clone(), request, guest.begin(), is_last)
        });
        if let Err(error) = shutdown.watch(builder.serve_connection(TokioIo::new(stream), service)).await {
            tracing::debug!(%error, "connection failed");
        }
    }
}

/// An answer's bytes, which end the exchange when hyper lets go of them.
struct Answer {
    bytes: Bytes,
    _exchange: Exchange,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn exchange(
    router: Router,
    request: Request<Incoming>,
    mut exchange: Exchange,
    is_last: bool,
) -> impl Future<Output = Result<Response, !>> {
    // No route reads a header, and a stalled request would keep them all.
    let (started, (head, body)) = (Instant::now(), request.into_parts());
    let mut request = Request::new(Body::empty());
    (*request.method_mut(), *request.uri_mut()) = (head.method, head.uri);
    async move {
        let body = body::read(body, &mut exchange).await.map(Bytes::from);
        request.extensions_mut().insert(Received { started, body });
        let (mut head, body) = Box::pin(TowerToHyperService::new(router).call(request)).await?.into_parts();
        if is_last {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        exchange.answered(bytes.len());
        Ok(Response::from_parts(head, Bytes::from_owner(Answer { bytes, _exchange: exchange }).into()))
    }
}
