//! Terraform, with an empty policy and no provider settings.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::api::path_of;
use crate::support::cluster::Cluster;
use crate::support::install::Install;
use crate::support::process::released_portkeeper;
use crate::support::services::*;
use crate::support::terraform::{Resource, Terraform};

fn web(ports: &str) -> Value {
    service("web", "NodePort", ports).annotated("example.com/owner", "shop")
}

/// The node port of each port number.
#[derive(Default)]
struct Known(BTreeMap<i64, i64>);

impl Known {
    /// Requires that no number has changed its node port, or shares one, and that each targets itself.
    #[track_caller]
    fn check(&mut self, install: &Install) {
        let stored = install.stored(&web(""));
        for port in items(&stored["spec"]["ports"]) {
            let (number, node_port) = (port["port"].as_i64().unwrap(), port["nodePort"].as_i64().unwrap());
            self.0.entry(number).or_insert(node_port);
            assert_eq!(self.0[&number], node_port, "{} after {:?}", layout(&stored), self.0);
            assert_eq!(self.0.values().filter(|known| **known == node_port).count(), 1, "{}", layout(&stored));
            assert_eq!(
                (&port["targetPort"], &port["appProtocol"]),
                (&port["port"], &Value::Null),
                "{}",
                layout(&stored)
            );
        }
        assert_eq!(stored["metadata"]["annotations"], json!({"example.com/owner": "shop"}));
    }
}

#[test]
fn the_typed_resource_converges_and_no_port_slides() {
    let install = Install::start("");
    let (terraform, mut known) = (Terraform::new(&install, Resource::Typed), Known::default());
    for ports in [
        "web:80 mysql:3306",
        "new:81 web:80 mysql:3306",
        "new:81 web:80 mid:82 mysql:3306 end:83",
        "web:80 mysql:3306 end:83",
        "mysql:3306 renamed:80",
        "new:81 mysql:3306 dns:53 dns-udp:53/UDP renamed:80",
        "dns:53 dns-udp:53/UDP mysql:3306",
    ] {
        terraform.converge(&web(ports));
        known.check(&install);
    }
    terraform.replace();
    known.check(&install);

    // Nobody else's write adds anything either, and audit says what is held back.
    install.merge(&path_of(&web("")), &json!({"spec": {"selector": {"app": "other"}}})).quiet();
    known.check(&install);
    let audit = install.portkeeper("audit", "").ok();
    audit.says("held default/web: but for its quiet manager, a write would set spec.ports[2].appProtocol to mysql");

    // It is still judged.
    terraform.configure(&web("a:80=30001 b:53/UDP=30001"));
    terraform.run("apply -auto-approve").exits(1).says("[node-port-shared]");
}

#[test]
fn the_manifest_resource_converges_and_is_told_what_to_type_against_a_slide() {
    let install = Install::start("");
    let (terraform, mut known) = (Terraform::new(&install, Resource::Manifest), Known::default());
    for service in
        [web("web:80 mysql:3306"), web("web:80 mysql:3306 end:83").labelled("a", "b"), web("renamed:80 mysql:3306")]
    {
        terraform.converge(&service);
        known.check(&install);
    }
    terraform.replace();
    known.check(&install);

    let [web_port, mysql_port] = [80, 3306].map(|number| known.0[&number]);
    for (ports, advice) in [
        ("mysql:3306", format!("type: mysql (3306/TCP) targetPort = 3306 and nodePort = {mysql_port}")),
        (
            "new:81 renamed:80 mysql:3306",
            format!(
                "type: new (81/TCP) targetPort = 81 and any free nodePort; renamed (80/TCP) targetPort = 80 and nodePort = {web_port}; mysql"
            ),
        ),
    ] {
        terraform.configure(&web(ports));
        terraform.run("apply -auto-approve").exits(1).says("[port-slide]").says(&advice);
        known.check(&install);
    }
    terraform.converge(&web(&format!("new:81>81=30001 renamed:80>80={web_port} mysql:3306>3306={mysql_port}")));
    known.check(&install);
    terraform.converge(&web(&format!("mysql:3306>3306={mysql_port}")));
    known.check(&install);
}

#[test]
fn services_that_the_first_release_stamped_converge() {
    for resource in [Resource::Typed, Resource::Manifest] {
        let mut install = Install::stopped(Cluster::start(), "");
        install.replicas = install.spawn_with(1, released_portkeeper, &install.url);
        install.route();
        install.wait_until_called();
        let terraform = Terraform::new(&install, resource);
        terraform.configure(&web("web:80 mysql:3306"));
        terraform.run("apply -auto-approve").ok();
        let stamped = install.stored(&web(""));
        assert_ne!(stored_hash(&stamped), "");

        install.kill_replicas();
        install.start_replicas();
        terraform.converge(&web("web:80 mysql:3306").labelled("a", "b"));
        terraform.converge(&web("web:80 mysql:3306 end:83"));
        assert_eq!(node_ports(&install.stored(&stamped))[..2], node_ports(&stamped));
        install.portkeeper("audit", "").ok().says("0 with a stale hash");
    }
}
