//! What is wrong with the cluster's Services, for `audit`, the metrics and PolicyReports.

pub mod audit;
mod inventory;
pub mod reports;
mod statistics;

pub use inventory::{Audited, Inventory, Summary};
pub use statistics::{Fill, Statistics};
