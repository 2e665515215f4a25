//! portkeeper behind a cluster: the shipped manifests, with the Deployment's replicas run as
//! local processes under its own arguments and ServiceAccount.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::front::Front;
use super::link::Link;
use super::pki::Pair;
use super::process::{Run, portkeeper};
use super::replica::Replica;
use super::services::{items, service};
use super::{eventually, read};

pub const OWN: &str = "/api/v1/namespaces/portkeeper-system";
pub const JOURNAL: &str = "/api/v1/namespaces/portkeeper-system/services/portkeeper-journal";
pub const RECORDS: &str = "/apis/portkeeper.io/v1/nodeportrecords";
pub const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
pub const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

pub struct Install {
    pub replicas: Vec<Replica>,
    pub front: Front,
    /// Added to the Deployment's arguments.
    pub flags: Vec<String>,
    /// Where the replicas reach the API server.
    pub api_url: String,
    pub cluster: Cluster,
}

impl Deref for Install {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Install {
    /// A new cluster with two replicas that take requests in turn.
    pub fn start(policy: &str) -> Self {
        Self::on(Cluster::start(), policy)
    }

    pub fn on(cluster: Cluster, policy: &str) -> Self {
        let mut install = Self::stopped(cluster, policy);
        install.start_alternating();
        install
    }

    /// With an empty policy, in a cluster that has this range of node ports.
    pub fn with_range(range: &str) -> Self {
        Self::on(Cluster::start_with(&[&format!("--service-node-port-range={range}")]), "")
    }

    /// `install.yaml` applied, but no replica running.
    pub fn stopped(cluster: Cluster, policy: &str) -> Self {
        let install = Self::empty(cluster);
        // Fetching the schema to validate it is most of kubectl's work.
        install.kubectl("apply --validate=false -f -", &install.manifest()).ok();
        install.point_service_at_front();
        install.set_policy(policy);
        install
    }

    pub fn empty(cluster: Cluster) -> Self {
        Self { replicas: Vec::new(), front: Front::start(), flags: Vec::new(), api_url: cluster.url.clone(), cluster }
    }

    /// `install.yaml`, on a port that needs no root.
    pub fn manifest(&self) -> String {
        read("manifests/install.yaml").replace("port: 443", &format!("port: {}", self.front.port))
    }

    /// Installs or upgrades the chart.
    pub fn upgrade(&self, flags: &str) -> Run {
        let release = "portkeeper manifests/chart --namespace portkeeper-system --create-namespace";
        self.helm(&format!("upgrade --install {release} --set webhook.port={} {flags}", self.front.port))
    }

    /// The chart installed, but no replica running.
    pub fn with_helm(&self, flags: &str) {
        self.upgrade(flags).ok();
        self.point_service_at_front();
        self.mount_config_map();
    }

