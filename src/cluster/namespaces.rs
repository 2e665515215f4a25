//! The labels of Namespaces, which scopes select on.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use kube::Client;
use kube::api::ListParams;
use serde::Deserialize;

use super::api::{self, Error, NAMESPACES, Object};
use crate::policy::Policy;
use crate::service::StringMap;

pub type Namespaces = HashMap<String, Arc<StringMap<'static>>>;

pub fn labels_of(namespace: &Object) -> Arc<StringMap<'static>> {
    #[derive(Deserialize)]
    struct Outline {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        labels: BTreeMap<String, String>,
    }
    Arc::new(
        namespace.read::<Outline>().map(|outline| outline.metadata.labels.into_iter().collect()).unwrap_or_default(),
    )
}

/// Reads Namespaces only if the policy needs them, so that listing Services is enough of a right.
pub async fn read_namespaces(client: &Client, policy: &Policy) -> Result<Namespaces, Error> {
    let mut namespaces = Namespaces::default();
    if policy.reads_namespace_labels() {
        let add = |page: Vec<Object>, _| {
            namespaces.extend(page.iter().map(|object| (object.name().to_owned(), labels_of(object))))
        };
        api::list(&NAMESPACES.all(client), ListParams::default(), add).await?;
    }
    Ok(namespaces)
}
