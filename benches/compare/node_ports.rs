//! What handing out a node port adds to a create, beside release 0.1.0, one at a time and in a burst.

use std::process::Command;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::install::{Install, RECORDS};
use crate::support::process::{portkeeper, released_portkeeper};
use crate::support::services::*;
use crate::support::{eventually, in_parallel};
use crate::{inputs, median, seconds};

const ROUNDS: usize = 100;
const BURST: usize = 500;

/// Two replicas with an empty policy. The first is called, directly, for Services with the label `v: portkeeper`.
fn start(program: fn() -> Command, services: usize) -> Install {
    let mut install = Install::stopped(Cluster::start(), "");
    (0..20).for_each(|team| install.add_namespace(&format!("team-{team}"), json!({})));
    in_parallel(services, 4, |index| drop(install.create(&inputs::ordinary(index)).ok()));
    install.replicas = install.spawn_with(2, program, &install.url);
    install.send_labelled_to(&install.replicas[0]);
    eventually("the webhook is called", || !stored_hash(&install.dry_run(&manifest("probe", true)).body).is_empty());
    eventually("every port is recorded", || {
        std::thread::sleep(Duration::from_millis(500));
        items(&install.get(RECORDS).ok()["items"]).len() >= services / 5
    });
    install
}

fn manifest(name: &str, is_reviewed: bool) -> serde_json::Value {
    service(name, "NodePort", "80").labelled("v", if is_reviewed { "portkeeper" } else { "none" })
}

pub fn run() {
    println!(
        "| Services | Create, ms | No webhook | 0.1.0 adds | This adds | This ÷ 0.1.0 |\n|---|---|---|---|---|---|"
    );
    for services in [0, 10_000] {
        let installs = [released_portkeeper, portkeeper].map(|program| start(program, services));
        for (title, is_restored) in [("A new port", false), ("A port deleted a moment ago", true)] {
            let time = |install: &Install, round: usize, is_reviewed: bool| {
                let manifest =
                    manifest(&format!("s{is_reviewed}-{}", if is_restored { ROUNDS } else { round }), is_reviewed);
                let time = seconds(1, || drop(install.create(&manifest).ok()));
                is_restored.then(|| install.delete(&manifest));
                // Records are written after the answer, and shouldn't be timed with the next one.
                std::thread::sleep(Duration::from_millis(60));
                1e3 * time
            };
            let round = |round| {
                installs.each_ref().map(|install| [false, true].map(|is_reviewed| time(install, round, is_reviewed)))
            };
            let rounds: Vec<[[f64; 2]; 2]> = (0..ROUNDS).map(round).collect();
            let of = |build: usize, is_reviewed: usize| {
                median(rounds.iter().map(|round| round[build][is_reviewed]).collect())
            };
            let [released, this] = [0, 1].map(|build| of(build, 1) - of(build, 0));
            println!("| {services} | {title} | {:.2} | {released:.2} | {this:.2} | {:.2} |", of(1, 0), this / released);
        }
    }
}

pub fn run_bursts() {
    println!(
        "| {BURST} creates at once by a ServiceAccount | No webhook, s | portkeeper, s | Ratio | Failed | 429s without, with |\n|---|---|---|---|---|---|"
    );
    for round in 1..=5 {
        let mut stock = start(portkeeper, 0);
        stock.kill_replicas();
        let ((stock, _, stock_429s), (ours, failed, our_429s)) =
            (burst(stock, false), burst(start(portkeeper, 0), true));
        println!(
            "| Round {round} | {stock:.2} | {ours:.2} | {:.2} | {failed} | {stock_429s}, {our_429s} |",
            ours / stock
        );
    }
}

/// The seconds until the last answer, how many failed, and how often the API server's queues were full.
fn burst(install: Install, is_reviewed: bool) -> (f64, usize, usize) {
    let (deployer, ready) = (install.deployer(), Barrier::new(BURST));
    let results = in_parallel(BURST, BURST, |index| {
        ready.wait();
        let started = Instant::now();
        let (reply, turned_away) = deployer.create_when_admitted(&manifest(&format!("s{index}"), is_reviewed));
        (started, reply.is_ok(), Instant::now(), turned_away)
    });
    let (first, last) = (results.iter().map(|result| result.0).min(), results.iter().map(|result| result.2).max());
    let failed = results.iter().filter(|result| !result.1).count();
    ((last.unwrap() - first.unwrap()).as_secs_f64(), failed, results.iter().map(|result| result.3).sum())
}
