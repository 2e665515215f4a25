//! Stops an update that another write has overtaken, before it strands a port.
//!
//! The API server allocates an update's ports and then stores it. If the Service has changed meanwhile, it starts over
//! without freeing them, and for minutes nobody can have them. After a denial it frees them, and also starts over.

use crate::cluster::Cluster;
use crate::engine::Draft;
use crate::ports::Key;
use crate::service::ServiceType;

/// Whether the update can't be stored any more, and takes something that its next try will need. Makes no API call.
pub fn would_strand(cluster: &Cluster, draft: &Draft) -> bool {
    let (Some(old), service) = (draft.write.old, draft.service()) else { return false };
    let mut taken: Vec<Key> = draft.new_node_ports().into_iter().map(Key::Port).collect();
    if old.spec.service_type() == ServiceType::ExternalName {
        taken.extend(service.spec.cluster_addresses().map(Key::ClusterIp));
    }
    !taken.is_empty()
        && cluster.allocator.depends_on(&service.name(), &taken, draft.settings.pool.is_some())
        && old.metadata.resource_version.parse().is_ok_and(|seen| cluster.mirror.has_changed(&service.name(), seen))
}
