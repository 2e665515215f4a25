//! Every built-in profile, and the operators that build such Services themselves.

use serde_json::{Value, json};

use crate::support::api::path_of;
use crate::support::install::Install;
use crate::support::read;
use crate::support::services::*;

const LISTENERS: &str = "portkeeper.io/listeners";

/// Each example, its ports as stored, a change of listeners, and its ports after that.
const EXAMPLES: &[[&str; 4]] = &[
    [
        "starrocks-fe",
        "query:3306>9030+mysql http:8030 rpc:9020 edit-log:9010",
        "query=9131,http=8031",
        "query:3306>9131+mysql http:8031 rpc:9020 edit-log:9010",
    ],
    [
        "starrocks-be",
        "be:9060 webserver:8040 heartbeat:9050 brpc:8060",
        "be=9061",
        "be:9061 webserver:8040 heartbeat:9050 brpc:8060",
    ],
    [
        "starrocks-cn",
        "thrift:9060 webserver:8040 heartbeat:9050 brpc:8060",
        "syslog=514/UDP",
        "thrift:9060 webserver:8040 heartbeat:9050 brpc:8060 syslog:514/UDP",
    ],
    ["starrocks-fe-proxy", "http-port:80>8080", "http-port=8081", "http-port:80>8081"],
    [
        "qdr",
        "8672:8672 client:5672 inter-router:55672 edge:45672",
        "5671",
        "8672:8672 client:5672 inter-router:55672 edge:45672 5671:5671",
    ],
    ["qdr-external", "client:5672", "client=5671", "client:5671"],
    ["qdr-headless", "inter-router:55672", "inter-router=55671", "inter-router:55671"],
    ["nifi", "https:8443 sitetosite:10000", "https=9443", "https:9443"],
    ["nifi-external", "https:443>8443", "https=9443,cluster=6007", "https:443>9443"],
    ["hazelcast", "hazelcast:5701+tcp", "hazelcast=5702", "hazelcast:5702+tcp"],
];

fn example(name: &str) -> Value {
    documents(&read(&format!("examples/profiles/{name}.yaml"))).remove(0)
}

fn without_node_ports(service: &Value) -> String {
    regex::Regex::new(r"=\d+").unwrap().replace_all(&layout(service), "").into_owned()
}

#[test]
fn every_profile_settles_and_follows_its_listeners() {
    let install = Install::start("");
    for (namespace, verb) in [("client-side", "apply"), ("server-side", "apply --server-side")] {
        install.add_namespace(namespace, json!({}));
        let settle = |services: Vec<Value>| {
            let services: Vec<Value> = services
                .into_iter()
                .map(|service| service.with(json!({"metadata": {"namespace": namespace}})))
                .collect();
            let [stored, again] = [(); 2].map(|()| {
                let applied = install.kubectl(&format!("{verb} -f -"), &stream(&services)).ok();
                assert!(!applied.stderr.contains("[profile-"), "{}", applied.stderr);
                services.iter().map(|service| install.stored(service)).collect::<Vec<_>>()
            });
            assert_eq!(stored, again, "{verb} wrote again");
            stored.iter().for_each(|service| assert_eq!(stored_hash(service), recomputed_hash(service)));
            stored
        };
        let first = settle(EXAMPLES.iter().map(|[name, ..]| example(name)).collect());
        let second = settle(
            EXAMPLES.iter().map(|[name, _, listeners, _]| example(name).annotated(LISTENERS, listeners)).collect(),
        );
        for (([name, before, _, after], first), second) in EXAMPLES.iter().zip(&first).zip(&second) {
            assert_eq!(
                [&*without_node_ports(first), &*without_node_ports(second)],
                [*before, *after],
                "{name} with {verb}"
            );
            assert_eq!(node_ports(first), node_ports(second), "{name} with {verb}");
        }
        assert_eq!(
            first[4]["metadata"]["annotations"]["service.alpha.interconnectedcloud.io/serving-cert-secret-name"],
            "qdr-cert"
        );
        assert_eq!(first[6]["spec"]["clusterIP"], "None");
        assert_eq!(first[8]["spec"]["sessionAffinity"], "ClientIP");

        // Typing an added port makes it the author's, and dropping the profile takes back the rest.
        let own = |ports: &str| service("own", "ClusterIP", ports);
        let layouts = [
            own("web:80").annotated("portkeeper.io/profile", "qdr"),
            own("web:80 edge:45672").annotated("portkeeper.io/profile", "qdr-external"),
            own("web:80 edge:45672"),
        ]
        .map(|service| {
            let mut ports: Vec<String> = layout(&settle(vec![service])[0]).split(' ').map(str::to_owned).collect();
            ports.sort();
            ports.join(" ")
        });
        assert_eq!(
            layouts,
            ["client:5672 edge:45672 inter-router:55672 web:80", "client:5672 edge:45672 web:80", "edge:45672 web:80"]
        );
    }
    let plain = || service("bad", "ClusterIP", "80");
    install
        .create(&plain().annotated("portkeeper.io/profile", "starrocks"))
        .fails(403, "use one of hazelcast, nifi, nifi-external, qdr");
    install.create(&plain().annotated(LISTENERS, "a=80/QUIC")).fails(403, "protocols TCP, UDP or SCTP");
    let contradicting =
        service("bad", "ClusterIP", "query:9030>9999").annotated("portkeeper.io/profile", "starrocks-fe");
    install.create(&contradicting).warns("[profile-layout]");
}

