//! A platform team's daily jobs, each under the rights of whoever does it.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::install::{Install, OWN};
use crate::support::people::Person;
use crate::support::services::*;
use crate::support::{assert_contains, eventually, in_parallel};

const POOL: &str = "portkeeper.io/node-port-pool";
const PORTS_FROM: &str = "portkeeper.io/ports-from";

fn namespace(name: &str, pool: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).annotated(POOL, pool)
}

fn web(name: &str) -> Value {
    service(name, "NodePort", "http:80")
}

#[test]
fn a_team_is_onboarded_by_its_namespace_alone() {
    let install = Install::start(
        "{namespacePools: 31000-31999, scopes: [{name: edge, match: {namespaceRegex: ^edge}, nodePortPool: [30010-30010, 30200-30200]}]}",
    );
    let onboarder =
        Person::with_rules(&install, "onboarder", "--verb=get,create,patch --resource=namespaces", "create namespaces");
    let claim = |name, pool| {
        let path = format!("/api/v1/namespaces/{name}?fieldManager=gitops");
        onboarder.call("PATCH", &path, "application/apply-patch+yaml", Some(&namespace(name, pool))).ok()
    };
    install.add_namespace("older", json!({}));
    in_parallel(150, 4, |index| install.draw(&format!("older/s{index}")));
    claim("shop", "31000-31001");
    let developer = Person::developer(&install, "shop");
    let draw = |name: &str| node_ports(&developer.create(&web(&format!("shop/{name}"))).quiet())[0];
    assert_eq!(BTreeSet::from(["a", "b"].map(draw)), [31_000, 31_001].into());
    developer.create(&web("shop/c")).fails(403, r#"31000-31001, the pool of namespace "shop", is full"#);
    claim("shop", "31000-31001, 31100-31100");
    assert_eq!(draw("c"), 31_100);
    developer.create(&service("shop/d", "NodePort", "80=30500")).fails(403, "is outside 31000-31001,31100-31100");
    install.create(&service("stranger", "NodePort", "80=31500")).fails(403, "is in namespacePools");
    install.add_namespace("edge", json!({}));
    assert_eq!(BTreeSet::from(["edge/a", "edge/b"].map(|name| install.draw(name))), [30_010, 30_200].into());

    // A bad claim takes nothing from anybody, and a bad edit takes nothing from its own namespace.
    for (pool, why) in [
        ("31001-31005", "overlaps the pool of namespace \"shop\""),
        ("31999-32000", "is not within"),
        ("many\n", "\"many\" is not a range"),
    ] {
        claim("older", pool);
        let stored = install.create(&web("older/new")).warns(why);
        assert!(!(31_000..32_000).contains(&node_ports(&stored)[0]));
        install.delete(&stored);
    }
    claim("older", "31200-31209");
    assert!((31_200..31_210).contains(&install.draw("older/pooled")));
    claim("older", "31000-31209");
    let kept = install.create(&web("older/kept")).warns("so ports come from 31200-31209");
    assert!((31_200..31_210).contains(&node_ports(&kept)[0]));

    Person::keeper_of_ports(&install)
        .portkeeper("ports")
        .ok()
        .says("pool namespace/shop 31000-31001,31100-31100: 3 held, 0 reserved, 0 free (100% full)")
        .says("free to claim: 31002-31099,31101-31199,31210-31999")
        .says("outside the pools: 30000-30009,30011-30199,30201-30999,32000-32767")
        .says("refused pool of older: 31000-31209 overlaps");
    let audit = install
        .portkeeper("audit", "")
        .ok()
        .says("pool older: it keeps 150 ports from before the pools")
        .says(" 0 warnings");
    assert!(audit.stdout.lines().count() < 5, "{audit:?}");
    eventually("the metrics agree", || install.total("audit_ports_outside_pool") == 300.0);
}

#[test]
fn twenty_namespaces_claim_at_once_and_the_order_outlives_the_replicas() {
    let mut install = Install::start("namespacePools: 31000-31999");
    let (start, first_of) =
        (Barrier::new(20), |index: usize| 31_000 + 10 * index as i64 - if index == 19 { 5 } else { 0 });
    let draw = |install: &Install, index: usize, name: &str| {
        let reply = install.create_as_client_go(&web(&format!("n{index}/{name}")));
        let is_refused = reply.warnings.iter().any(|warning| warning.contains("[namespace-pool]"));
        let port = node_ports(&reply.ok())[0];
        let expected = if is_refused {
            !(31_000..32_000).contains(&port)
        } else {
            (first_of(index)..first_of(index) + 10).contains(&port)
        };
        assert!(expected, "n{index} got {port}");
        is_refused.then_some(index)
    };
    let refused = in_parallel(20, 20, |index| {
        start.wait();
        install
            .post(
                "/api/v1/namespaces",
                &namespace(&format!("n{index}"), &format!("{}-{}", first_of(index), first_of(index) + 9)),
            )
            .ok();
        draw(&install, index, "first")
    });
    let [loser @ (18 | 19)] = refused.into_iter().flatten().collect::<Vec<_>>()[..] else {
        panic!("exactly one of the two loses")
    };
    let each_replica_agrees = |install: &Install, round: &str| {
        for (replica, index) in [0, 1].into_iter().flat_map(|replica| (1..20).map(move |index| (replica, index))) {
            install.route_only_to(replica);
            assert_eq!(draw(install, index, &format!("{round}{replica}")), (index == loser).then_some(index));
        }
    };
    each_replica_agrees(&install, "a");

    // n0 is at least as old as n1, and comes first by name.
    install.merge("/api/v1/namespaces/n0", &namespace("n0", "31000-31019")).ok();
    let grants = format!("{OWN}/configmaps/portkeeper-pools");
    install.remove(&grants).ok();
    eventually("the grants are back", || install.get(&grants).body["data"]["n1"] == "31010-31019");
    install.kill_replicas();
    install.start_alternating();
    each_replica_agrees(&install, "b");
    install.create(&web("n0/told")).warns("31000-31019 overlaps the pool of namespace \"n1\"");

    install.merge("/api/v1/namespaces/n1", &json!({"metadata": {"annotations": {POOL: null}}})).ok();
    eventually("n0 gets what n1 gave up", || install.get(&grants).body["data"]["n0"] == "31000-31019");
}

#[test]
fn an_exception_lifts_one_rule_for_one_service_until_it_ends() {
    let policy = |until: &str| {
        let exception = json!({"rule": "external-ips", "namespace": "shop", "name": "legacy", "until": until, "reason": "moving\naway"});
        let scope = json!({"name": "shop", "match": {"namespaceRegex": "^shop$"}, "nodePortPool": "30100-30109"});
        json!({"rules": {"external-ips": "deny"}, "scopes": [scope], "exceptions": [exception]}).to_string()
    };
    let install = Install::start(&policy("2020-01-01"));
    install.add_namespace("shop", json!({}));
    let developer = Person::developer(&install, "shop");
    let exposed = |name: &str| web(name).with(json!({"spec": {"externalIPs": ["192.0.2.1"]}}));
    developer.create(&exposed("shop/legacy")).fails(403, "[external-ips]");

    let owner = Person::with_rules(
        &install,
        "owner",
        "--verb=patch --resource=configmaps --resource-name=portkeeper-policy",
        "patch configmaps/portkeeper-policy",
    );
    let grant = |policy: String| {
        owner.merge(&format!("{OWN}/configmaps/portkeeper-policy"), &json!({"data": {"policy.yaml": policy}}))
    };
    grant(policy("2999-01-01").replace(r#""rule":"external-ips""#, r#""rule":"external-ip""#))
        .fails(403, "exceptions[0].rule: unknown rule");
    let end = SystemTime::now() + Duration::from_secs(12);
    grant(policy(&humantime::format_rfc3339_seconds(end).to_string())).ok();
    install.mount_config_map();
    eventually("both have it", || install.total(r#"exceptions{state="active"}"#) == 2.0);
    assert!((30_100..30_110).contains(&node_ports(&developer.create(&exposed("shop/legacy")).quiet())[0]));
    developer.create(&exposed("shop/other")).fails(403, "[external-ips]");
    install
        .portkeeper("audit", "")
        .ok()
        .says("exception shop/legacy: [external-ips] is lifted until")
        .says("moving\\naway");

    eventually("it ends", || install.total(r#"audit_findings{rule="external-ips",level="deny"}"#) == 2.0);
    assert_eq!(install.total(r#"exceptions{state="expired"}"#), 2.0);
    install.portkeeper("audit", "").exits(1).says("expired shop/legacy: [external-ips] expired after");
    developer.delete(&exposed("shop/legacy"));
    developer.create(&exposed("shop/legacy")).fails(403, "[external-ips]");
}

#[test]
fn ports_follow_a_rename_and_a_move() {
    let install = Install::start("");
    ["shop", "mall"].iter().for_each(|name| install.add_namespace(name, json!({})));
    let (developer, keeper) = (Person::developer(&install, "shop"), Person::keeper_of_ports(&install));
    let balancer = |name: &str| local_balancer(name, "web:80 dns:53");
    let (old, new) = (balancer("shop/old"), balancer("shop/new").annotated(PORTS_FROM, "old"));
    let ports = node_ports(&developer.create(&old).quiet());
    developer.create(&new).fails(403, "delete old first, and its ports stay reserved");
    developer.create(&new.clone().annotated(PORTS_FROM, "mall/old")).fails(403, "only an administrator can move ports");

    // It was made too early, and without the annotation.
    let others = node_ports(&developer.create(&balancer("shop/new")).quiet());
    developer.delete(&old);
    assert_eq!(node_ports(&developer.put(&new).warns("delete and create it again")), others);
    developer.delete(&new);
    let stored = developer.create(&new).quiet();
    assert_eq!(node_ports(&stored), ports);
    install.event(&stored, "NodePortRestored");
    developer.create(&old.clone().annotated(PORTS_FROM, "new")).fails(403, "delete new first");

    // The annotation stays in Git, and the old name is used again.
    developer.create(&old).warns("shop/new has taken it");
    developer.put(&new.clone().labelled("a", "b")).quiet();
    developer.delete(&new);
    assert_eq!(node_ports(&developer.create(&new).quiet()), ports);
    developer.create(&web("shop/typo").annotated(PORTS_FROM, "odl")).warns("nothing is reserved for odl");
    let events = install.get("/api/v1/events?fieldSelector=reason=NodePortReservationLost").ok();
    assert_eq!(items(&events["items"]).len(), 0);

    keeper.portkeeper("ports move shop/new mall/new").exits(2).says("delete it first");
    developer.delete(&new);
    let early = install.create(&balancer("mall/new")).ok();
    keeper
        .portkeeper("ports move shop/new mall/new")
        .exits(2)
        .says("mall/new already holds")
        .says("delete it, move the ports");
    install.delete(&early);
    for (arguments, problem) in [
        ("shop/none mall/new", "nothing is reserved"),
        ("new mall/new", "lacks its namespace"),
        ("shop/new mall/New", "not a valid name"),
    ] {
        keeper.portkeeper(&format!("ports move {arguments}")).exits(2).says(problem);
    }
    keeper.portkeeper("ports move shop/new mall/new").ok().says(&format!("moved {} to mall/new", ports[0]));
    assert_eq!(node_ports(&install.create(&balancer("mall/new")).quiet()), ports);
    developer.create(&balancer("shop/new")).warns("its reservation was moved");
}

#[test]
fn a_move_that_races_with_creates_gives_no_stranger_the_port() {
    let install = Install::with_range("30000-30007");
    let (mut dice, mut winners) = (fastrand::Rng::with_seed(1), BTreeSet::new());
    // The creates are spread around the end of the move, however long that takes on this machine.
    let move_millis = AtomicU64::new(200);
    for round in 0..15 {
        let name = |role: &str| format!("{role}{round}");
        let port = install.draw(&name("old"));
        install.delete(&web(&name("old")));
        let (roles, start) = (["move", "old", "new", "a", "b", "c", "d", "e"], Barrier::new(8));
        let spread = 2 * move_millis.load(Ordering::Relaxed);
        let pauses = roles.map(|role| if role == "move" { 0 } else { dice.u64(..=spread) });
        let given = in_parallel(8, 8, |index| {
            start.wait();
            std::thread::sleep(Duration::from_millis(pauses[index]));
            if index == 0 {
                let started = Instant::now();
                install.portkeeper(&format!("ports move default/{} default/{}", name("old"), name("new")), "");
                move_millis.store(started.elapsed().as_millis() as u64, Ordering::Relaxed);
                return None;
            }
            let stored = install.create_as_client_go(&service(&name(roles[index]), "NodePort", "80")).ok();
            (node_ports(&stored) == [port]).then_some(roles[index])
        });
        let takers: Vec<&str> = given.into_iter().flatten().collect();
        assert!(matches!(takers[..], [] | ["old"] | ["new"]), "{takers:?} got {port}");
        let rows = install.portkeeper("ports -o json", "").ok().json();
        let row = items(&rows["nodePorts"]).iter().find(|row| row["nodePort"] == port).expect("the port is never free");
        assert!([name("old"), name("new")].iter().any(|name| row["name"] == *name), "{row}");
        winners.extend(takers);
        roles[1..].iter().for_each(|role| install.delete(&web(&name(role))));
        install.portkeeper("ports release -n default", "").ok();
    }
    assert_eq!(winners, ["old", "new"].into());
}

#[test]
fn a_reservation_for_good_survives_a_full_range_expiry_and_an_export() {
    let cluster = Cluster::start_with(&["--service-node-port-range=30000-30003"]);
    let install = Install::on(cluster, "{retention: 2s, scopes: [{match: {namespaceRegex: ^shop$}, retention: 1h}]}");
    install.add_namespace("shop", json!({}));
    let keeper = Person::keeper_of_ports(&install);
    keeper.portkeeper("ports reserve 30000 default/gate --forever").ok().says("for good");
    keeper.portkeeper("ports reserve 30001 shop/later").ok().says("for 1h");
    keeper.portkeeper("ports reserve 30002 shop/never").ok();
    for (arguments, problem) in [
        ("30000 shop/a", "reserved for default/gate"),
        ("30004 shop/a", "outside the range 30000-30003"),
        ("x shop/a", "invalid value"),
    ] {
        keeper.portkeeper(&format!("ports reserve {arguments}")).exits(2).says(problem);
    }
    assert_eq!(
        node_ports(&install.create(&service("shop/later", "NodePort", "dns:53 udp:53/UDP")).quiet()),
        [30_001; 2]
    );
    keeper.portkeeper("ports release").exits(2).says("-n");
    assert_eq!(keeper.portkeeper("ports release -n shop").ok().stdout, "released 30002\n");

    // Its owner uses it and goes, and everything else is taken.
    assert_eq!(install.draw("gate"), 30_000);
    install.delete(&web("gate"));
    let brief = install.draw("brief");
    install.delete(&web("brief"));
    install.wait_for_state(brief, "Free");
    let _ = ["a", "b"].map(|name| install.draw(name));
    install.create(&web("c")).fails(500, "range is full");
    install.create(&service("c", "NodePort", "80=30000")).fails(403, "reserved for default/gate for good");
    assert_contains(
        &keeper
            .portkeeper("ports")
            .ok()
            .stdout
            .lines()
            .nth(1)
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        "30000 reserved default/gate 80/TCP - never",
    );
    let export = keeper.portkeeper("ports export").ok().stdout;
    drop(install);

    let rebuilt = Install::with_range("30000-30003");
    rebuilt.create(&service("squatter", "NodePort", "80=30001")).ok();
    rebuilt.portkeeper("ports import -", &export).exits(2).says("nothing was imported");
    rebuilt
        .portkeeper("ports import - --skip-conflicts", &export)
        .ok()
        .says("30001 is held by default/squatter")
        .says("reserved 3 ports; 0 already in place; 1 skipped");
    let _ = ["x", "y"].map(|name| rebuilt.draw(name));
    rebuilt.create(&web("z")).fails(500, "range is full");
    assert_eq!(rebuilt.draw("gate"), 30_000);
    rebuilt.delete(&web("gate"));
    rebuilt.portkeeper("ports release default/gate", "").ok();
    assert_eq!(rebuilt.draw("z"), 30_000);
}

#[test]
fn a_developer_sees_their_namespace_and_no_other() {
    let policy = json!({
        "namespacePools": "31000-31999",
        "scopes": [{"name": "strict", "match": {"objectSelector": {"matchLabels": {"tier": "strict"}}}, "retention": "2h", "rules": {"referenced-port-missing": "deny"}}],
        "customRules": [{"id": "has-tier", "level": "warn", "expression": "has(object.metadata.labels)"}],
        "exceptions": [
            {"rule": "external-ips", "namespace": "shop", "reason": "until the balancer comes"},
            {"rule": "external-ips", "namespace": "secret", "reason": "secret"},
        ],
    });
    let install = Install::start(&policy.to_string());
    install.post("/api/v1/namespaces", &namespace("shop", "31000-31009")).ok();
    install.post("/api/v1/namespaces", &namespace("secret", "31010-31019")).ok();
    install.reserve("secret/gone", 31_010);
    install.draw("secret/web");
    let developer = Person::developer(&install, "shop");
    let strict = |ports| service("shop/web", "NodePort", ports).labelled("tier", "strict");
    developer.create(&strict("http:80=31001")).ok();
    developer.delete(&strict(""));
    developer.create(&service("shop/taker", "NodePort", "80=31001")).ok();
    let port = node_ports(&developer.create(&strict("http:80")).warns("shop/taker has taken it"))[0];
    developer.delete(&web("shop/taker"));
    developer.create(&service("shop/plain", "ClusterIP", "80")).ok();
    let backend = json!({"service": {"name": "web", "port": {"name": "https"}}});
    developer
        .post(
            "/apis/networking.k8s.io/v1/namespaces/shop/ingresses",
            &json!({"metadata": {"name": "door"}, "spec": {"defaultBackend": backend}}),
        )
        .ok();

    let run = |arguments: &str| {
        let run = developer.portkeeper(arguments);
        assert!(
            !run.stdout.contains("secret") && !run.stderr.contains("secret") && !run.stdout.contains("31010"),
            "{run:?}"
        );
        run
    };
    run("ports -n shop").ok().says("shop/taker").says("pool namespace/shop 31000-31009: 1 held, 1 reserved, 8 free");
    for arguments in ["ports -n shop -o json", "ports -n shop -l tier=strict -o json"] {
        assert_eq!(run(arguments).ok().json()["nodePorts"], install.portkeeper(arguments, "").ok().json()["nodePorts"]);
    }
    assert_eq!(items(&run("ports -n shop -l tier=strict -o json").json()["nodePorts"]).len(), 1);
    let audit = run("audit -n shop")
        .exits(1)
        .says("deny shop/web: [referenced-port-missing]")
        .says("warn shop/plain: [has-tier]");
    assert_eq!(audit.says("exception shop/*").says("2 Services audited").stderr, "");
    for filter in ["", "--rule has-tier", "-l tier!=strict"] {
        let arguments = format!("audit -n shop -o json {filter}");
        let (own, admins) = (run(&arguments).json(), install.portkeeper(&arguments, "").json());
        ["services", "serviceCount", "exceptions"].iter().for_each(|key| assert_eq!(own[key], admins[key], "{filter}"));
        assert_eq!(items(&own["services"]).len(), if filter.is_empty() { 2 } else { 1 });
    }
    run("audit -n shop --rule has-teir").exits(2).says("did you mean \"has-tier\"");
    run("audit -n shop -l a==b==c").exits(2).says("for -l");
    install.portkeeper("audit -n shop -A", "").exits(1).says("secret/web");

    install.event(&install.stored(&strict("")), "NodePortLost");
    let explained = run("explain shop/web").ok().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "Scope: strict",
        "Pool: 31000-31009, the pool of namespace \"shop\"",
        "Retention: 2h",
        "[external-ips] is lifted: until the balancer comes",
        &format!("On recreate: http (80/TCP) gets {port}"),
        &format!("and now has {port}: shop/taker has taken it"),
        "lost NodePort 31001 and gets a new one",
    ] {
        assert_contains(&explained, part);
    }
    run("explain taker -n shop")
        .ok()
        .says("(doesn't exist)")
        .says("31001 for 80/TCP, until 20")
        .says("80/TCP gets 31001");

    for arguments in ["ports -n secret", "audit -n secret", "explain secret/web"] {
        assert_eq!(developer.portkeeper(arguments).exits(2).says("forbidden").stdout, "");
    }
    run("ports").exits(2).says("you can list with -n");
    run("audit").exits(2).says("choose a namespace with -n");
    install.portkeeper("explain kube-system/dns", "").exits(2).says("doesn't review");

    // A review that isn't from the API server shows no right to read.
    let uid = install.get("/api/v1/namespaces/secret").ok()["metadata"]["uid"].take();
    let forged = service("secret/portkeeper.question", "ClusterIP", "")
        .annotated("portkeeper.io/question", &json!({"topic": "Ports", "uids": [uid]}).to_string());
    let client = crate::support::pki::trusting(&install.authority().certificate).build().unwrap();
    let answer =
        client.post(install.replicas[0].url("mutate")).json(&review(&forged, None)).send().unwrap().text().unwrap();
    assert_contains(&answer, "doesn't show that its sender may read");
}
