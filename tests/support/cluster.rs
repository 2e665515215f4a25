//! etcd and a real kube-apiserver.

use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::pki::{Pair, trusting};
use super::process::{Daemon, Run, free_port, portkeeper, run};
use super::{assert_contains, eventually};

pub struct Cluster {
    pub api_server: Daemon,
    api_command: Command,
    _etcd: Daemon,
    url: String,
    token: String,
    ca: String,
    http: Client,
    pub kubeconfig: PathBuf,
    pub folder: TempDir,
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        self.code < 300
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} {}", self.code, self.body);
        self.body
    }

    #[track_caller]
    pub fn fails(self, code: u16, part: &str) -> Self {
        assert_eq!(self.code, code, "{}", self.body);
        assert_contains(self.message(), part);
        self
    }

    #[track_caller]
    pub fn warns(self, part: &str) -> Value {
        assert_contains(&self.warnings.join("\n"), part);
        self.ok()
    }

    #[track_caller]
    pub fn quiet(self) -> Value {
        assert_eq!(self.warnings, Vec::<String>::new());
        self.ok()
    }
}

pub fn collection_of(service: &Value) -> String {
    format!("/api/v1/namespaces/{}/services", service["metadata"]["namespace"].as_str().unwrap_or("default"))
}

pub fn path_of(service: &Value) -> String {
    format!("{}/{}", collection_of(service), service["metadata"]["name"].as_str().unwrap())
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let (authority, token) = (Pair::authority(), format!("{:032x}", fastrand::u128(..)));
        let leaf = authority.issue();
        for (name, text) in [
            ("tls.crt", &leaf.certificate),
            ("tls.key", &leaf.key),
            ("tokens", &format!("{token},admin,1,system:masters")),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new("etcd");
        etcd.current_dir(&folder).args(["--unsafe-no-fsync", "--data-dir=etcd", "--listen-peer-urls", &peer_url]);
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        let etcd = Daemon::start(&mut etcd);
        let port = free_port();
        let mut api_command = Command::new("kube-apiserver");
        api_command.current_dir(&folder).args([format!("--etcd-servers={etcd_url}"), format!("--secure-port={port}")]);
        api_command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/16",
        ]);
        api_command.args(flags);
        let mut cluster = Self {
            api_server: Daemon::start(&mut api_command),
            api_command,
            _etcd: etcd,
            url: format!("https://127.0.0.1:{port}"),
            http: trusting(&authority.certificate).http1_only().build().unwrap(),
            ca: authority.certificate,
            kubeconfig: PathBuf::new(),
            token,
            folder,
        };
        cluster.kubeconfig = cluster.write_kubeconfig("admin", &cluster.token, &cluster.url);
        cluster.wait_until_ready();
        cluster
    }

    fn wait_until_ready(&mut self) {
        eventually("the API server is ready", || {
            self.api_server.assert_running();
            let answers = |path| {
                self.http
                    .get(format!("{}{path}", self.url))
                    .bearer_auth(&self.token)
                    .send()
                    .is_ok_and(|reply| reply.status() == 200)
            };
            answers("/readyz") && answers("/api/v1/namespaces/default/services/kubernetes")
        });
    }

    pub fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = Daemon::start(&mut self.api_command);
        self.wait_until_ready();
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    pub fn write_kubeconfig(&self, name: &str, token: &str, url: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": name}}],
            "clusters": [{"name": "local", "cluster": {"server": url, "certificate-authority": self.write("ca.crt", &self.ca)}}],
            "users": [{"name": name, "user": {"token": token}}],
        });
        self.write(&format!("{name}.kubeconfig"), &config.to_string())
    }

    pub fn call(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Reply {
        let request =
            self.http.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.token);
        let response = request
            .header("content-type", content_type)
            .body(body.map(Value::to_string).unwrap_or_default())
            .send()
            .unwrap();
        let warning = |header: &reqwest::header::HeaderValue| {
            serde_json::from_slice(&header.as_bytes()["299 - ".len()..]).unwrap()
        };
        let warnings = response.headers().get_all("warning").iter().map(warning).collect();
        Reply { code: response.status().as_u16(), warnings, body: response.json().unwrap_or_default() }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path, "application/json", None)
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.call("POST", path, "application/json", Some(body))
    }

    pub fn merge(&self, path: &str, patch: &Value) -> Reply {
        self.call("PATCH", path, "application/merge-patch+json", Some(patch))
    }

    pub fn remove(&self, path: &str) -> Reply {
        self.call("DELETE", path, "application/json", None)
    }

    pub fn create(&self, service: &Value) -> Reply {
        self.post(&collection_of(service), service)
    }

    pub fn dry_run(&self, service: &Value) -> Reply {
        self.post(&format!("{}?dryRun=All", collection_of(service)), service)
    }

    pub fn put(&self, service: &Value) -> Reply {
        self.call("PUT", &path_of(service), "application/json", Some(service))
    }

    pub fn server_side_apply(&self, service: &Value) -> Reply {
        self.call(
            "PATCH",
            &format!("{}?fieldManager=gitops", path_of(service)),
            "application/apply-patch+yaml",
            Some(service),
        )
    }

    #[track_caller]
    pub fn stored(&self, service: &Value) -> Value {
        self.get(&path_of(service)).ok()
    }

    #[track_caller]
    pub fn delete(&self, service: &Value) {
        self.remove(&path_of(service)).ok();
    }

    pub fn add_namespace(&self, name: &str, labels: Value) {
        self.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}})).ok();
    }

    /// Runs a client of the cluster. `arguments` are split at spaces.
    fn client(&self, mut command: Command, arguments: &str, input: &str) -> Run {
        let home: &Path = self.folder.path();
        command.current_dir(super::project("")).env("KUBECONFIG", &self.kubeconfig).env("HOME", home);
        run(command.args(arguments.split_whitespace()), input)
    }

    pub fn kubectl(&self, arguments: &str, input: &str) -> Run {
        self.client(Command::new("kubectl"), arguments, input)
    }

    pub fn helm(&self, arguments: &str) -> Run {
        self.client(Command::new("helm"), arguments, "")
    }

    pub fn portkeeper(&self, arguments: &str, input: &str) -> Run {
        self.client(portkeeper(), arguments, input)
    }

    /// Installs or upgrades a release whose only template is `manifest`.
    pub fn helm_release(&self, name: &str, manifest: &str, flags: &str) -> Run {
        self.write(&format!("{name}/templates/all.yaml"), manifest);
        let chart =
            self.write(&format!("{name}/Chart.yaml"), &format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        self.helm(&format!("upgrade --install {name} {} {flags}", chart.parent().unwrap().display()))
    }
}
