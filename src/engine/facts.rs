//! What the rest of the cluster, or of the input, has to say about one Service.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};

use super::Slot;
use crate::service::Span;
use crate::service::{Endpoint, ServiceName, Spec};
use crate::wiring::{Fault, Place};

/// Empty for a Service that is judged alone.
#[derive(Debug, Default)]
pub struct Facts {
    /// Requested node ports that another Service holds.
    pub taken: HashMap<i32, Holder>,
    /// Requested node ports that are reserved for another Service.
    pub reserved: HashMap<i32, ServiceName>,
    /// Those of them that are reserved for good.
    pub forever: HashSet<i32>,
    /// The ports that the Service in `ports-from` still holds, as a list.
    pub held_by_predecessor: Option<String>,
    /// Requested node ports that are reserved or were picked for this Service.
    pub own: HashSet<i32>,
    /// External addresses and ports that another Service uses too.
    pub shared_endpoints: HashMap<Endpoint, ServiceName>,
    /// The node ports to fill in, restored or picked.
    pub given: Vec<(Slot, i32)>,
    /// The old addresses to ask for again.
    pub cluster_ips: Vec<IpAddr>,
    pub balancer_addresses: Vec<IpAddr>,
    /// What to tell the user about them.
    pub notes: Vec<String>,
    /// The first place that no port is left for, and the range that is full.
    pub full: Option<(Slot, Span)>,
    /// What doesn't fit between the Service and other objects.
    pub wiring: Vec<Fault>,
    /// Only `check` has these.
    pub files: Option<Box<FileFacts>>,
}

#[derive(Debug, Default)]
pub struct FileFacts {
    /// Where the Services in `taken` and `shared_endpoints` stand.
    pub rivals: HashMap<ServiceName, Rival>,
    /// The paths of fields that don't exist, each with the field that was meant.
    pub misspelt: Vec<(String, &'static str)>,
    /// The name and the node ports that the Service had before it was renamed.
    pub renamed_from: Option<(String, Spec<'static>)>,
}

#[derive(Debug)]
pub struct Rival {
    pub place: Place,
    /// It is in another file, which may never be applied with this one.
    pub may_be_alternative: bool,
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub service: ServiceName,
    pub terminating: bool,
}
