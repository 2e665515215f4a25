//! Reads the policy that a cluster runs with.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use crate::cluster::Error;
use crate::document::Source;

/// The policy in the ConfigMap that the chart installs.
pub async fn installed_policy(client: &Client, namespace: &str) -> Result<Option<Source>, Error> {
    let config_map = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt("portkeeper-policy").await?;
    let text = config_map.and_then(|config_map| config_map.data?.remove("policy.yaml"));
    Ok(text.map(|text| Source::new(&format!("ConfigMap {namespace}/portkeeper-policy"), &text)))
}
