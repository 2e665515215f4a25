//! No write fails while replicas, certificates or the CA are replaced.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::eventually;
use crate::support::install::{Install, MUTATING, OWN, decode};
use crate::support::pki::{Pair, trusting};
use crate::support::replica::Replica;
use crate::support::services::*;

fn bundle(install: &Install) -> String {
    decode(&install.get(&format!("{MUTATING}/portkeeper")).ok()["webhooks"][0]["clientConfig"]["caBundle"])
}

/// Runs `disturb` under continuous writes, of which every one must succeed and pass the webhook.
fn under_writes(install: &Install, disturb: impl FnOnce()) {
    struct Stop<'s>(&'s AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for writer in 0..3 {
            scope.spawn(move || {
                let mut writes = 0;
                while !is_done.load(Ordering::Relaxed) {
                    let stored = install.create(&service(&format!("w{writer}"), "NodePort", "80")).ok();
                    assert_eq!(stored_hash(&stored), recomputed_hash(&stored));
                    install.delete(&stored);
                    writes += 1;
                    std::thread::sleep(Duration::from_millis(30));
                }
                assert!(writes > 10);
            });
        }
        let _stop = Stop(is_done);
        disturb();
    });
}

/// Makes a new handshake against the published bundle, which the API server's open connections don't.
fn served_certificate(install: &Install, replica: &Replica) -> Vec<u8> {
    let response =
        trusting(&bundle(install)).tls_info(true).build().unwrap().get(replica.url("mutate")).send().unwrap();
    response.extensions().get::<reqwest::tls::TlsInfo>().unwrap().peer_certificate().unwrap().to_vec()
}

#[test]
fn no_write_fails_during_a_rolling_restart() {
    let mut install = Install::stopped(Cluster::start(), "");
    install.start_replicas();
    assert_eq!(bundle(&install), install.authority().certificate, "two replicas agree on one CA");
    let mut replicas = std::mem::take(&mut install.replicas);
    under_writes(&install, || {
        for _ in 0..2 {
            let mut leaving = replicas.remove(0);
            replicas.extend(install.spawn(1));
            leaving.process.signal("TERM");
            eventually("it is no longer ready", || leaving.admin("/readyz").0 == 503);
            // Endpoints follow a moment later.
            std::thread::sleep(Duration::from_millis(500));
            install.front.route_to(replicas.iter().map(|replica| replica.address).collect());
            assert_eq!(leaving.process.wait(), Some(0));
        }
    });
}

#[test]
fn no_write_fails_while_certificates_renew_or_their_secret_is_deleted() {
    let mut install = Install::stopped(Cluster::start(), "");
    install.flags = vec!["--cert-lifetime=9s".into(), "--ca-lifetime=24s".into()];
    install.start_replicas();
    under_writes(&install, || {
        let mut served = BTreeSet::new();
        let mut wait_until_retired = |authority: Pair| {
            eventually("the old CA leaves the bundle", || {
                served.extend(install.replicas.iter().map(|replica| served_certificate(&install, replica)));
                std::thread::sleep(Duration::from_millis(100));
                !bundle(&install).contains(&authority.certificate)
            });
        };
        wait_until_retired(install.authority());
        let doomed = install.authority();
        install.remove(&format!("{OWN}/secrets/portkeeper-ca")).ok();
        wait_until_retired(doomed);
        assert!(served.len() >= 8, "only {} certificates were served", served.len());
    });
    // New replicas make the API server itself shake hands under the new CA.
    install.kill_replicas();
    install.start_replicas();
}

#[test]
fn own_certificates_leave_the_bundle_alone_and_client_certificates_can_be_required() {
    let (authority, client_authority, folder) = (Pair::authority(), Pair::authority(), tempfile::tempdir().unwrap());
    let (server, client) = (authority.issue(), client_authority.issue());
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let user = json!({"client-certificate": write("client.crt", &client.certificate), "client-key": write("client.key", &client.key)});
    let credentials = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    let plugin = |name: &str| {
        let configuration =
            json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration"});
        json!({"name": name, "configuration": configuration.with(json!({"kubeConfigFile": write("credentials", &credentials.to_string())}))})
    };
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"].map(plugin);
    let admission =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    let mut install = Install::empty(Cluster::start_with(&[
        "--admission-control-config-file",
        &write("admission", &admission.to_string()),
    ]));

    let certificates =
        json!({"source": "secret", "caBundle": authority.certificate, "clientCA": client_authority.certificate});
    let values =
        write("values", &json!({"certificates": certificates, "webhook": {"port": install.front.port}}).to_string());
    install
        .helm(&format!("install portkeeper manifests/chart -n portkeeper-system --create-namespace -f {values}"))
        .ok();
    install.point_service_at_front();
    install.mount_config_map();
    install.write("etc/portkeeper-tls/tls.crt", &server.certificate);
    install.write("etc/portkeeper-tls/tls.key", &server.key);
    install.start_replicas();

    assert_ne!(stored_hash(&install.create(&service("web", "NodePort", "80")).ok()), "");
    assert_eq!(bundle(&install), authority.certificate);
    assert_eq!(install.get(&format!("{OWN}/secrets/portkeeper-ca")).code, 404);
    let anonymous = trusting(&authority.certificate).build().unwrap();
    assert!(
        anonymous
            .post(install.replicas[0].url("mutate"))
            .json(&review(&service("a", "ClusterIP", "80"), None))
            .send()
            .is_err()
    );
}
