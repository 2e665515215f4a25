//! A Kubernetes admission webhook that keeps a Service's ports where their owner put them.
//!
//! Each module imports only those below it: [`cli`], [`server`], [`cluster`], [`offline`],
//! [`admission`], [`ports`], [`engine`], [`wiring`], [`policy`], [`service`], [`document`], [`text`], `sync`.

pub mod admission;
pub mod cli;
pub mod cluster;
pub mod document;
pub mod engine;
pub mod offline;
pub mod policy;
pub mod ports;
pub mod server;
pub mod service;
mod sync;
pub mod text;
pub mod wiring;
