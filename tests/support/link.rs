//! Stands between a replica and the API servers, to hold back its watches or probes and to count its calls.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::rt::TokioIo;

use super::cluster::Cluster;

/// The registrar reads these on a schedule of its own, whatever a test does.
const REGISTRARS_OBJECTS: [&str; 5] = [
    "webhookconfigurations/portkeeper",
    "/portkeeper-system",
    "/portkeeper-system/secrets/portkeeper-ca",
    "/portkeeper-system/services/portkeeper",
    "/portkeeper-system/endpointslices",
];

#[derive(Default)]
struct State {
    /// Tried in this order.
    servers: Vec<String>,
    lag: Duration,
    is_held: bool,
    holds_probes: bool,
    calls: Vec<String>,
}

pub struct Link {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Link {
    pub fn start(cluster: &Cluster, servers: &[&str]) -> Self {
        let state = Arc::new(Mutex::new(State {
            servers: servers.iter().map(|url| url.to_string()).collect(),
            ..State::default()
        }));
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let link = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: state.clone() };
        let roots = reqwest::Certificate::from_pem_bundle(cluster.ca.as_bytes()).unwrap();
        let client = reqwest::Client::builder().no_proxy().http1_only().tls_certs_only(roots).build().unwrap();
        let serve = async move {
            listener.set_nonblocking(true).unwrap();
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let (client, state) = (client.clone(), state.clone());
                let service =
                    hyper::service::service_fn(move |request| forward(client.clone(), state.clone(), request));
                let _ = stream.set_nodelay(true);
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        link
    }

    pub fn set_lag(&self, lag: Duration) {
        self.state.lock().unwrap().lag = lag;
    }

    pub fn hold(&self) {
        self.state.lock().unwrap().is_held = true;
    }

    pub fn let_go(&self) {
        self.state.lock().unwrap().is_held = false;
    }

    pub fn hold_probes(&self, is_held: bool) {
        self.state.lock().unwrap().holds_probes = is_held;
    }

    /// Holds the watches back from now until `time` has passed.
    pub fn hold_for(&self, time: Duration) {
        self.hold();
        let state = self.state.clone();
        std::thread::spawn(move || {
            std::thread::sleep(time);
            state.lock().unwrap().is_held = false;
        });
    }

    /// Each call since the last time, as `METHOD path`, apart from watches and the registrar's.
    pub fn take_calls(&self) -> Vec<String> {
        let mut calls = std::mem::take(&mut self.state.lock().unwrap().calls);
        calls.retain(|call| !REGISTRARS_OBJECTS.iter().any(|path| call.ends_with(path)));
        calls
    }
}

/// A list that selects one name reads only that object.
fn object_path(uri: &Uri) -> String {
    let mut parameters = uri.query().unwrap_or_default().split('&');
    match parameters.find_map(|parameter| parameter.strip_prefix("fieldSelector=metadata.name%3D")) {
        Some(name) => format!("{}/{name}", uri.path()),
        None => uri.path().to_owned(),
    }
}

async fn forward(
    client: reqwest::Client,
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> anyhow::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let (body, is_watch) = (body.collect().await?.to_bytes(), head.uri.to_string().contains("watch=true"));
    let servers = {
        let mut state = state.lock().unwrap();
        state.calls.extend((!is_watch).then(|| format!("{} {}", head.method, object_path(&head.uri))));
        state.servers.clone()
    };
    while state.lock().unwrap().holds_probes && String::from_utf8_lossy(&body).contains("portkeeper.probe") {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    for server in servers {
        let call = client.request(head.method.clone(), format!("{server}{}", head.uri)).headers(head.headers.clone());
        let mut answer = match call.body(body.clone()).send().await {
            Err(error) if error.is_connect() => continue,
            answer => answer?,
        };
        let response = Response::builder().status(answer.status()).header("content-type", "application/json");
        if !is_watch {
            return Ok(response.body(answer.bytes().await?.into())?);
        }
        let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(chunk) = answer.chunk().await.transpose() {
                let is_broken = chunk.is_err();
                if sender.send((Instant::now(), chunk)).is_err() || is_broken {
                    break;
                }
            }
        });
        let chunks = futures_util::stream::unfold((receiver, state), async |(mut receiver, state)| {
            let (arrived, chunk) = receiver.recv().await?;
            while state.lock().is_ok_and(|state| state.is_held || arrived.elapsed() < state.lag) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Some((chunk, (receiver, state)))
        });
        return Ok(response.body(Body::from_stream(chunks))?);
    }
    anyhow::bail!("no API server is up")
}
