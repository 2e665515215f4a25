//! Shared by the tests, the benchmark and the local cluster. Everything listens on loopback only.

pub mod api;
pub mod balancer;
pub mod cluster;
pub mod front;
pub mod generate;
pub mod install;
pub mod link;
pub mod other_webhook;
pub mod people;
pub mod pki;
pub mod process;
pub mod replica;
pub mod services;
pub mod stall;
pub mod terraform;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// How often to repeat a race: `most` times with `THOROUGH=1`, and otherwise a quarter of that.
pub fn cycles(most: usize) -> usize {
    if std::env::var("THOROUGH").is_ok_and(|value| value == "1") { most } else { most / 4 }
}

/// Polls until `probe` holds, and fails after a minute.
#[track_caller]
pub fn eventually(what: &str, mut probe: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !probe() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

/// Runs `job` for each index on `threads` threads. The results are in no order.
pub fn in_parallel<T: Send>(count: usize, threads: usize, job: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let job = &job;
        let workers: Vec<_> = (0..threads)
            .map(|first| scope.spawn(move || (first..count).step_by(threads).map(job).collect::<Vec<_>>()))
            .collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}
