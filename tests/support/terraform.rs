//! The real Terraform with the real Kubernetes provider, managing one Service named `web`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::process::{Run, run};
use super::services::{With, items, service};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Typed,
    Manifest,
}

pub struct Terraform {
    folder: PathBuf,
    kubeconfig: PathBuf,
    resource: Resource,
}

impl Terraform {
    pub fn new(cluster: &Cluster, resource: Resource) -> Self {
        let plugins = std::env::var("TERRAFORM_PLUGINS").expect("TERRAFORM_PLUGINS is set by scripts/test");
        let mirror = format!("provider_installation {{\n  filesystem_mirror {{ path = {plugins:?} }}\n}}\n");
        let folder = cluster.write("terraform/mirror.tfrc", &mirror).parent().unwrap().to_owned();
        let terraform = Self { folder, kubeconfig: cluster.kubeconfig.clone(), resource };
        terraform.configure(&service("web", "NodePort", "80"));
        terraform.run("init").ok();
        terraform
    }

    fn address(&self) -> &str {
        if self.resource == Resource::Typed { "kubernetes_service_v1" } else { "kubernetes_manifest" }
    }

    pub fn configure(&self, service: &Value) {
        let port = |port: &Value| {
            let fields = [
                ("name", "name"),
                ("port", "port"),
                ("protocol", "protocol"),
                ("target_port", "targetPort"),
                ("node_port", "nodePort"),
            ];
            json!({}).with(fields.into_iter().map(|(ours, theirs)| (ours, port[theirs].clone())).collect())
        };
        let (spec, ports) = (&service["spec"], items(&service["spec"]["ports"]).iter().map(port).collect::<Vec<_>>());
        let body = match self.resource {
            Resource::Manifest => json!({"manifest": service}),
            Resource::Typed => {
                json!({"metadata": service["metadata"], "spec": {"type": spec["type"], "selector": spec["selector"], "port": ports}})
            }
        };
        let config = json!({"resource": {self.address(): {"web": body}}});
        std::fs::write(self.folder.join("main.tf.json"), config.to_string()).unwrap();
    }

    pub fn run(&self, arguments: &str) -> Run {
        let mut command = Command::new("terraform");
        command.current_dir(&self.folder).env("TF_CLI_CONFIG_FILE", self.folder.join("mirror.tfrc"));
        command.env("CHECKPOINT_DISABLE", "1").env("KUBE_CONFIG_PATH", &self.kubeconfig);
        let mut result = run(command.args(arguments.split_whitespace()).arg("-no-color"), "");
        // It wraps its messages.
        result.stderr = result.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        result
    }

    /// Applies, and requires that the next plan is empty.
    #[track_caller]
    pub fn converge(&self, service: &Value) {
        self.configure(service);
        self.run("apply -auto-approve").ok();
        self.run("plan -detailed-exitcode").ok();
    }

    #[track_caller]
    pub fn replace(&self) {
        self.run(&format!("apply -auto-approve -replace={}.web", self.address())).ok();
        self.run("plan -detailed-exitcode").ok();
    }
}
