//! What the API server fills in, carries over and clears on its own.

use super::{Port, ServiceType, Spec, Target, Text};

const AFFINITY_SECONDS: i32 = 10_800;

fn fill(field: &mut Text<'_>, default: &'static str) {
    if field.is_empty() {
        *field = default.into();
    }
}

fn clear_if_left_over<T: PartialEq + Default>(field: &mut T, old: &T) {
    if field == old {
        *field = T::default();
    }
}

impl Port<'_> {
    pub fn apply_defaults(&mut self) {
        fill(&mut self.protocol, "TCP");
        if self.target.is_absent() {
            self.target = Target::Number(self.port);
            self.target_defaulted = true;
        }
    }
}

impl<'a> Spec<'a> {
    /// Brings the spec to what the API server will store when it replaces `old`, except for
    /// the addresses and `nodePort`s that it allocates or clears.
    pub fn apply_defaults(&mut self, old: Option<&Spec<'a>>) {
        fill(&mut self.type_name, "ClusterIP");
        fill(&mut self.session_affinity, "None");
        self.affinity_seconds =
            (&*self.session_affinity == "ClientIP").then(|| self.affinity_seconds.unwrap_or(AFFINITY_SECONDS));
        self.ports.iter_mut().for_each(Port::apply_defaults);
        if self.is_externally_accessible() {
            fill(&mut self.external_traffic_policy, "Cluster");
        }
        if self.service_type() == ServiceType::LoadBalancer {
            self.allocate_node_ports.get_or_insert(true);
        }
        if self.service_type() == ServiceType::ExternalName {
            self.internal_traffic_policy = Text::default();
        } else {
            fill(&mut self.internal_traffic_policy, "Cluster");
        }
        if let Some(old) = old {
            self.follow(old);
        }
    }

    fn follow(&mut self, old: &Spec<'a>) {
        if self.service_type() == ServiceType::ExternalName {
            clear_if_left_over(&mut self.cluster_ip, &old.cluster_ip);
        } else if self.cluster_ip.is_empty() {
            self.cluster_ip = old.cluster_ip.clone();
        }
        if !self.needs_health_check() {
            clear_if_left_over(&mut self.health_check_node_port, &old.health_check_node_port);
        } else if self.health_check_node_port == 0 {
            self.health_check_node_port = old.health_check().unwrap_or(0);
        }
        if self.service_type() != ServiceType::LoadBalancer {
            clear_if_left_over(&mut self.allocate_node_ports, &old.allocate_node_ports);
            clear_if_left_over(&mut self.load_balancer_class, &old.load_balancer_class);
        }
        if old.is_externally_accessible() && !self.is_externally_accessible() {
            clear_if_left_over(&mut self.external_traffic_policy, &old.external_traffic_policy);
        }
    }
}
