//! `portkeeper serve`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::Output;
use crate::cluster::access::{Access, connect, is_in_pod};
use crate::server::certs::Lifetimes;
use crate::server::{self, Config};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve HTTPS [default: port 8443 on loopback, or on every address in a pod]
    #[arg(long, env = "PORTKEEPER_LISTEN", value_name = "ADDRESS", value_parser = address)]
    listen: Option<Addresses>,
    /// Where to serve /healthz, /readyz and /metrics [default: port 8080, likewise]
    #[arg(long, env = "PORTKEEPER_ADMIN_LISTEN", value_name = "ADDRESS", value_parser = address)]
    admin_listen: Option<Addresses>,
    /// The policy, reloaded when it changes
    #[arg(long, env = "PORTKEEPER_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Join this cluster from outside a pod
    #[arg(long, env = "PORTKEEPER_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace that portkeeper is installed in
    #[arg(long, env = "PORTKEEPER_NAMESPACE", default_value = "portkeeper-system")]
    namespace: String,
    /// The pod's label of that name, by which a replica knows that a rollout replaces it
    #[arg(long, env = "PORTKEEPER_POD_TEMPLATE_HASH", value_name = "HASH")]
    pod_template_hash: Option<String>,
    /// Serve this PEM certificate chain, and leave the caBundle alone
    #[arg(long, env = "PORTKEEPER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, env = "PORTKEEPER_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require a client certificate signed by this CA
    #[arg(long, env = "PORTKEEPER_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// The lifetime of a replica's own certificate
    #[arg(long, env = "PORTKEEPER_CERT_LIFETIME", value_name = "TIME", default_value = "30d", value_parser = lifetime)]
    cert_lifetime: Duration,
    /// The lifetime of a new shared CA
    #[arg(long, env = "PORTKEEPER_CA_LIFETIME", value_name = "TIME", default_value = "5y", value_parser = lifetime)]
    ca_lifetime: Duration,
    /// Publish findings as PolicyReports, where that resource exists
    #[arg(long, env = "PORTKEEPER_POLICY_REPORTS")]
    policy_reports: bool,
    /// How long to go on answering after SIGTERM [default: 5s in a cluster, else 0s]
    #[arg(long, env = "PORTKEEPER_DRAIN_DELAY", value_name = "TIME", value_parser = humantime::parse_duration)]
    drain_delay: Option<Duration>,
    /// error, warn, info or debug
    #[arg(long, env = "PORTKEEPER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

/// The first that can be bound is used.
#[derive(Clone)]
struct Addresses(Vec<SocketAddr>);

/// The first serves both families, but not on a node without IPv6.
fn everywhere(port: u16) -> Vec<SocketAddr> {
    vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
}

/// Also takes `:8443`, and host names.
fn address(text: &str) -> Result<Addresses, String> {
    if let Some(port) = text.strip_prefix(':') {
        return port.parse().map(everywhere).map(Addresses).map_err(|_| "invalid port value".to_owned());
    }
    let mut addresses = std::net::ToSocketAddrs::to_socket_addrs(text).map_err(|error| error.to_string())?;
    addresses.next().map(|address| Addresses(vec![address])).ok_or_else(|| "no such address".to_owned())
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_secs(3)..=Duration::from_secs(100 * 366 * 86_400);
    range.contains(&lifetime).then_some(lifetime).ok_or_else(|| "must be between 3s and 100y".to_owned())
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Output> {
    let _log = server::start_logging(arguments.log_level)?;
    server::run(configure(arguments).await?).await.map(|()| Output::default())
}

async fn configure(arguments: Arguments) -> anyhow::Result<Config> {
    let access = match arguments.kubeconfig.as_deref() {
        Some(path) => Some(Access::Kubeconfig { path: Some(path), context: None }),
        None => is_in_pod().then_some(Access::Pod),
    };
    let is_pod = matches!(access, Some(Access::Pod));
    let addresses = |given: Option<Addresses>, port| match given {
        Some(Addresses(addresses)) => addresses,
        None if is_pod => everywhere(port),
        None => vec![(Ipv4Addr::LOCALHOST, port).into()],
    };
    let client = match access {
        Some(access) => Some(connect(access).await?),
        None => None,
    };
    Ok(Config {
        listen: addresses(arguments.listen, 8443),
        admin_listen: addresses(arguments.admin_listen, 8080),
        policy: arguments.policy,
        tls_files: arguments.tls_cert.zip(arguments.tls_key),
        client_ca: arguments.client_ca,
        lifetimes: Lifetimes { leaf: arguments.cert_lifetime, ca: arguments.ca_lifetime },
        drain_delay: arguments.drain_delay.unwrap_or(Duration::from_secs(if client.is_some() { 5 } else { 0 })),
        client,
        namespace: arguments.namespace,
        pod_template_hash: arguments.pod_template_hash,
        policy_reports: arguments.policy_reports,
    })
}
