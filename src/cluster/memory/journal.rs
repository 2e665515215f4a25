//! The Service that holds the journal: headless, without a selector, and hidden from kube-proxy.

use k8s_openapi::api::core::v1::Service;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::json;

use crate::cluster::api::{Error, MANAGED_BY, MANAGER, Object, SERVICES, in_time};
use crate::ports::journal::{self, EDITED, MARK, NAME};
use crate::ports::{Position, Time};

pub struct Journal {
    api: Api<Object>,
    namespace: String,
}

/// A position that is later than every write acknowledged before it was asked for.
pub struct Mark {
    pub position: Position,
    /// As it was at that position.
    pub journal: Object,
}

impl Journal {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { api: SERVICES.within(client, namespace), namespace: namespace.to_owned() }
    }

    pub fn is(&self, service: &Object) -> bool {
        service.name() == NAME && service.namespace() == self.namespace
    }

    /// Through `status`, which no webhook on Services is asked about.
    pub async fn write(&self, annotations: &journal::Patch) -> Result<Object, Error> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        Ok(self.api.patch_status(NAME, &PatchParams::default().validation_ignore(), &patch).await?)
    }

    async fn change(&self, key: &str) -> Result<Object, Error> {
        in_time(self.write(&[(key.to_owned(), Some(format!("{:x}", fastrand::u64(..))))].into())).await
    }

    pub async fn mark(&self) -> Result<Mark, Error> {
        let journal = self.change(MARK).await?;
        let created = journal.read::<Service>()?.metadata.creation_timestamp;
        let era = created.map_or(0, |created| Time::of(created.0.into()).since(Time::EPOCH).as_secs());
        Ok(Mark { position: Position { era, version: journal.version()? }, journal })
    }

    /// Makes every replica read the records before it answers another review.
    pub async fn tell_of_edits(&self) -> Result<(), Error> {
        self.change(EDITED).await.map(drop)
    }

    pub async fn create_and_mark(&self) -> Result<Mark, Error> {
        let mark = match self.mark().await {
            Err(error) if error.status() == Some(404) => in_time(self.create()).await.and(self.mark().await),
            mark => mark,
        };
        mark.map_err(|error| Error::Other(format!("can't write the Service {}/{NAME}: {error}", self.namespace)))
    }

    async fn create(&self) -> Result<(), Error> {
        let labels = json!({MANAGED_BY: MANAGER, "service.kubernetes.io/service-proxy-name": MANAGER});
        let manifest =
            SERVICES.manifest(json!({"metadata": {"name": NAME, "labels": labels}, "spec": {"clusterIP": "None"}}));
        match self.api.create(&PostParams::default(), &Object::new(&manifest)?).await.map_err(Error::from) {
            Err(error) if error.status() == Some(409) => return Ok(()),
            created => created?,
        };
        // The API server then stops tracking who owns each annotation, which is a sixth of a write's cost.
        let untracked = Patch::Merge(json!({"metadata": {"managedFields": [{}]}}));
        Ok(self.api.patch(NAME, &PatchParams::default(), &untracked).await.map(drop)?)
    }
}
