//! Stands in for kube-proxy between the API server and the replicas.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::pki::{Pair, trusting};

/// Calls `handle` for each connection to a new loopback port, until the process ends.
pub fn listen(handle: impl Fn(TcpStream) -> Option<()> + Send + Sync + 'static) -> SocketAddr {
    let (listener, handle) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handle));
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || stream.set_nodelay(true).ok().and_then(|()| handle(stream)));
        }
    });
    address
}

/// Joins a connection to `backend`. Bytes pass only while `is_open` holds.
pub fn splice(client: TcpStream, backend: SocketAddr, is_open: impl Fn() -> bool + Sync) -> Option<()> {
    let server = TcpStream::connect(backend).ok()?;
    server.set_nodelay(true).ok()?;
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            while !is_open() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both)
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pump(&client, &server));
        pump(&server, &client).ok()
    })
}

/// Answers the API server's HTTP/1.1 requests with `answer(path, body)`.
pub fn serve_https(
    stream: TcpStream,
    config: Arc<rustls::ServerConfig>,
    answer: impl Fn(&str, Vec<u8>) -> Option<Vec<u8>>,
) -> Option<()> {
    let mut stream = BufReader::new(rustls::StreamOwned::new(rustls::ServerConnection::new(config).ok()?, stream));
    loop {
        let head: Vec<String> =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())?];
        stream.read_exact(&mut body).ok()?;
        let answer = answer(head.first()?.split(' ').nth(1)?, body)?;
        let head =
            format!("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n", answer.len());
        stream.get_mut().write_all(&[head.into_bytes(), answer].concat()).ok()?;
    }
}

#[derive(Default)]
struct Routing {
    backends: Mutex<Vec<SocketAddr>>,
    terminator: Mutex<Option<(Arc<rustls::ServerConfig>, reqwest::blocking::Client)>>,
    /// For connections, `/mutate` and `/validate`.
    turns: [AtomicUsize; 3],
}

impl Routing {
    fn next(&self, turn: usize) -> Option<SocketAddr> {
        let backends = self.backends.lock().unwrap();
        backends.get((turn + self.turns[turn].fetch_add(1, Ordering::Relaxed)).checked_rem(backends.len())?).copied()
    }
}

pub struct Front {
    pub port: u16,
    routing: Arc<Routing>,
}

impl Front {
    /// At first it passes whole connections through, as kube-proxy does.
    pub fn start() -> Self {
        let routing = Arc::<Routing>::default();
        let shared = routing.clone();
        let address = listen(move |stream| {
            let terminator = shared.terminator.lock().unwrap().clone();
            let Some((config, client)) = terminator else { return splice(stream, shared.next(0)?, || true) };
            serve_https(stream, config, |path, body| {
                let backend = shared.next(if path.starts_with("/mutate") { 1 } else { 2 })?;
                Some(client.post(format!("https://{backend}{path}")).body(body).send().ok()?.bytes().ok()?.into())
            })
        });
        Self { port: address.port(), routing }
    }

    pub fn route_to(&self, backends: Vec<SocketAddr>) {
        *self.routing.backends.lock().unwrap() = backends;
    }

    /// The API server keeps one connection open, so alternating its requests means ending TLS here.
    pub fn alternate_requests(&self, authority: &Pair) {
        let client = trusting(&authority.certificate).http1_only().build().unwrap();
        *self.routing.terminator.lock().unwrap() = Some((authority.issue().server_config(), client));
    }
}
