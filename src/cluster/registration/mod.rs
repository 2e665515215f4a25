//! The two webhook configurations, which replicas complete. They never create one, so deleting them is final.

mod configuration;
mod probe;
mod rollout;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use kube::Client;
use kube::api::ListParams;
use serde_json::Value;

pub use configuration::Configuration;
pub use probe::Reach;
pub use rollout::is_superseded;

use super::access::is_in_pod;
use super::api::{self, Kind, NAMESPACES, SERVICES};
use super::{Coverage, Error, secret};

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
const SECRETS: Kind = Kind { api_version: "v1", kind: "Secret", plural: "secrets" };

/// The configurations that exist.
#[derive(Default)]
pub struct Registration(pub Vec<Configuration>);

impl Registration {
    pub async fn read(client: &Client) -> Result<Self, Error> {
        let mut found = Vec::new();
        for kind in CONFIGURATIONS {
            found.extend(Configuration::read(client, kind).await?);
        }
        Ok(Self(found))
    }

    /// What the API server trusts now.
    pub fn ca_bundle(&self) -> String {
        self.0.iter().map(Configuration::ca_bundle).find(|bundle| !bundle.is_empty()).unwrap_or_default()
    }

    pub fn coverage(&self, own_namespace: &str) -> Coverage {
        let Some(configuration) = self.0.first() else { return Coverage::as_shipped(own_namespace) };
        Coverage::without(configuration.excluded_names(), configuration.excluded_pattern())
    }

    /// Whether the API server calls the webhook.
    pub fn is_active(&self) -> bool {
        self.0.len() == CONFIGURATIONS.len() && self.0.iter().all(Configuration::has_rules)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoints {
    /// The Service doesn't select this replica, so readiness doesn't decide who is called.
    Unmanaged,
    NoneReady,
    SomeReady,
}

impl Endpoints {
    pub async fn read(client: &Client, namespace: &str) -> Result<Self, Error> {
        // The controller may be minutes behind with the first slice.
        let service = SERVICES.within(client, namespace).get_opt(NAME).await?;
        let spec = service.map(|service| service.read::<Value>()).transpose()?.unwrap_or_default()["spec"].take();
        let selects_pods = spec["selector"].is_object() && spec["type"] != "ExternalName";
        let mut found = if selects_pods && is_in_pod() { Self::NoneReady } else { Self::Unmanaged };
        let params = ListParams::default().labels(&format!("kubernetes.io/service-name={NAME}"));
        api::list(&ENDPOINT_SLICES.within(client, namespace), params, |slice| {
            let slice: Value = slice.read().unwrap_or_default();
            let is_ready = |endpoint: &Value| endpoint["conditions"]["ready"] != false;
            let has_ready = slice["endpoints"].as_array().is_some_and(|endpoints| endpoints.iter().any(is_ready));
            found = if has_ready || found == Self::SomeReady { Self::SomeReady } else { Self::NoneReady };
        })
        .await?;
        Ok(found)
    }
}

pub async fn is_being_deleted(client: &Client, namespace: &str) -> Result<bool, Error> {
    let namespace: Value = NAMESPACES.all(client).get(namespace).await?.read()?;
    Ok(namespace["metadata"]["deletionTimestamp"].is_string())
}

/// Yields whenever a configuration or portkeeper's Namespace changes, or the CA's Secret if there is one.
pub fn changes(client: &Client, namespace: &str, has_secret: bool) -> BoxStream<'static, ()> {
    let configurations = CONFIGURATIONS.map(|kind| (kind.all(client), NAME));
    let secret = has_secret.then(|| (SECRETS.within(client, namespace), secret::NAME));
    let objects = configurations.into_iter().chain([(NAMESPACES.all(client), namespace)]).chain(secret);
    stream::select_all(objects.map(|(api, name)| api::watch(api, Some(name)).boxed()))
        .ready_chunks(16)
        .map(drop)
        .boxed()
}
