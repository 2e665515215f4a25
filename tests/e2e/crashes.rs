//! Replicas, API servers and etcd stop at the worst moment.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, RwLock, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::api::{Api, Reply, path_of};
use crate::support::cluster::Cluster;
use crate::support::install::{Install, JOURNAL, RECORDS, VALIDATING};
use crate::support::process::portkeeper;
use crate::support::services::*;
use crate::support::{cycles, eventually, other_webhook};

#[test]
fn a_service_outlives_every_replica_dying_just_after_its_first_create() {
    let mut install = Install::start("");
    for round in 0..4 {
        // On a port that has a record, and where no claim could tell of it.
        install.reserve(&format!("earlier{round}"), 30_010 + round);
        let name = format!("typed{round}");
        install.create(&service(&name, "NodePort", &format!("80={}", 30_010 + round))).ok();
        install.kill_replicas();
        install.delete(&service(&name, "", ""));
        install.start_alternating();
        assert_eq!(install.draw(&name), 30_010 + round);
    }
    // A restart of the API server also takes the history away.
    let web = local_balancer("web", "a:80 b:81");
    let ports = node_ports(&install.create(&web).ok());
    install.kill_replicas();
    install.delete(&web);
    install.cluster.api_server.restart(&[]);
    install.start_alternating();
    assert_eq!(node_ports(&install.create(&web).quiet()), ports);
}

/// Leaves `owner`'s reserved port and one more allocated to nobody, and returns the two.
fn leak_ports(install: &mut Install) -> [i64; 2] {
    let (sender, allocated) = mpsc::channel();
    other_webhook::register_with(install, VALIDATING, "hang", move |request| {
        sender.send(node_ports(&request["object"])[0]).unwrap();
        std::thread::sleep(Duration::from_secs(9));
        json!({"allowed": false})
    });
    install.reserve("owner", 20_000);
    let ports = ["owner", "newcomer"].map(|name| {
        let api = install.api_server.api.clone();
        std::thread::spawn(move || api.create(&service(name, "NodePort", "80").labelled("other", "hang")));
        allocated.recv().unwrap()
    });
    install.cluster.api_server.restart(&[]);
    install.wait_until_called();
    ports
}

#[test]
fn a_port_that_the_api_server_leaked_fails_no_write() {
    let mut install = Install::with_range("20000-20004");
    let leaked = leak_ports(&mut install);
    assert!(!leaked.contains(&install.draw("newcomer")));
    // Replicas that weren't there know it too.
    install.kill_replicas();
    install.start_alternating();
    assert!(["a", "b"].iter().all(|name| !leaked.contains(&install.draw(name))));
    for name in ["owner", "c"] {
        let refusal = install.create(&service(name, "NodePort", "80")).fails(503, "try again");
        assert!(refusal.has_retry_after);
    }
    install.create(&service("owner", "NodePort", "80")).fails(503, "the API server hasn't freed NodePort 20000 yet");
}

#[test]
#[ignore = "waits six minutes for the API server's repair"]
fn a_leaked_port_comes_back_once_the_api_server_frees_it() {
    let mut install = Install::with_range("20000-20004");
    leak_ports(&mut install);
    let (owner, deadline) = (service("owner", "NodePort", "80"), Instant::now() + Duration::from_secs(600));
    let mut replies = std::iter::repeat_with(|| install.create(&owner));
    let reply = replies.find(|reply| !reply.has_retry_after || Instant::now() > deadline).unwrap();
    assert_eq!(node_ports(&reply.quiet()), [20_000]);
}

#[test]
fn etcd_restored_from_a_backup_freezes_nothing() {
    let mut install = Install::start("");
    let web = |ports| service("web", "NodePort", ports);
    install.create(&web("web:80=30060")).ok();
    install.wait_for_state(30_060, "Held");
    install.cluster.while_stopped("cp -r etcd backup");
    install.wait_until_called();
    (0..100).for_each(|index| _ = install.draw(&format!("s{index}")));
    install.put(&web("web:80=30061")).ok();
    install.wait_for_state(30_060, "Reserved");
    install.wait_for_state(30_061, "Held");
    let later = [30_060, 30_061].map(|port| portable(install.get(&format!("{RECORDS}/{port}")).ok()));

    install.cluster.while_stopped("rm -r etcd && mv backup etcd");
    install.wait_until_called();
    for (round, port) in [30_060, 30_062].into_iter().enumerate() {
        install.put(&service("web", "NodePort", &format!("web:80={port}"))).ok();
        install.delete(&web(""));
        assert_eq!(node_ports(&install.create_as_client_go(&web("web:80")).quiet()), [port]);
        // Records from the lost future are put back too.
        if round == 0 {
            install.kubectl("apply -f -", &stream(&later)).ok();
            eventually("the records are corrected", || {
                install.record(30_060)["state"] == "Held" && install.record(30_061)["state"] == "Reserved"
            });
        }
    }

    // Nor does losing the journal.
    install.remove(JOURNAL).ok();
    install.delete(&web(""));
    assert_eq!(node_ports(&install.create_as_client_go(&web("web:80")).quiet()), [30_062]);
}

/// As a backup tool restores it.
fn portable(record: Value) -> Value {
    record.with(
        json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null, "creationTimestamp": null}}),
    )
}