#[test]
fn operators_settle_at_once() {
    let scope = |profile: &str| json!({"name": profile, "match": {"objectSelector": {"matchLabels": {"product": profile}}}, "profile": profile});
    let scopes = ["starrocks-fe", "qdr", "nifi-external", "hazelcast"].map(scope);
    let install = Install::start(&json!({"scopes": scopes}).to_string());
    for is_scoped in [false, true] {
        let built = |product: &str, ports: &str| {
            service(&format!("{product}-{is_scoped}"), "NodePort", ports)
                .labelled("product", if is_scoped { product } else { "none" })
        };

        // A full PUT that drops our annotations, with the operator's own ports or with the stored ones.
        for desired in [
            built("qdr", "5672:5672 8888:8888"),
            built("nifi-external", "https:443>8443").annotated(LISTENERS, "https=8443"),
        ] {
            let stored = install.create(&desired).ok();
            let mut stripped = stored.clone();
            stripped["metadata"]["annotations"] = desired["metadata"]["annotations"].clone();
            for write in [&desired, &stripped, &desired] {
                assert_eq!(version(&install.put(write).ok()), version(&stored), "{write}");
            }
        }

        // A patch, sent only when the operator's own hash differs.
        let key = "app.starrocks.components/hash";
        let fe = |ports: &str, hash: &str| built("starrocks-fe", ports).annotated(key, hash);
        let stored = install.create(&fe("http:8030 query:19030>9030", "1")).ok();
        let changed = install.merge(&path_of(&stored), &fe("http:8030 query:19031>9030", "2")).ok();
        assert_eq!([&stored, &changed].map(|service| &service["metadata"]["annotations"][key]), ["1", "2"]);
        assert_eq!(changed["spec"]["ports"][1]["appProtocol"], "mysql");
        assert_eq!(node_ports(&changed), node_ports(&stored));
        assert_eq!(
            version(&install.merge(&path_of(&stored), &fe("http:8030 query:19031>9030", "2")).ok()),
            version(&changed)
        );

        // Delete and recreate on 422. Our denials must not set that off, and the ports must survive it.
        let stored = install.create(&built("hazelcast", "hazelcast:5701+tcp")).ok();
        install.put(&built("hazelcast", "hazelcast:5701 hazelcast:5702")).fails(403, "[duplicate-port-name]");
        let moved = built("hazelcast", "hazelcast:5701+tcp")
            .with(json!({"spec": {"clusterIP": format!("10.96.0.{}", 20 + u8::from(is_scoped))}}));
        install.put(&moved).fails(422, "clusterIP");
        install.delete(&moved);
        let recreated = install.create(&moved).ok();
        assert_eq!(node_ports(&recreated), node_ports(&stored));
        assert_eq!(version(&install.put(&moved).ok()), version(&recreated));
    }
}
