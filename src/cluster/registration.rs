//! Completes the two webhook configurations: their `caBundle`, and their `rules` once a
//! replica can answer. It never creates one, so deleting them is final.

use std::pin::Pin;

use futures_util::{Stream, StreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{self, Kind};
use super::{Coverage, Error, secret};
use crate::service::NAMESPACE_NAME_LABEL;

/// Of both configurations, and of the Service in front of the replicas.
pub const NAME: &str = "portkeeper";

const CONFIGURATIONS: [Kind; 2] = [
    Kind {
        api_version: "admissionregistration.k8s.io/v1",
        kind: "MutatingWebhookConfiguration",
        plural: "mutatingwebhookconfigurations",
    },
    Kind {
        api_version: "admissionregistration.k8s.io/v1",
        kind: "ValidatingWebhookConfiguration",
        plural: "validatingwebhookconfigurations",
    },
];
const ENDPOINT_SLICES: Kind =
    Kind { api_version: "discovery.k8s.io/v1", kind: "EndpointSlice", plural: "endpointslices" };

#[derive(Deserialize)]
struct Configuration {
    metadata: Identity,
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
struct Identity {
    uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    #[serde(default)]
    rules: Vec<IgnoredAny>,
    client_config: ClientConfig,
    #[serde(default)]
    namespace_selector: LabelSelector,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientConfig {
    #[serde(default)]
    ca_bundle: ByteString,
}

/// The configurations that exist.
pub struct Registration {
    client: Client,
    found: Vec<(Kind, Configuration)>,
}

impl Registration {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let mut found = Vec::new();
        for kind in CONFIGURATIONS {
            if let Some(object) = kind.all(client).get_opt(NAME).await? {
                found.push((kind, object.read()?));
            }
        }
        Ok(Self { client: client.clone(), found })
    }

    fn webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.found.iter().flat_map(|(_, configuration)| &configuration.webhooks)
    }

    /// What the API server trusts now.
    pub fn ca_bundle(&self) -> &[u8] {
        self.webhooks()
            .map(|webhook| &webhook.client_config.ca_bundle.0[..])
            .find(|bundle| !bundle.is_empty())
            .unwrap_or_default()
    }

    pub fn coverage(&self, own_namespace: &str) -> Coverage {
        let mut coverage = Coverage::as_shipped(own_namespace);
        let requirements =
            self.webhooks().flat_map(|webhook| webhook.namespace_selector.match_expressions.iter().flatten());
        let exclusions = requirements
            .filter(|requirement| requirement.key == NAMESPACE_NAME_LABEL && requirement.operator == "NotIn");
        coverage
            .excluded_namespaces
            .extend(exclusions.flat_map(|exclusion| exclusion.values.iter().flatten().cloned()));
        coverage
    }

    pub fn lacks_rules(&self) -> bool {
        self.webhooks().any(|webhook| webhook.rules.is_empty())
    }

    /// Whether the API server calls the webhook.
    pub fn is_active(&self) -> bool {
        self.found.len() == CONFIGURATIONS.len() && !self.lacks_rules()
    }

    pub async fn publish_ca_bundle(&self, bundle: &[u8]) -> Result<(), Error> {
        let fields = json!({"clientConfig": {"caBundle": ByteString(bundle.to_vec())}});
        self.apply("portkeeper-ca", &fields, |webhook| webhook.client_config.ca_bundle.0 != bundle).await
    }

    /// Rules that someone else wrote are left as they are.
    pub async fn apply_rules(&self) -> Result<(), Error> {
        let rule = json!({
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": ["services"],
            "scope": "Namespaced",
        });
        self.apply("portkeeper", &json!({"rules": [rule]}), |webhook| webhook.rules.is_empty()).await
    }

    async fn apply(&self, manager: &str, fields: &Value, is_needed: impl Fn(&Webhook) -> bool) -> Result<(), Error> {
        for (kind, Configuration { metadata, webhooks }) in
            self.found.iter().filter(|(_, found)| found.webhooks.iter().any(&is_needed))
        {
            let entry = |webhook: &Webhook| {
                let mut entry = fields.clone();
                entry["name"] = json!(webhook.name);
                entry
            };
            // With a uid, the apply fails instead of creating what was deleted meanwhile.
            let manifest = json!({"metadata": {"name": NAME, "uid": metadata.uid}, "webhooks": webhooks.iter().map(entry).collect::<Vec<_>>()});
            api::apply(&kind.all(&self.client), NAME, manager, &kind.manifest(manifest)).await?;
            tracing::info!(kind = kind.kind, manager, "updated the webhook configuration");
        }
        Ok(())
    }
}

/// Whether the Service has endpoints listed, but none of them ready yet.
pub async fn awaits_endpoints(client: &Client, namespace: &str) -> Result<bool, Error> {
    let params = ListParams::default().labels(&format!("kubernetes.io/service-name={NAME}"));
    let slices = ENDPOINT_SLICES.within(client, namespace).list(&params).await?.items;
    let slices = slices.iter().map(|slice| slice.read::<Value>()).collect::<Result<Vec<_>, _>>()?;
    let mut endpoints = slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten();
    Ok(!slices.is_empty() && endpoints.all(|endpoint| endpoint["conditions"]["ready"] == false))
}

/// Yields whenever a configuration changes or, given its namespace, the CA's Secret does.
pub fn changes(client: &Client, secret_namespace: Option<&str>) -> Pin<Box<dyn Stream<Item = ()> + Send>> {
    let configurations = CONFIGURATIONS.map(|kind| api::watch(kind.all(client), Some(NAME)).map(drop).boxed());
    let secrets = secret_namespace.map(|namespace| Api::<Secret>::namespaced(client.clone(), namespace));
    let secret = secrets.map(|api| api::watch(api, Some(secret::NAME)).map(drop).boxed());
    stream::select_all(configurations.into_iter().chain(secret)).ready_chunks(16).map(drop).boxed()
}
