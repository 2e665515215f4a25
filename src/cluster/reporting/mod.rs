//! What is wrong with the cluster's Services, for `audit`, the metrics and PolicyReports.

mod addresses;

mod copy;
mod inventory;
pub mod reports;
mod statistics;
mod totals;

pub use addresses::Addresses;
pub use copy::Compressed;
pub use inventory::{Audited, Inventory, Summary};
pub use statistics::{Fill, Statistics};
pub use totals::Totals;
