//! Makes up a history: a cluster, a storm of writes and faults, and then calm.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use portkeeper::document::Source;
use portkeeper::policy::{Grants, Policy};
use portkeeper::ports::timing::MAX_LAG;
use portkeeper::ports::{Position, Record, Tenancy};
use portkeeper::service::{Namespace, POOL_ANNOTATION, Ranges, Span};

use crate::commands::usage;
use crate::replicas::Replica;
use crate::storage::{Allocation, ERA, Layout, Storage};
use crate::truth::{BRIEF, Truth};
use crate::world::{EXCLUDED, Flaw, NAMES, POOLED, World};
use crate::writes::Fate;

const POOL: Span = Span { first: 30_000, last: 30_001 };
const CLAIMED: &str = "30000-30000,30002-30002";
static POLICIES: LazyLock<[Policy; 4]> = LazyLock::new(|| {
    let pooled = format!("scopes: [{{match: {{namespaceRegex: ^pooled$}}, nodePortPool: {POOL}}}]");
    ["", &pooled, &format!("namespacePools: {CLAIMED}"), "keep: {clusterIP: true}"]
        .map(|text| Policy::parse(&Source::new("policy", text)).unwrap())
});

pub fn run(seed: u64, flaw: Option<Flaw>, is_traced: bool) -> World {
    let mut world = World::new(seed, flaw, is_traced);
    world.restore_records();
    (0..3).for_each(|index| world.start_replica(index));
    world.run_for(500);
    let has_crashes = !world.chance(3);
    for _ in 0..world.dice.usize(10..40) {
        match world.dice.u8(..10) {
            0..2 => world.disturb_watches(),
            2 if has_crashes => world.crash_something(),
            _ => world.act(),
        }
        let longest = [5, 30, 300, 2500][world.dice.usize(..4)];
        let pause = world.dice.u64(0..=longest);
        world.run_for(pause);
    }
    world.calm_down();
    world
}

