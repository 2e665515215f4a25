//! The port protocol's own code in a simulated cluster: three replicas, two API servers, and all that goes wrong.
//! A history depends on its seed alone. `SEED=7` prints that one step by step, and `HISTORIES` says how many to run.

mod addresses;
mod commands;
mod guarantees;
mod history;
mod replicas;
mod storage;
mod truth;
mod world;
mod writes;

use std::collections::BTreeMap;

use world::{Flaw, World};

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

#[test]
fn every_history_keeps_the_guarantees() {
    let seeds = number("SEED").map_or(0..number("HISTORIES").unwrap_or(10_000), |seed| seed..seed + 1);
    let threads = std::thread::available_parallelism().unwrap().get();
    let run_share = |first: usize| {
        let (mut counts, mut failures) = (BTreeMap::<&str, u64>::new(), Vec::new());
        for seed in seeds.clone().skip(first).step_by(threads) {
            let outcome = std::panic::catch_unwind(|| history::run(seed, None, number("SEED").is_some()));
            let world = outcome.unwrap_or_else(|_| panic!("SEED={seed} panicked"));
            failures.extend(world.violations.first().map(|violation| format!("SEED={seed} {violation}")));
            world.counts.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
        }
        (counts, failures)
    };
    let (mut counts, mut failures) = (BTreeMap::<&str, u64>::new(), Vec::new());
    std::thread::scope(|scope| {
        for share in (0..threads).map(|first| scope.spawn(move || run_share(first))).collect::<Vec<_>>() {
            let share = share.join().unwrap();
            share.0.into_iter().for_each(|(what, count)| *counts.entry(what).or_default() += count);
            failures.extend(share.1);
        }
    });
    println!("{} histories: {counts:#?}", seeds.clone().count());
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures[..failures.len().min(20)].join("\n"));

    // The guarantees also hold for a webhook that refuses everything, and for checks that excuse everything.
    if seeds.count() >= 10_000 {
        let count = |what| counts.get(what).copied().unwrap_or(0);
        assert!(count("stored") > 10 * count("told to try again"));
        assert!(count("ports checked") > 10 * count("ports unchecked after a gap"));
        for what in [
            "restored",
            "lost with a warning",
            "reservations yielded",
            "probes refused",
            "replays",
            "gaps",
            "moved",
            "taken over",
            "addresses restored",
            "addresses lost with a warning",
        ] {
            assert!(count(what) > 100, "{what}");
        }
    }
}

/// Each of these once found a fault that the first 10,000 didn't. A change to the simulation gives them other histories.
#[test]
fn rare_histories_keep_the_guarantees() {
    for seed in [44_381, 256_903, 990_403] {
        assert_eq!(history::run(seed, None, false).violations, [] as [String; 0], "SEED={seed}");
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    for seed in 0..50 {
        let [first, second] = [(); 2].map(|()| history::run(seed, None, false));
        assert_eq!((first.storage.revision, first.counts), (second.storage.revision, second.counts), "SEED={seed}");
    }
}

#[test]
fn the_simulation_catches_the_flaws_that_the_protocol_is_built_against() {
    for (flaw, guarantee) in [
        (Flaw::OrderedByArrival, "Fresh"),
        (Flaw::NoBarrier, "Fresh"),
        (Flaw::NoBarrier, "Spared"),
        (Flaw::NoReplay, "Fresh"),
        (Flaw::PrivateClaims, "Exclusive"),
        (Flaw::NoProbe, "Admits what stock admits"),
    ] {
        let breaks_it = |world: World| world.violations.iter().any(|violation| violation.starts_with(guarantee));
        let seed = (0..2000).find(|seed| breaks_it(history::run(*seed, Some(flaw), false)));
        println!("{flaw:?} breaks {guarantee:?} at seed {}", seed.unwrap_or_else(|| panic!("{flaw:?} went unnoticed")));
    }
}
