//! Load from h2load, over TLS and HTTP/1.1.

use std::process::Command;

use tempfile::NamedTempFile;

use crate::median;
use crate::support::assert_contains;
use crate::support::process::{Daemon, run};

const CONNECTIONS: usize = 4;

pub struct Cost {
    /// Server CPU per review, in µs.
    pub cpu: f64,
    /// In µs.
    pub p99: f64,
}

pub fn send(server: &Daemon, url: &str, body: &str, count: usize) -> Cost {
    let (input, log) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    std::fs::write(&input, body).unwrap();
    let before = server.cpu();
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
    let report = run(command.arg("-d").arg(input.path()).arg("--log-file").arg(log.path()).arg(url), "").ok().stdout;
    let cpu = (server.cpu() - before).as_secs_f64() * 1e6 / count as f64;
    assert_contains(&report, &format!("status codes: {count} 2xx"));
    let log = std::fs::read_to_string(log).unwrap();
    let mut latencies: Vec<u64> = log.lines().map(|line| line.rsplit('\t').next().unwrap().parse().unwrap()).collect();
    latencies.sort_unstable();
    Cost { cpu, p99: latencies[latencies.len() * 99 / 100] as f64 }
}

/// Measures the servers in turn, several times, and gives each one's median.
/// Each gets as many requests as take it about 0.3 s.
pub fn compare<const N: usize>(servers: [(&Daemon, &str); N], body: &str) -> [Cost; N] {
    let counts = servers.map(|(server, url)| {
        ((300_000.0 / send(server, url, body, 40).cpu) as usize).clamp(24, 8000) / CONNECTIONS * CONNECTIONS
    });
    let rounds: Vec<[Cost; N]> = (0..5)
        .map(|_| std::array::from_fn(|index| send(servers[index].0, servers[index].1, body, counts[index])))
        .collect();
    std::array::from_fn(|index| Cost {
        cpu: median(rounds.iter().map(|round| round[index].cpu).collect()),
        p99: median(rounds.iter().map(|round| round[index].p99).collect()),
    })
}
