//! What the rest of the cluster has to say about one Service.

use foldhash::{HashMap, HashSet};

use super::Slot;
use crate::policy::Span;
use crate::service::{Endpoint, ServiceName};

/// Empty without a cluster.
#[derive(Debug, Default)]
pub struct Facts {
    /// Requested node ports that another Service holds.
    pub taken: HashMap<i32, Holder>,
    /// Requested node ports that are reserved for another Service.
    pub reserved: HashMap<i32, ServiceName>,
    /// Requested node ports that are reserved or were picked for this Service.
    pub own: HashSet<i32>,
    /// External addresses and ports that another Service uses too.
    pub shared_endpoints: HashMap<Endpoint, ServiceName>,
    /// The node ports to fill in, restored or picked.
    pub given: Vec<(Slot, i32)>,
    /// What to tell the user about them.
    pub notes: Vec<String>,
    /// The first place that no port is left for, and the range that is full.
    pub full: Option<(Slot, Span)>,
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub service: ServiceName,
    pub terminating: bool,
}
