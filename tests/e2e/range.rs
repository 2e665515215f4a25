//! portkeeper knows the API server's range without being told.

use std::collections::BTreeSet;

use crate::support::install::Install;
use crate::support::services::*;
use crate::support::{assert_contains, eventually};

#[test]
fn no_port_outside_a_narrowed_range_is_filled_in() {
    let mut install = Install::start("");
    install.create(&service("high", "NodePort", "80=32700")).ok();
    install.reserve("away", 32_600);
    install.reserve("near", 30_090);
    install.cluster.api_server.restart(&["--service-node-port-range=30000-30110"]);
    install.wait_until_called();
    let ports: BTreeSet<i64> = (0..20).map(|index| install.draw(&format!("s{index}"))).collect();
    assert!(ports.iter().all(|port| *port <= 30_110 && *port != 30_090), "{ports:?}");
    let cause = "lost NodePort 32600 and gets a new one: it is outside the range 30000-30110";
    let back = install.create(&service("away", "NodePort", "80")).warns(cause);
    assert_contains(&install.event(&back, "NodePortLost"), cause);
    eventually("the capacity is known", || install.total(r#"node_port_capacity{pool=""}"#) == 222.0);
    install.portkeeper("ports", "").ok().says("range 30000-30110: 21 held, 1 reserved, 89 free");
}

#[test]
fn an_imported_port_outside_the_range_fails_no_write() {
    let install = Install::start("");
    let export = r#"{"format": 1, "nodePorts": [{"nodePort": 8080, "namespace": "default", "name": "web",
        "ports": [{"port": 80, "protocol": "TCP", "targetPort": 80}]}]}"#;
    let import = install.portkeeper("ports import -", export).ok();
    install
        .create(&service("web", "NodePort", "80"))
        .warns("lost NodePort 8080 and gets a new one: it is outside the range");
    import.says("1 port can't be restored while the API server's range is 30000-32767");
}

#[test]
fn the_policy_can_only_narrow_the_range() {
    let install = Install::with_range("20000-20009");
    install.reload_policy("nodePortRange: 20007-29999");
    assert_eq!(BTreeSet::from(["a", "b", "c"].map(|name| install.draw(name))), BTreeSet::from_iter(20_007..20_010));
    install.create(&service("d", "NodePort", "80")).fails(403, "the range 20007-20009 is full");

    // What isn't denied still spares the reservations.
    install.reload_policy("{nodePortRange: 20007-29999, mode: warn}");
    (20_000..20_006).for_each(|port| install.reserve(&format!("r{port}"), port));
    assert_eq!(node_ports(&install.create(&service("d", "NodePort", "80")).warns("20007-20009 is full")), [20_006]);

    install.reload_policy("nodePortRange: 30000-32767");
    assert_eq!(install.draw("r20003"), 20_003);
}
