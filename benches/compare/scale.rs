//! A replica and the cluster commands, on a small and on a large cluster.

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::install::{Install, RECORDS};
use crate::support::replica::Replica;
use crate::support::services::{items, service};
use crate::support::{eventually, in_parallel};
use crate::{inputs, load, seconds};

pub fn run() {
    let mut install = Install::stopped(Cluster::start(), "");
    (0..20).for_each(|team| install.add_namespace(&format!("team-{team}"), json!({})));
    println!(
        "| Services | Ready, s | Memory, MiB | Peak, MiB | `audit`, s | `ports`, s | `ports release`, s |\n|---|---|---|---|---|---|---|"
    );
    let mut created = 0;
    for count in [0, 1000, 10_000] {
        // Created with the webhook out of the way, and adopted.
        install.kill_replicas();
        install
            .kubectl(
                "delete --ignore-not-found mutatingwebhookconfiguration,validatingwebhookconfiguration portkeeper",
                "",
            )
            .ok();
        eventually("writes work", || install.dry_run(&service("probe", "ClusterIP", "80")).is_ok());
        in_parallel(count - created, 4, |index| drop(install.create(&inputs::ordinary(created + index)).ok()));
        created = count;
        install.remove("/api/v1/namespaces/portkeeper-system/services/portkeeper").ok();
        install.kubectl("apply -f -", &install.manifest()).ok();
        install.point_service_at_front();
        install.set_policy("");
        install.replicas = install.spawn(1);
        eventually("every port is recorded", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            items(&install.get(RECORDS).ok()["items"]).len() >= count / 5
        });
        let adoption_peak = install.replicas[0].process.memory("VmHWM");
        let ready = seconds(3, || install.replicas = install.spawn(1));
        let process = &install.replicas[0].process;
        let (memory, peak) = (process.memory("VmRSS"), process.memory("VmHWM").max(adoption_peak));
        let audit = seconds(3, || drop(install.portkeeper("audit", "").ok().says(" audited: 0 denials")));
        let ports = seconds(3, || drop(install.portkeeper("ports", "").ok()));
        install.route();
        install.wait_until_called();
        let mut reserved: Vec<i64> = (0..3).map(|index| install.draw(&format!("r{count}-{index}"))).collect();
        (0..3).for_each(|index| install.delete(&service(&format!("r{count}-{index}"), "", "")));
        let release =
            seconds(3, || drop(install.portkeeper(&format!("ports release {}", reserved.remove(0)), "").ok()));
        println!("| {count} | {ready:.2} | {memory:.1} | {peak:.1} | {audit:.2} | {ports:.2} | {release:.2} |");
    }

    let scoped =
        Replica::standalone(&["--policy", install.write("scopes.json", &inputs::many_scopes()).to_str().unwrap()]);
    let servers = [&Replica::standalone(&[]), &scoped, &install.replicas[0]];
    let urls = servers.map(|server| server.url("mutate"));
    let [plain, scoped, cached] =
        load::compare(std::array::from_fn(|index| (&servers[index].process, &*urls[index])), &inputs::captured(4));
    println!(
        "\n/mutate at 4 ports: {:.1} µs; {:.2} times that with 100 scopes, and {:.2} times with 10,000 cached Services",
        plain.cpu(),
        scoped.times(&plain),
        cached.times(&plain)
    );
}
