//! portkeeper behind a real kube-apiserver. Run through `scripts/test`.

#[path = "../support/mod.rs"]
pub mod support;

mod audit;
mod certificates;
mod chart;
mod faults;
mod layouts;
mod memory;
mod model;
mod picking;
mod policy;
mod ports;
mod profiles;
mod properties;
mod updates;
