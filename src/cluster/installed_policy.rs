//! Reads the policy that a cluster runs with.

use kube::Client;

use super::api::{self, Error};
use crate::document::Source;

/// The policy in the ConfigMap that the chart installs.
pub async fn installed_policy(client: &Client, namespace: &str) -> Result<Option<Source>, Error> {
    let config_maps =
        api::Kind { api_version: "v1", kind: "ConfigMap", plural: "configmaps" }.within(client, namespace);
    let Some(object) = config_maps.get_opt("portkeeper-policy").await? else { return Ok(None) };
    let name = format!("ConfigMap {namespace}/portkeeper-policy");
    Ok(object.read::<serde_json::Value>()?["data"]["policy.yaml"].as_str().map(|text| Source::new(&name, text)))
}
