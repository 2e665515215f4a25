//! The Secret through which replicas share their certificate authority.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Client};

use super::{Error, api};

pub const NAME: &str = "portkeeper-ca";

/// PEM texts. They are empty where the Secret or its key is missing.
#[derive(Default)]
pub struct CaSecret {
    pub certificate: String,
    pub key: String,
    /// Earlier authorities that are still trusted.
    pub previous: String,
    /// `None` if there is no Secret.
    pub version: Option<String>,
}

impl CaSecret {
    pub async fn read(client: &Client, namespace: &str) -> Result<Self, Error> {
        let Some(secret) = api::get::<Secret>(client, namespace, NAME).await? else { return Ok(Self::default()) };
        let data = secret.data.unwrap_or_default();
        let text = |key| data.get(key).map_or_default(|bytes| String::from_utf8_lossy(&bytes.0).into_owned());
        Ok(Self {
            certificate: text("ca.crt"),
            key: text("ca.key"),
            previous: text("previous.crt"),
            version: secret.metadata.resource_version,
        })
    }

    /// Writes over the version that was read. If another replica was first, its Secret stands.
    pub async fn write(&self, client: &Client, namespace: &str) -> Result<(), Error> {
        let files = [("ca.crt", &self.certificate), ("ca.key", &self.key), ("previous.crt", &self.previous)];
        let manifest = Secret {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                resource_version: self.version.clone(),
                labels: Some(api::own_labels()),
                ..Default::default()
            },
            data: Some(files.map(|(name, text)| (name.to_owned(), ByteString(text.clone().into_bytes()))).into()),
            ..Default::default()
        };
        match api::put(&Api::namespaced(client.clone(), namespace), &manifest).await {
            Err(error) if error.status() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }
}
