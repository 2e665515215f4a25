//! Which Services the webhook is shown.

use std::collections::BTreeSet;

use crate::service::Metadata;

#[derive(PartialEq)]
pub struct Coverage {
    pub(super) excluded_namespaces: BTreeSet<String>,
}

impl Coverage {
    pub fn as_shipped(own_namespace: &str) -> Self {
        Self { excluded_namespaces: ["kube-system", own_namespace].map(str::to_owned).into() }
    }

    pub fn includes(&self, service: &Metadata) -> bool {
        let is_api_server = (&*service.namespace, &*service.name) == ("default", "kubernetes");
        !is_api_server && !self.excluded_namespaces.contains(&*service.namespace)
    }
}