impl World {
    fn new(seed: u64, flaw: Option<Flaw>, is_traced: bool) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (has_skew, has_pool) = (dice.bool(), dice.u8(..4) == 0);
        let mut replicas: Vec<Replica> = (0..3).map(|_| Replica::default()).collect();
        replicas.iter_mut().filter(|_| has_skew).for_each(|replica| replica.skew = dice.i64(-600_000..600_000));
        let (servers, services, allocated, allocators, journal, changes, records, record_changes) = Default::default();
        let range = Span { first: 30_000, last: dice.i32(30_003..30_012) };
        let has_teams = seed.is_multiple_of(2);
        let has_addresses = seed % 8 == 1 && !has_pool;
        let policy =
            &POLICIES[if has_addresses { 3 } else { usize::from(has_pool) + usize::from(has_pool && has_teams) }];
        let claimant = Namespace::new(NAMES[POOLED].0, [], [(POOL_ANNOTATION.into(), CLAIMED.into())]);
        let mut grants = Grants::default();
        grants.settle([&claimant].into_iter(), policy);
        Self {
            now: 0,
            flaw,
            policy,
            pool: has_pool.then(|| Ranges::clone(&policy.pooled)),
            claimant: (has_pool && has_teams).then(|| grants.applied_to(&claimant, policy)),
            has_teams,
            has_addresses,
            has_heir: seed.is_multiple_of(4),
            retentions: NAMES.map(|_| [BRIEF, 3600, 3600, 90 * 86_400, 90 * 86_400][dice.usize(..5)]),
            has_skew,
            is_unbroken: true,
            storage: Storage {
                revision: 100,
                range,
                servers,
                services,
                allocated,
                allocators,
                journal,
                changes,
                records,
                record_changes,
            },
            replicas,
            writes: Vec::new(),
            truth: Truth::new(),
            notices: Vec::new(),
            violations: Vec::new(),
            counts: BTreeMap::new(),
            is_traced,
            steps: BTreeMap::new(),
            step_count: 0,
            dice,
        }
    }

    /// From a backup of an older or a newer cluster, or from before records had positions.
    fn restore_records(&mut self) {
        for name in (0..EXCLUDED).filter(|_| self.dice.u8(..4) == 0).collect::<Vec<_>>() {
            let (port, retention) = (30_000 + name as i32, self.retentions[name]);
            let position =
                Position { era: [0, ERA - 5, ERA + 5][self.dice.usize(..3)], version: self.dice.u64(..1_000_000) };
            let mut tenancy = Tenancy::held(usage(name, 0), Duration::from_secs(retention), position);
            if self.dice.bool() {
                tenancy.release(self.wall_clock(0));
            }
            self.write_record(port, None, Record { tenancies: vec![tenancy], ..Record::default() });
            self.truth.reserve(port, name, retention, self.storage.revision, 0);
        }
    }

    fn some_port(&mut self) -> i32 {
        self.dice.i32(self.storage.range.ports())
    }

    fn some_layout(&mut self) -> Layout {
        let mut layout = [[true, false], [true, false], [true, true], [false, true], [false, false]]
            [self.dice.usize(..5)]
        .map(|is_used| is_used.then_some(0));
        if self.chance(4) {
            let port = self.some_port();
            layout.iter_mut().flatten().take(1).for_each(|typed| *typed = port);
        }
        layout
    }

    fn act(&mut self) {
        let names = if self.chance(3) { NAMES.len() } else { EXCLUDED };
        let (name, layout, port) = (self.dice.usize(..names), self.some_layout(), self.some_port());
        if self.has_teams && self.chance(5) {
            let heir = self.dice.usize(..EXCLUDED);
            return if self.chance(4) { self.pin(port, heir) } else { self.hand_over(name, heir) };
        }
        match self.dice.u8(..20) {
            0 => self.release(port),
            1 => self.import(port, name),
            2..6 => {
                let fate = [Fate::DryRun, Fate::Forged, Fate::Denied, Fate::Refused][self.dice.usize(..4)];
                self.write(name, layout, fate);
            }
            6..9 => self.delete(name),
            9..13 => {
                self.delete(name);
                self.write(name, layout, Fate::Stored);
            }
            13 => (0..EXCLUDED).for_each(|name| self.write(name, [Some(0), None], Fate::Stored)),
            _ => self.write(name, layout, Fate::Stored),
        }
    }

    fn disturb_watches(&mut self) {
        let index = self.dice.usize(..3);
        match self.dice.u8(..4) {
            0 => self.replicas[index].held_until = self.now + self.dice.u64(..4000),
            1 => self.replicas[index].lags = [0; 2],
            _ => self.replicas[index].lags = [(); 2].map(|()| self.dice.u64(..3000) >> self.dice.u8(..6)),
        }
        let Replica { lags, held_until, .. } = self.replicas[index];
        self.trace(format_args!("replica {index} lags by {lags:?}, and is held until {held_until}"));
    }

    fn crash_something(&mut self) {
        let (index, outage) = (self.dice.usize(..3), self.dice.u64(..3000));
        self.is_unbroken = false;
        match self.dice.u8(..9) {
            0..2 => self.restart_replica(index, outage),
            2 => (0..3).for_each(|index| self.restart_replica(index, outage)),
            3..6 => self.restart_server(index % 2, outage),
            6 => {
                (0..2).for_each(|index| self.restart_server(index, outage));
                self.storage.range.last = self.dice.i32(30_003..30_012);
                self.trace(format_args!("the range is now {}", self.storage.range));
            }
            7 => self.break_watch(index, outage),
            _ => {
                self.trace(format_args!("the watch of replica {index} expires"));
                self.storage.servers.iter_mut().for_each(|server| server.history = self.storage.revision);
                self.break_watch(index, outage);
            }
        }
    }

    fn restart_replica(&mut self, index: usize, outage: u64) {
        self.kill_replica(index);
        self.after(outage, move |world| world.start_replica(index));
    }

    fn restart_server(&mut self, server: usize, outage: u64) {
        self.trace(format_args!("API server {server} dies"));
        self.storage.servers[server].is_down = true;
        self.storage.servers[server].restarts += 1;
        for index in 0..3 {
            if self.replicas[index].watch.as_ref().is_some_and(|watch| watch.server.0 == server) {
                self.break_watch(index, 200);
            }
        }
        self.after(outage, move |world| {
            world.storage.servers[server].is_down = false;
            world.storage.servers[server].history = world.storage.revision;
        });
    }

    /// With all mended, forged reviews hold up nobody, and a watch that dies is noticed.
    fn calm_down(&mut self) {
        self.replicas.iter_mut().for_each(|replica| replica.lags = [0; 2]);
        self.run_for(20_000);
        // The API server's repair.
        self.storage.allocated.retain(|_, allocation| *allocation == Allocation::Stored);
        if self.is_unbroken {
            let name = self.dice.usize(..EXCLUDED);
            self.delete(name);
            self.run_for(500);
            self.write(name, [Some(0); 2], Fate::Forged);
            self.run_for(500);
            self.write(name, [Some(0), None], Fate::Stored);
            self.run_for(70_000);
            if self.writes.last().is_some_and(|write| write.was_told_to_try_again) {
                self.violate("Only stored writes count", "a forged review blocked a create".into());
            }
        }
        self.check_settled();
        if self.chance(20) {
            self.replicas[0].held_until = self.now + 100_000;
            self.run_for(30_000);
            if self.tell(0, |keeper, now| keeper.lag(now)).flatten().is_some_and(|lag| lag < MAX_LAG) {
                self.violate("Honest readiness", "a replica whose watch is dead seems to keep up".into());
            }
        }
    }
}
