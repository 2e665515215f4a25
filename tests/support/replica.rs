//! One `portkeeper serve`.

use std::net::SocketAddr;
use std::process::Command;

use reqwest::blocking::Client;
use serde_json::Value;
use tempfile::TempDir;

use super::eventually;
use super::pki::trusting;
use super::process::{Daemon, portkeeper};

pub struct Replica {
    pub process: Daemon,
    pub address: SocketAddr,
    pub admin: SocketAddr,
    http: Client,
    pub folder: TempDir,
}

impl Replica {
    pub fn standalone(flags: &[&str]) -> Self {
        Self::spawn(portkeeper().arg("serve").args(flags)).ready()
    }

    /// Starts `command` in a folder of its own, on free ports.
    pub fn spawn(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        let mut process =
            Daemon::start(command.current_dir(&folder).args(["--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]));
        let mut listening = None;
        eventually("portkeeper listens", || {
            process.assert_running();
            listening = process
                .log()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|line| line["message"] == "listening");
            listening.is_some()
        });
        let address = |key: &str| listening.as_ref().unwrap()[key].as_str().unwrap().parse().unwrap();
        Self {
            address: address("listen"),
            admin: address("admin_listen"),
            process,
            http: trusting("").build().unwrap(),
            folder,
        }
    }

    pub fn ready(self) -> Self {
        eventually("portkeeper is ready", || self.admin("/readyz").0 == 200);
        self
    }

    pub fn admin(&self, path: &str) -> (u16, String) {
        let response = self.http.get(format!("http://{}{path}", self.admin)).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    /// The value of a series such as `reviews_total{hook="mutate",decision="denied"}`; 0 if absent.
    pub fn metric(&self, series: &str) -> f64 {
        let prefix = format!("portkeeper_{series} ");
        self.admin("/metrics").1.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or_default()
    }

    pub fn url(&self, hook: &str) -> String {
        format!("https://{}/{hook}", self.address)
    }

    /// The CA that a standalone server generated.
    pub fn generated_ca(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("certs/ca.crt")).unwrap()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            let (usual, warnings): (Vec<_>, Vec<_>) = log.lines().partition(|line| line.contains(r#""level":"INFO""#));
            for (title, lines) in [("warnings", warnings), ("other lines", usual)] {
                eprintln!("--- portkeeper's last {title}\n{}", lines[lines.len().saturating_sub(8)..].join("\n"));
            }
        }
    }
}
