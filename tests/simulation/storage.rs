//! etcd and the two API servers on it.

use std::collections::BTreeMap;
use std::rc::Rc;

use portkeeper::ports::journal::Patch;
use portkeeper::ports::{How, Position, Record, Stored};
use portkeeper::service::{Span, StringMap};

use crate::addresses::{Birth, key_of};
use crate::world::{NAMES, World};

pub const ERA: u64 = 1_800_000_000;

/// The node ports of a Service's two possible ports; 0 for one that is yet to get its own.
pub type Layout = [Option<i32>; 2];

#[derive(Clone)]
pub struct StoredService {
    pub layout: Layout,
    pub revision: u64,
    pub uid: u64,
    pub address: Option<i32>,
    pub json: Rc<str>,
}

#[derive(Clone)]
pub enum Change {
    Service(Rc<str>, usize, How),
    Journal(Rc<StringMap<'static>>),
}

/// For whom a port is allocated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allocation {
    Write(usize),
    Probe,
    Stored,
    /// Its Service is gone, and the API server hasn't freed it.
    Released,
}

#[derive(Clone, Copy, Default)]
pub struct Server {
    pub is_down: bool,
    pub restarts: u64,
    /// A watch can start after this revision or a later one.
    pub history: u64,
}

/// One run of one API server. What it had begun dies with it.
pub type Process = (usize, u64);

pub struct Storage {
    pub revision: u64,
    pub range: Span,
    pub servers: [Server; 2],
    pub services: [Option<StoredService>; 5],
    pub allocated: BTreeMap<i32, Allocation>,
    /// The write that last allocated each port.
    pub allocators: BTreeMap<i32, usize>,
    pub journal: Rc<StringMap<'static>>,
    pub changes: Vec<(u64, Change)>,
    pub records: BTreeMap<i32, Stored>,
    pub record_changes: Vec<(i32, Stored)>,
}

pub fn position(version: u64) -> Position {
    Position { era: ERA, version }
}

