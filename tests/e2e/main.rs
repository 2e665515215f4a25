//! portkeeper behind a real kube-apiserver. Run through `scripts/test`.

#[path = "../support/mod.rs"]
pub mod support;

mod addresses;
mod audit;
mod balancers;
mod certificates;
mod chart;
mod clients;
mod crashes;
mod custom_rules;
mod faults;
mod feed;
mod lag;
mod layouts;
mod load;
mod memory;
mod model;
mod monitoring;
mod overtaken;
mod picking;
mod policy;
mod ports;
mod pressure;
mod profiles;
mod properties;
mod range;
mod registration;
mod reservations;
mod teams;
mod terraform;
mod updates;
mod upgrade;
mod wiring;
mod yaml;
