//! A real API server on loopback, first without and then with portkeeper. Run through `scripts/local-cluster`.

#[path = "../tests/support/mod.rs"]
pub mod support;

use support::cluster::Cluster;
use support::install::Install;
use support::services::{items, service};

/// What is done, the ports before and after it, and the kubectl verb.
const STEPS: [[&str; 4]; 3] = [
    ["Rename and renumber a port", "web:80>8080", "http:81>8080", "apply"],
    ["Delete and recreate", "web:80", "web:80", "replace --force"],
    ["Add a UDP twin", "dns:53/TCP", "dns:53/TCP dns-udp:53/UDP", "apply"],
];

fn show(cluster: &Cluster, title: &str, prefix: &str) {
    println!("{title}");
    for (index, [action, before, after, verb]) in STEPS.into_iter().enumerate() {
        let [before, after] = [("apply", before), (verb, after)].map(|(verb, ports)| {
            let manifest = service(&format!("{prefix}-{index}"), "NodePort", ports).to_string();
            let stored = cluster.kubectl(&format!("{verb} -f - -o name"), &manifest).ok();
            let stored = cluster
                .kubectl(&format!("get -o json {}", stored.stdout.lines().last().unwrap_or_default()), "")
                .ok()
                .json();
            let ports = items(&stored["spec"]["ports"])
                .iter()
                .map(|port| format!("{}:{}/{}", port["port"], port["nodePort"], port["protocol"]));
            ports.collect::<Vec<_>>().join(",").replace('"', "")
        });
        println!("  {action:<28}{before}  ->  {after}");
    }
}

fn main() {
    let cluster = Cluster::start();
    show(&cluster, "Stock Kubernetes", "stock");
    let install = Install::on(cluster, "");
    show(&install, "With portkeeper", "kept");

    let tools = std::env::var("PATH").unwrap_or_default();
    println!("\nTo try it yourself, in another terminal:");
    println!("  export KUBECONFIG={}", install.kubeconfig.display());
    println!(
        "  export PATH={}:{}:$PATH",
        support::project("target/debug").display(),
        tools.split(':').next().unwrap_or_default()
    );
    println!("  kubectl apply -f examples/broken.yaml\n  portkeeper ports\n\nPress Enter to stop.");
    let _ = std::io::stdin().read_line(&mut String::new());
}