/// The two ports differ in protocol, so that neither can be taken for the other.
pub fn manifest(name: usize, layout: Layout, typed: [bool; 2], metadata: &str) -> String {
    let (mut ports, mut owned) = (Vec::new(), Vec::new());
    for (slot, (port, protocol)) in [(80, "TCP"), (81, "UDP")].into_iter().enumerate() {
        let Some(node_port) = layout[slot] else { continue };
        ports.push(format!(r#"{{"name":"p{slot}","port":{port},"protocol":"{protocol}","nodePort":{node_port}}}"#));
        if typed[slot] {
            owned.push(format!(r#""k:{{\"port\":{port},\"protocol\":\"{protocol}\"}}":{{"f:nodePort":{{}}}}"#));
        }
    }
    let spec = match ports.is_empty() {
        true => r#""ports":[{"port":1}]"#.to_owned(),
        false => format!(r#""type":"NodePort","ports":[{}]"#, ports.join(",")),
    };
    let ((namespace, name), owned) = (NAMES[name], owned.join(","));
    format!(
        r#"{{"metadata":{{"namespace":"{namespace}","name":"{name}",{metadata}"managedFields":[{{"fieldsV1":{{"f:spec":{{"f:ports":{{{owned}}}}}}}}}]}},"spec":{{{spec}}}}}"#
    )
}

impl World {
    pub fn annotations(&self, name: usize) -> &'static str {
        if self.is_heir(name) { r#""annotations":{"portkeeper.io/ports-from":"s0"},"# } else { "" }
    }

    pub fn is_heir(&self, name: usize) -> bool {
        self.has_heir && name == crate::world::HEIR
    }

    /// A running API server, as a load balancer would choose it.
    pub fn reach(&mut self) -> Option<Process> {
        let first = self.dice.usize(..2);
        let index = [first, 1 - first].into_iter().find(|index| !self.storage.servers[*index].is_down)?;
        Some((index, self.storage.servers[index].restarts))
    }

    pub fn is_running(&self, (index, restarts): Process) -> bool {
        !self.storage.servers[index].is_down && self.storage.servers[index].restarts == restarts
    }

    fn publish(&mut self, change: Change) {
        self.storage.changes.push((self.storage.revision, change));
        self.wake_watches();
    }

    /// Stores a Service, or for `None` deletes it. Returns the ports that the API server has yet to free.
    pub fn store(&mut self, name: usize, written: Option<(Layout, [bool; 2])>, new_address: Option<i32>) -> Vec<i32> {
        self.storage.revision += 1;
        let (old, revision) = (self.storage.services[name].take(), self.storage.revision);
        let uid = old.as_ref().map_or(revision, |old| old.uid);
        let address = old.as_ref().map_or(new_address, |old| old.address);
        self.truth.births.extend(new_address.map(|address| Birth { name, address, revision, time: self.now }));
        let created = humantime::format_rfc3339_seconds(self.wall_clock(0).0);
        let metadata = format!(r#""uid":"{uid}","resourceVersion":"{revision}","creationTimestamp":"{created}","#)
            + self.annotations(name);
        let (layout, typed) = written.unwrap_or_default();
        self.trace(format_args!("stored s{name}: {:?}", written.map(|(layout, _)| layout)));
        self.truth.store(name, layout, self.retentions[name], revision, self.now);
        match (written, &old) {
            (None, Some(old)) => self.publish(Change::Service(old.json.clone(), name, How::Deleted)),
            _ => {
                let cluster_ip = address.map_or_default(|address| format!(r#""clusterIP":"{}","#, key_of(address)));
                let json = manifest(name, layout, typed, &metadata);
                let json: Rc<str> = json.replace(r#""spec":{"#, &format!(r#""spec":{{{cluster_ip}"#)).into();
                self.storage.services[name] =
                    Some(StoredService { layout, revision, uid, address, json: json.clone() });
                self.publish(Change::Service(json, name, How::Written));
            }
        }
        let dropped =
            old.into_iter().flat_map(|old| old.layout).flatten().filter(|port| !layout.contains(&Some(*port)));
        let dropped: Vec<i32> = dropped.chain(address.filter(|_| written.is_none())).collect();
        self.storage
            .allocated
            .extend(layout.into_iter().flatten().chain(address).map(|port| (port, Allocation::Stored)));
        self.storage.allocated.extend(dropped.iter().map(|port| (*port, Allocation::Released)));
        dropped
    }

    /// Frees ports a moment later, unless the API server dies first.
    pub fn free(&mut self, process: Process, ports: Vec<i32>, then: impl FnOnce(&mut Self) + 'static) {
        let longest = if self.chance(4) { 300 } else { 5 };
        let delay = self.dice.u64(0..=longest);
        self.after(delay, move |world| {
            if world.is_running(process) {
                world.storage.allocated.retain(|port, _| !ports.contains(port));
            }
            then(world);
        });
    }

    pub fn patch_journal(&mut self, patch: &Patch) -> u64 {
        self.storage.revision += 1;
        let kept = self.storage.journal.iter().filter(|(key, _)| !patch.contains_key(*key));
        let set = patch.iter().filter_map(|(key, value)| Some((&**key, value.as_deref()?)));
        self.storage.journal = Rc::new(kept.chain(set).collect());
        self.trace(format_args!("journal {patch:?}"));
        self.publish(Change::Journal(self.storage.journal.clone()));
        self.storage.revision
    }

    pub fn mark(&mut self, key: &str) -> u64 {
        self.patch_journal(&[(key.to_owned(), Some(self.storage.revision.to_string()))].into())
    }

    /// Returns whether the version was still current.
    pub fn write_record(&mut self, port: i32, version: Option<u64>, record: Record) -> bool {
        let current = self.storage.records.get(&port).cloned();
        if current.as_ref().map(|stored| stored.version) != version {
            return false;
        }
        self.storage.revision += 1;
        self.trace(format_args!("record {port}: {}", std::fmt::from_fn(|f| write!(f, "{}", record.spec()))));
        current
            .into_iter()
            .flat_map(|stored| stored.record)
            .for_each(|before| self.check_forward_only(port, &before, &record));
        let stored = Stored { version: self.storage.revision, record: Ok(record) };
        self.storage.records.insert(port, stored.clone());
        self.storage.record_changes.push((port, stored));
        self.wake_record_watches();
        true
    }
}
