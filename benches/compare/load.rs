//! Load from h2load, over TLS and HTTP/1.1.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::median;
use crate::support::assert_contains;
use crate::support::process::{Daemon, run};

const CONNECTIONS: usize = 4;
const ROUNDS: usize = 15;

/// In µs.
pub struct Round {
    /// Server CPU per review.
    cpu: f64,
    pub p99: f64,
}

/// One server's rounds.
pub struct Cost(Vec<Round>);

impl Cost {
    pub fn cpu(&self) -> f64 {
        median(self.0.iter().map(|round| round.cpu).collect())
    }

    pub fn p99(&self) -> f64 {
        median(self.0.iter().map(|round| round.p99).collect())
    }

    /// Round by round, because a shared machine changes its speed within seconds.
    pub fn times(&self, other: &Self) -> f64 {
        median(self.0.iter().zip(&other.0).map(|(own, other)| own.cpu / other.cpu).collect())
    }
}

pub fn send(server: &Daemon, url: &str, body: &str, count: usize) -> Round {
    let (input, log) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    std::fs::write(&input, body).unwrap();
    let mut command = Command::new("h2load");
    command.args([
        "--h1",
        "-H",
        "content-type: application/json",
        "-T",
        "120",
        "-c",
        &CONNECTIONS.to_string(),
        "-n",
        &count.to_string(),
    ]);
    command.arg("-d").arg(input.path()).arg("--log-file").arg(log.path()).arg(url);
    let (cpu, report) = server.cpu_during(|| run(&mut command, "").ok().stdout);
    let cpu = cpu.as_secs_f64() * 1e6 / count as f64;
    assert_contains(&report, &format!("status codes: {count} 2xx"));
    let log = std::fs::read_to_string(log).unwrap();
    let mut latencies: Vec<u64> = log.lines().map(|line| line.rsplit('\t').next().unwrap().parse().unwrap()).collect();
    latencies.sort_unstable();
    Round { cpu, p99: latencies[latencies.len() * 99 / 100] as f64 }
}

/// Measures the servers in turn, round after round. Each gets as many requests as take it about 0.1 s.
pub fn compare<const N: usize>(servers: [(&Daemon, &str); N], body: &str) -> [Cost; N] {
    // The first, short round is mostly handshakes, so it only sizes the second.
    let counts = servers.map(|(server, url)| {
        let enough = |count| {
            ((100_000.0 / send(server, url, body, count).cpu) as usize).clamp(8, 4000) / CONNECTIONS * CONNECTIONS
        };
        enough(enough(24))
    });
    let mut costs = [(); N].map(|()| Cost(Vec::new()));
    for _ in 0..ROUNDS {
        for ((cost, (server, url)), count) in costs.iter_mut().zip(servers).zip(counts) {
            cost.0.push(send(server, url, body, count));
        }
    }
    costs
}
