//! What `portkeeper audit` and `portkeeper ports` read and change.

pub mod audit;
mod changes;
mod details;
mod export;
mod filter;
mod import;
mod nodes;
mod reservations;
mod rows;
mod snapshot;
mod tenants;
mod wiring;

pub use changes::{Reach, changes};
pub use filter::Filter;
pub use import::{Conflicts, Import};
pub use nodes::Node;
pub use rows::{AddressRow, Listing, Row};
pub use snapshot::{Intent, Snapshot};
pub use tenants::{RefusedPool, Tenants};
pub use wiring::Wiring;
