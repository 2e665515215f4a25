//! The Secret through which replicas share their certificate authority.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use kube::Client;
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::json;

use super::Error;
use super::api::{Kind, Object};

pub const NAME: &str = "portkeeper-ca";
pub(super) const SECRETS: Kind = Kind { api_version: "v1", kind: "Secret", plural: "secrets" };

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
        #[derive(Deserialize)]
        struct Outline {
            #[serde(default)]
            data: BTreeMap<String, ByteString>,
        }
        let Some(object) = SECRETS.within(client, namespace).get_opt(NAME).await? else { return Ok(Self::default()) };
        let data = object.read::<Outline>()?.data;
        let text = |key| data.get(key).map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default();
        Ok(Self {
            certificate: text("ca.crt"),
            key: text("ca.key"),
            previous: text("previous.crt"),
            version: Some(object.version().to_owned()),
        })
    }

    /// Writes over the version that was read. If another replica was first, its Secret stands.
    pub async fn write(&self, client: &Client, namespace: &str) -> Result<(), Error> {
        let manifest = Object::new(&SECRETS.manifest(json!({
            "metadata": {"name": NAME, "resourceVersion": self.version, "labels": {"app.kubernetes.io/managed-by": "portkeeper"}},
            "stringData": {"ca.crt": self.certificate, "ca.key": self.key, "previous.crt": self.previous},
        })))?;
        let (api, params) = (SECRETS.within(client, namespace), PostParams::default());
        let result = match self.version {
            Some(_) => api.replace(NAME, &params, &manifest).await,
            None => api.create(&params, &manifest).await,
        };
        match result.map_err(Error::from) {
            Err(error) if error.status() != Some(409) => Err(error),
            _ => Ok(()),
        }
    }
}
