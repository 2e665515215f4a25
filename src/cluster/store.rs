//! Keeps records as cluster-scoped objects named after their port, so that a create is a lock.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::api::{DeleteParams, ListParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::api::{self, Error, Kind, Object};
use super::record::Record;
use crate::document::Source;
use crate::service::ServiceName;

pub const FORMAT: u64 = 1;
pub const RECORDS: Kind = Kind { api_version: "portkeeper.io/v1", kind: "NodePortRecord", plural: "nodeportrecords" };
const DEFINITIONS: Kind = Kind {
    api_version: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    plural: "customresourcedefinitions",
};

/// A record as it was read.
#[derive(Clone, Debug)]
pub struct Stored {
    pub version: String,
    /// An unreadable record is never written, and its port is never picked.
    pub record: Result<Record, String>,
}

impl Stored {
    /// `None` for an object that isn't named after a port.
    pub fn read(object: &Object) -> Option<(i32, Self)> {
        Some((
            Self::port_named(object.name())?,
            Self { version: object.version().to_owned(), record: read_record(object) },
        ))
    }

    pub fn port_named(name: &str) -> Option<i32> {
        name.parse::<u16>().ok().filter(|port| port.to_string() == name).map(i32::from)
    }

    pub fn readable(&self) -> Option<&Record> {
        self.record.as_ref().ok()
    }
}

fn read_record(object: &Object) -> Result<Record, String> {
    #[derive(Deserialize)]
    struct Outline {
        spec: Value,
    }
    let spec = object.read::<Outline>().map_err(|error| error.to_string())?.spec;
    if spec["format"] != FORMAT {
        return Err(format!("its format is not {FORMAT}"));
    }
    serde_path_to_error::deserialize(spec).map_err(|error| error.to_string())
}

/// A label key, because one record can mention several Services.
fn label(service: &ServiceName) -> String {
    format!("service.portkeeper.io/{}", hex::encode(&Sha256::digest(service.to_string())[..16]))
}

#[derive(Clone)]
pub struct Store {
    client: Client,
    api: Api<Object>,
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
        api::apply(&DEFINITIONS.all(&self.client), "nodeportrecords.portkeeper.io", "portkeeper", &definition).await?;
        for _ in 0..200 {
            if !self.is_undefined().await {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err(Error::Timeout)
    }

    pub async fn is_undefined(&self) -> bool {
        self.count().await.is_err_and(|error| error.status() == Some(404))
    }

    /// How many records there are right now. Unlike a list by label, this reads only one.
    pub async fn count(&self) -> Result<usize, Error> {
        let page = self.api.list(&ListParams::default().limit(1)).await?;
        Ok(page.items.len() + page.metadata.remaining_item_count.map_or(0, |count| count as usize))
    }

    pub async fn get(&self, port: i32) -> Result<Option<Stored>, Error> {
        Ok(self.api.get_opt(&port.to_string()).await?.as_ref().and_then(Stored::read).map(|(_, stored)| stored))
    }

    /// Every record, or those that mention `service`.
    pub async fn list(&self, service: Option<&ServiceName>) -> Result<BTreeMap<i32, Stored>, Error> {
        let mut records = BTreeMap::new();
        let mut add = |page: Vec<Object>| records.extend(page.iter().filter_map(Stored::read));
        match service {
            Some(service) => add(self.api.list(&ListParams::default().labels(&label(service))).await?.items),
            None => api::list(&self.api, ListParams::default(), |page, _| add(page)).await?,
        }
        Ok(records)
    }

    /// Writes the record over the version that was read; an empty one is deleted.
    /// Returns false if someone else got there first.
    pub async fn write(&self, port: i32, version: Option<&str>, record: &Record) -> Result<bool, Error> {
        let name = port.to_string();
        let result = match version {
            None if record.is_empty() => Ok(()),
            Some(version) if record.is_empty() => {
                let preconditions = Some(Preconditions { resource_version: Some(version.into()), uid: None });
                self.api.delete(&name, &DeleteParams { preconditions, ..Default::default() }).await.map(drop)
            }
            None => self.api.create(&PostParams::default(), &manifest(&name, None, record)?).await.map(drop),
            Some(_) => {
                self.api.replace(&name, &PostParams::default(), &manifest(&name, version, record)?).await.map(drop)
            }
        };
        match result.map_err(Error::from) {
            Err(error) if error.status() == Some(409) || (error.status() == Some(404) && version.is_some()) => {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}

fn manifest(name: &str, version: Option<&str>, record: &Record) -> Result<Object, Error> {
    let labels: BTreeMap<String, &str> = record.services().map(|service| (label(service), "")).collect();
    let mut spec = json!(record);
    spec["format"] = FORMAT.into();
    spec["state"] = record.state().into();
    Object::new(
        &RECORDS
            .manifest(json!({"metadata": {"name": name, "resourceVersion": version, "labels": labels}, "spec": spec})),
    )
}