#[test]
fn records_restored_into_another_cluster_keep_their_order() {
    let web = |ports| service("web", "NodePort", ports);
    let source = Install::start("");
    (0..100).for_each(|index| _ = source.create(&service(&format!("s{index}"), "ClusterIP", "80")).ok());
    source.create(&web("web:80=30061")).ok();
    source.put(&web("web:80=30060")).ok();
    source.wait_for_state(30_060, "Held");
    source.wait_for_state(30_061, "Reserved");
    let records: Vec<Value> = items(&source.get(RECORDS).ok()["items"]).iter().cloned().map(portable).collect();
    drop(source);

    let install = Install::start("");
    records.iter().for_each(|record| _ = install.post(RECORDS, record).ok());
    install.wait_for_state(30_060, "Reserved");
    assert_eq!(node_ports(&install.create(&web("web:80")).quiet()), [30_060]);
    install.put(&web("web:80=30061")).ok();
    install.delete(&web(""));
    assert_eq!(node_ports(&install.create(&web("web:80")).quiet()), [30_061]);
}

/// Makes a call on any API server until it gets a verdict. `None` if the port stays allocated to nobody.
fn persist(apis: &[Api; 2], call: impl Fn(&Api) -> Reply) -> Option<Reply> {
    let (deadline, mut has_lost_replica) = (Instant::now() + Duration::from_secs(120), false);
    loop {
        let reply = call(&apis[fastrand::usize(..2)]);
        has_lost_replica |= reply.message().contains(r#"failed calling webhook "mutate"#);
        // Nobody renews the claim of a probe whose replica has died.
        let has_met_its_probe = has_lost_replica && reply.message().contains("already allocated");
        // An API server that has just started doesn't know the deployer's rights yet.
        if !matches!(reply.code, 0 | 401 | 403 | 429 | 500..) && !has_met_its_probe {
            return Some(reply);
        } else if reply.message().contains("hasn't freed") {
            return None;
        }
        assert!(Instant::now() < deadline, "{reply:?}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

#[test]
fn recreates_under_lag_kills_and_restarts_keep_their_ports() {
    let mut install = Install::stopped(Cluster::start(), "");
    let mut second = install.another_api_server();
    let urls = [install.url.clone(), second.api.url.clone()];
    let links = install.start_linked([&[&urls[0], &urls[1]], &[&urls[1], &urls[0]]]);
    let deployer = install.deployer();
    let apis = urls.map(|url| Api { url, ..deployer.clone() });
    eventually("the second API server calls the webhook", || {
        !stored_hash(&apis[1].dry_run(&service("probe", "ClusterIP", "80")).body).is_empty()
    });

    let (recreates, faults, parked) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(Vec::new()));
    let (turns, deadline) = (RwLock::new(()), Instant::now() + Duration::from_secs(600));
    let is_complete = || recreates.load(Ordering::Relaxed) >= cycles(2000) && faults.load(Ordering::Relaxed) >= 8;
    let has_failed = AtomicBool::new(false);
    let is_done = || is_complete() || has_failed.load(Ordering::Relaxed) || Instant::now() > deadline;
    // Recreates one Service until a dying API server leaks its port, for which it would wait minutes.
    let recreate = |manifest: Value| {
        let mut ports = None;
        while !is_done() {
            let turn = turns.read().unwrap();
            let Some(reply) = persist(&apis, |api| api.create(&manifest)) else {
                return parked.lock().unwrap().push(manifest);
            };
            // A create whose answer was lost may have been stored.
            let stored =
                if reply.code == 409 { persist(&apis, |api| api.get(&path_of(&manifest))).unwrap() } else { reply };
            let given = node_ports(&stored.ok());
            recreates.fetch_add(ports.is_some().into(), Ordering::Relaxed);
            assert_eq!(given, *ports.get_or_insert(given.clone()), "{manifest}");
            std::assert_matches!(persist(&apis, |api| api.remove(&path_of(&manifest))).unwrap().code, 200 | 404);
            drop(turn);
            std::thread::sleep(Duration::from_millis(fastrand::u64(..400)));
        }
    };
    std::thread::scope(|scope| {
        let worker = |worker: usize| {
            let names = (0..).take_while(|_| !is_done()).map(|number| format!("s{worker}-{number}"));
            names.for_each(|name| recreate(service(&name, "NodePort", "80")));
        };
        let workers: Vec<_> = (0..40).map(|index| scope.spawn(move || worker(index))).collect();
        let mut dice = fastrand::Rng::with_seed(9);
        while !is_done() && !workers.iter().any(|worker| worker.is_finished()) {
            for _ in 0..4 {
                links.iter().for_each(|link| {
                    link.set_lag(Duration::from_millis(if dice.bool() { dice.u64(..=3000) } else { 0 }))
                });
                std::thread::sleep(Duration::from_secs(2));
            }
            match faults.fetch_add(1, Ordering::Relaxed) % 4 {
                fault @ (1 | 3) => {
                    let server = if fault == 1 { &mut install.cluster.api_server } else { &mut second };
                    server.process.kill();
                    std::thread::sleep(Duration::from_secs(3));
                    // An API server gives up starting if others' allocations keep disturbing its first repair.
                    links.iter().for_each(|link| link.set_lag(Duration::ZERO));
                    let _quiet = turns.write().unwrap();
                    server.restart(&[]);
                }
                fault => {
                    install.route_only_to(1 - fault / 2);
                    install.replicas[fault / 2].process.kill();
                    install.replicas[fault / 2] = install.spawn_with(1, portkeeper, &links[fault / 2].url).remove(0);
                    install.route();
                }
            }
        }
        has_failed.store(!is_complete(), Ordering::Relaxed);
    });
    assert!(is_complete(), "{recreates:?} recreates and {faults:?} faults");
    println!(
        "{recreates:?} recreates, {faults:?} faults, {} Services left waiting for a leaked port",
        parked.lock().unwrap().len()
    );
    let lost = install.get("/api/v1/events?fieldSelector=reason=NodePortLost").ok();
    assert_eq!(items(&lost["items"]), &[] as &[Value]);
}
