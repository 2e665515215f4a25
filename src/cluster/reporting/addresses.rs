//! Which Services use each external address and port. Reviews ask, so the lock is held for one Service at a time.

use std::sync::Mutex;

use foldhash::HashMap;

use crate::service::{Endpoint, ServiceName};
use crate::sync::lock;

/// The users are sorted, so that every replica names the same rival.
#[derive(Default)]
pub struct Addresses(Mutex<HashMap<Endpoint, Vec<ServiceName>>>);

impl Addresses {
    /// Another Service on this address and port.
    pub fn rival(&self, endpoint: &Endpoint, name: &ServiceName) -> Option<ServiceName> {
        lock(&self.0).get(endpoint)?.iter().find(|user| *user != name).cloned()
    }

    /// Those of the endpoints that have one.
    pub fn rivals(
        &self,
        endpoints: impl Iterator<Item = Endpoint>,
        name: &ServiceName,
    ) -> impl Iterator<Item = (Endpoint, ServiceName)> {
        endpoints.filter_map(move |endpoint| Some((endpoint, self.rival(&endpoint, name)?)))
    }

    pub(super) fn replace(&self, name: &ServiceName, old: &[(Endpoint, usize)], new: &[(Endpoint, usize)]) {
        if old == new {
            return;
        }
        let mut by_endpoint = lock(&self.0);
        for (endpoint, _) in old {
            let Some(users) = by_endpoint.get_mut(endpoint) else { continue };
            if let Ok(index) = users.binary_search(name) {
                users.remove(index);
            }
            if users.is_empty() {
                by_endpoint.remove(endpoint);
            }
        }
        for (endpoint, _) in new {
            let users = by_endpoint.entry(*endpoint).or_insert_with(|| Vec::with_capacity(1));
            users.insert(users.partition_point(|user| user < name), name.clone());
        }
    }
}
