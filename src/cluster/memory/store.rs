//! Keeps records as cluster-scoped objects named after their key.

use std::collections::BTreeMap;

use kube::api::{DeleteParams, ListParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::cluster::api::{self, Error, Kind, Object};
use crate::document::Source;
use crate::ports::timing::PAUSE;
use crate::ports::{Key, Record, Stored, Unreadable, label};

pub const RECORDS: Kind = Kind { api_version: "portkeeper.io/v1", kind: "NodePortRecord", plural: "nodeportrecords" };
const DEFINITIONS: Kind = Kind {
    api_version: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
};

pub fn read(object: &Object) -> Result<Stored, Error> {
    let mut tree: Value = object.read().unwrap_or_default();
    let record = Record::read(tree.get_mut("spec").map_or_default(Value::take)).map_err(|problem| {
        let labels = tree["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys().cloned());
        Unreadable { problem, labels: labels.collect() }
    });
    Ok(Stored { version: object.version()?, record })
}

pub struct Written {
    /// False if someone else got there first.
    pub is_ours: bool,
    pub stored: Option<Stored>,
}

pub struct Store {
    client: Client,
    pub(super) api: Api<Object>,
}

impl Store {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), api: RECORDS.all(client) }
    }

    /// Creates or updates the resource definition. It is in no manifest, because deleting a
    /// definition deletes its objects, and the records must outlive an uninstall.
    pub async fn define(&self) -> Result<(), Error> {
        let (definition, _) = Source::new("crd.yaml", include_str!("crd.yaml"))
            .config::<Value>()
            .map_err(|error| Error::Config(error.to_string()))?;
        api::apply(&DEFINITIONS.all(&self.client), "nodeportrecords.portkeeper.io", &definition).await?;
        // `await_condition` would need the right to watch definitions, and this API server may still trail it.
        while self.is_undefined().await {
            tokio::time::sleep(5 * PAUSE).await;
        }
        Ok(())
    }

    pub async fn is_undefined(&self) -> bool {
        let page = self.api.list(&ListParams::default().limit(1)).await;
        page.is_err_and(|error| Error::from(error).status() == Some(404))
    }

    pub async fn get(&self, key: Key) -> Result<Option<Stored>, Error> {
        self.api.get_opt(&key.record_name()).await?.as_ref().map(read).transpose()
    }

    /// `None` before portkeeper is installed.
    pub async fn list(&self) -> Result<Option<Vec<(Key, Stored)>>, Error> {
        let mut records = Vec::new();
        let add = |object: Object| records.extend(Key::of_record(object.name()).zip(read(&object).ok()));
        match api::list(&self.api, ListParams::default(), add).await {
            Err(error) if error.status() == Some(404) => Ok(None),
            listed => listed.map(|()| Some(records)),
        }
    }

    /// Writes the record over the version that was read.
    pub async fn write(&self, key: Key, version: Option<u64>, record: &Record) -> Result<Written, Error> {
        let labels: BTreeMap<String, &str> =
            record.tenancies.iter().map(|tenancy| (label(tenancy.service()), "")).collect();
        let name = key.record_name();
        let metadata =
            json!({"name": name, "resourceVersion": version.map(|version| version.to_string()), "labels": labels});
        let manifest = Object::new(&RECORDS.manifest(json!({"metadata": metadata, "spec": record.spec()})))?;
        match api::put(&self.api, &manifest).await {
            Err(error) if error.status() == Some(409) || (error.status() == Some(404) && version.is_some()) => {
                Ok(Written { is_ours: false, stored: self.get(key).await? })
            }
            result => Ok(Written { is_ours: true, stored: Some(read(&result?)?) }),
        }
    }

    pub async fn delete(&self, key: Key, version: u64) -> Result<(), Error> {
        let preconditions = Some(Preconditions { resource_version: Some(version.to_string()), uid: None });
        Ok(self
            .api
            .delete(&key.record_name(), &DeleteParams { preconditions, ..Default::default() })
            .await
            .map(drop)?)
    }
}
