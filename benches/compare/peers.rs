//! What portkeeper is compared with: OPA, and axum with rustls giving a constant reply.

use std::future::ready;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use axum::body::Bytes;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tempfile::TempDir;

use crate::support::install::encode;
use crate::support::pki::Pair;
use crate::support::process::{Daemon, free_port};
use crate::support::{eventually, read};

pub const CONSTANT_ROLE: &str = "constant-reply";
/// Here the constant reply also has the least patch that stamps an annotation.
pub const PATCHING: &str = "/patch";

pub struct Peer {
    pub process: Daemon,
    pub port: u16,
    _folder: TempDir,
}

impl Peer {
    fn start(authority: &Pair, command: impl FnOnce(&Path, u16) -> Command) -> Self {
        let (folder, leaf, port) = (TempDir::new().unwrap(), authority.issue(), free_port());
        std::fs::write(folder.path().join("tls.crt"), leaf.certificate).unwrap();
        std::fs::write(folder.path().join("tls.key"), leaf.key).unwrap();
        let mut process = Daemon::start(command(folder.path(), port).current_dir(&folder));
        eventually("the peer listens", || {
            process.assert_running();
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self { process, port, _folder: folder }
    }

    /// A validating webhook may send no patch, so for one the policy stops at its verdict.
    pub fn opa(authority: &Pair, is_mutating: bool) -> Self {
        Self::start(authority, |folder, port| {
            let policy = read("benches/data/policy.rego");
            let patch = r#", "patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))"#;
            std::fs::write(folder.join("policy.rego"), if is_mutating { policy } else { policy.replace(patch, "") })
                .unwrap();
            let mut command = Command::new("opa");
            command.args([
                "run",
                "--server",
                "--disable-telemetry",
                "--log-level=error",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
            ]);
            command.arg(format!("--addr=127.0.0.1:{port}")).arg("policy.rego");
            command
        })
    }

    pub fn constant(authority: &Pair) -> Self {
        Self::start(authority, |folder, port| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.arg(CONSTANT_ROLE).arg(folder).arg(port.to_string());
            command
        })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}/", self.port)
    }
}

/// Reads the whole body and allows it. The uid is cut from the start, where the API server puts it.
pub fn serve_constant(folder: &Path, port: u16) {
    let file = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    let acceptor =
        tokio_rustls::TlsAcceptor::from(Pair { certificate: file("tls.crt"), key: file("tls.key") }.server_config());
    let allow = |body: Bytes, more: &str| {
        let uid = body
            .windows(7)
            .take(100)
            .position(|window| window == br#""uid":""#)
            .and_then(|at| body.get(at + 7..at + 43));
        let uid = String::from_utf8_lossy(uid.unwrap_or_default());
        let answer = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true{more}}}}}"#
        );
        ([("content-type", "application/json")], answer)
    };
    let patch = encode(r#"[{"op":"add","path":"/metadata/annotations","value":{"example.com/hash":"0"}}]"#);
    let patch = format!(r#","patchType":"JSONPatch","patch":"{patch}""#);
    let router = axum::Router::new()
        .route(PATCHING, axum::routing::post(move |body| ready(allow(body, &patch))))
        .fallback(move |body| ready(allow(body, "")));
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(router.clone()));
            tokio::spawn(async move {
                stream.set_nodelay(true).ok()?;
                let stream =
                    TokioIo::new(acceptor.accept(tokio::io::BufReader::with_capacity(32 << 10, stream)).await.ok()?);
                hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
            });
        }
    });
}
