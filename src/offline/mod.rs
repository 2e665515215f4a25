//! Judges manifests in files, without a cluster.

mod check;
mod manifests;

pub use check::{Checked, Located, Outcome, Removed, check};
pub use manifests::{Manifests, files_under};