    pub fn point_service_at_front(&self) {
        self.merge(
            &format!("{OWN}/services/portkeeper"),
            &json!({"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}),
        )
        .ok();
    }

    pub fn set_policy(&self, policy: &str) {
        self.merge(&format!("{OWN}/configmaps/portkeeper-policy"), &json!({"data": {"policy.yaml": policy}})).ok();
        self.mount_config_map();
    }

    /// Lays the ConfigMap out as the kubelet does: a new folder, then a swap of the `..data` link.
    pub fn mount_config_map(&self) {
        let config_map = self.get(&format!("{OWN}/configmaps/portkeeper-policy")).ok();
        let (volume, version) =
            (self.volume(), format!("..{}", config_map["metadata"]["resourceVersion"].as_str().unwrap()));
        for (name, text) in config_map["data"].as_object().unwrap() {
            self.write(&format!("etc/portkeeper/{version}/{name}"), text.as_str().unwrap());
            let _ = std::os::unix::fs::symlink(format!("..data/{name}"), volume.join(name));
        }
        std::os::unix::fs::symlink(version, volume.join("..next")).unwrap();
        std::fs::rename(volume.join("..next"), volume.join("..data")).unwrap();
    }

    fn volume(&self) -> PathBuf {
        self.folder.path().join("etc/portkeeper")
    }

    /// Changes the policy, and waits until every replica has it.
    pub fn reload_policy(&self, policy: &str) {
        let reloads =
            || self.replicas.iter().map(|replica| replica.metric(r#"reloads_total{file="policy",result="ok"}"#));
        let before: Vec<f64> = reloads().collect();
        self.set_policy(policy);
        eventually("the policy is reloaded", || reloads().zip(&before).all(|(now, before)| now > *before));
    }

    pub fn deployment(&self) -> Value {
        self.get("/apis/apps/v1/namespaces/portkeeper-system/deployments/portkeeper").ok()
    }

    /// Starts replicas together. They get no requests until they are in `replicas` and routed.
    pub fn spawn(&self, count: usize) -> Vec<Replica> {
        self.spawn_with(count, portkeeper, &self.api_url)
    }

    pub fn spawn_with(&self, count: usize, program: fn() -> Command, api_url: &str) -> Vec<Replica> {
        let spawned: Vec<_> = (0..count).map(|_| Replica::spawn(&mut self.replica_command(program, api_url))).collect();
        spawned.into_iter().map(Replica::ready).collect()
    }

    pub fn replica_command(&self, program: fn() -> Command, api_url: &str) -> Command {
        let pod = &self.deployment()["spec"]["template"]["spec"];
        let account = pod["serviceAccountName"].as_str().unwrap();
        let token = self
            .post(&format!("{OWN}/serviceaccounts/{account}/token"), &json!({"spec": {"expirationSeconds": 604_800}}))
            .ok();
        let kubeconfig = self.write_kubeconfig(
            &format!("{account}-{}", fastrand::u32(..)),
            token["status"]["token"].as_str().unwrap(),
            api_url,
        );
        let mounted = |argument: &Value| {
            argument.as_str().unwrap().replace("=/etc/", &format!("={}/etc/", self.folder.path().display()))
        };
        let arguments: Vec<String> = pod["containers"][0]["args"].as_array().unwrap().iter().map(mounted).collect();
        let mut command = program();
        command.args(&arguments).args(&self.flags).arg("--kubeconfig").arg(&kubeconfig);
        command
    }

    pub fn route(&self) {
        self.front.route_to(self.replicas.iter().map(|replica| replica.address).collect());
    }

    pub fn route_only_to(&self, replica: usize) {
        self.front.route_to(vec![self.replicas[replica].address]);
    }

    /// Has the API server call one replica directly, and only for Services with the label `v: portkeeper`.
    pub fn send_labelled_to(&self, replica: &Replica) {
        for kind in [MUTATING, VALIDATING] {
            let changes = json!([
                {"op": "add", "path": "/webhooks/0/objectSelector", "value": {"matchLabels": {"v": "portkeeper"}}},
                {"op": "add", "path": "/webhooks/0/clientConfig/service/port", "value": replica.address.port()},
            ]);
            self.call("PATCH", &format!("{kind}/portkeeper"), "application/json-patch+json", Some(&changes)).ok();
        }
    }

    /// Starts two replicas that take requests in turn, each behind a link of its own.
    pub fn start_linked(&mut self, servers: [&[&str]; 2]) -> [Link; 2] {
        let links = servers.map(|servers| Link::start(self, servers));
        self.replicas = links.iter().flat_map(|link| self.spawn_with(1, portkeeper, &link.url)).collect();
        self.front.alternate_requests(&self.authority());
        self.route();
        self.wait_until_called();
        links
    }

    pub fn start_replicas(&mut self) {
        self.replicas = self.spawn(2);
        self.route();
        self.wait_until_called();
    }

    pub fn start_alternating(&mut self) {
        self.replicas = self.spawn(2);
        self.front.alternate_requests(&self.authority());
        self.route();
        self.wait_until_called();
    }

    /// `kill -9` of every replica.
    pub fn kill_replicas(&mut self) {
        self.replicas.clear();
        self.route();
    }

    pub fn wait_until_called(&self) {
        let calls = |hook: &str| self.total(&format!("review_duration_seconds_count{{hook=\"{hook}\"}}"));
        let before = ["mutate", "validate"].map(calls);
        eventually("the API server calls both hooks", || {
            self.dry_run(&service("probe", "ClusterIP", "80"));
            calls("mutate") > before[0] && calls("validate") > before[1]
        });
    }

    pub fn total(&self, series: &str) -> f64 {
        self.replicas.iter().map(|replica| replica.metric(series)).sum()
    }

    pub fn authority(&self) -> Pair {
        let secret = self.get(&format!("{OWN}/secrets/portkeeper-ca")).ok();
        Pair { certificate: decode(&secret["data"]["ca.crt"]), key: decode(&secret["data"]["ca.key"]) }
    }

    /// The `spec` of a port's record; null if there is none.
    pub fn record(&self, port: i64) -> Value {
        self.get(&format!("{RECORDS}/{port}")).body["spec"].take()
    }

    /// What `ports` lists as held or reserved. Claims are left out: any update may be reviewed twice, and leave one.
    pub fn kept_ports(&self) -> BTreeSet<i64> {
        let listing = self.portkeeper("ports -o json", "").ok().json();
        let kept = items(&listing["nodePorts"]).iter().filter(|row| row["state"] != "claimed");
        kept.map(|row| row["nodePort"].as_i64().unwrap()).collect()
    }

    /// Waits for an Event about the Service, and returns its message.
    pub fn event(&self, service: &Value, reason: &str) -> String {
        let metadata = &service["metadata"];
        let uid = metadata["uid"].as_str().unwrap_or_default();
        let selector = format!("involvedObject.name={},involvedObject.uid={uid}", metadata["name"].as_str().unwrap());
        let events =
            || self.get(&format!("/api/v1/events?fieldSelector={selector},reason={reason}")).ok()["items"].take();
        eventually(&format!("there is a {reason} Event"), || !items(&events()).is_empty());
        events()[0]["message"].as_str().unwrap().to_owned()
    }

    /// Creates a Service with one port that it doesn't type, and returns the node port.
    #[track_caller]
    pub fn draw(&self, name: &str) -> i64 {
        self.create(&service(name, "NodePort", "80")).ok()["spec"]["ports"][0]["nodePort"].as_i64().unwrap()
    }

    pub fn reserve(&self, name: &str, port: i64) {
        let pinned = service(name, "NodePort", &format!("80={port}"));
        self.create(&pinned).ok();
        self.delete(&pinned);
        self.wait_for_state(port, "Reserved");
    }

    pub fn wait_for_state(&self, port: i64, state: &str) {
        eventually(&format!("{port} is {state}"), || self.record(port)["state"] == state);
    }
}

pub fn decode(base64: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap()).unwrap()
}

pub fn encode(text: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(text)
}
