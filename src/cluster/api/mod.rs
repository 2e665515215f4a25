//! Reads, lists and watches any resource as undecoded JSON.

mod list;
mod watch;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;

use kube::api::{ApiResource, ObjectMeta, Patch, PatchParams, PostParams};
use kube::core::NamespaceResourceScope;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub use list::{Listed, list, listing};
pub use watch::{WATCH_SECONDS, until_broken, watch};

use crate::ports::timing::CALL_TIMEOUT;
use crate::service::ServiceName;

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "portkeeper";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't find the cluster: {0}")]
    Config(String),
    #[error("{}", describe(.0))]
    Api(Box<kube::Error>),
    #[error("no answer in time")]
    Timeout,
    #[error("{0}")]
    Other(String),
}

/// kube retries a call that is told to for as long as it takes.
pub async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(CALL_TIMEOUT, call).await.unwrap_or(Err(Error::Timeout))
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Api(Box::new(error))
    }
}

impl Error {
    /// For what a user can do without.
    pub fn unless_forbidden<T: Default>(self) -> Result<T, Self> {
        if self.status() == Some(403) { Ok(T::default()) } else { Err(self) }
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Api(error) => {
                if let kube::Error::Api(status) = &**error {
                    Some(status.code)
                } else {
                    None
                }
            }
            _ => None,
        }
    }
}

fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map_or_default(ToString::to_string)
}

#[derive(Clone, Copy)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

pub const SERVICES: Kind = Kind { api_version: "v1", kind: "Service", plural: "services" };
pub const CONFIG_MAPS: Kind = Kind { api_version: "v1", kind: "ConfigMap", plural: "configmaps" };
pub const NAMESPACES: Kind = Kind { api_version: "v1", kind: "Namespace", plural: "namespaces" };

impl Kind {
    fn resource(self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: self.api_version.into(),
            kind: self.kind.into(),
            plural: self.plural.into(),
        }
    }

    pub fn all(self, client: &Client) -> Api<Object> {
        Api::all_with(client.clone(), &self.resource())
    }

    pub fn within(self, client: &Client, namespace: &str) -> Api<Object> {
        Api::namespaced_with(client.clone(), namespace, &self.resource())
    }

    /// `fields` with this kind's `apiVersion` and `kind`.
    pub fn manifest(self, mut fields: serde_json::Value) -> serde_json::Value {
        fields["apiVersion"] = self.api_version.into();
        fields["kind"] = self.kind.into();
        fields
    }
}

/// Any object. One that we can't make sense of must not fail the list that it comes in.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Object {
    #[serde(skip)]
    identity: Box<ObjectMeta>,
    json: Box<RawValue>,
}

impl Object {
    pub fn new(manifest: &serde_json::Value) -> Result<Self, Error> {
        Ok(serde_json::from_str(&manifest.to_string()).map_err(kube::Error::SerdeError)?)
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }

    pub fn name(&self) -> &str {
        self.identity.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.identity.namespace.as_deref().unwrap_or_default()
    }

    pub fn service_name(&self) -> ServiceName {
        ServiceName { namespace: self.namespace().into(), name: self.name().into() }
    }

    pub fn resource_version(&self) -> &str {
        self.identity.resource_version.as_deref().unwrap_or_default()
    }

    /// Those of one resource can be compared (KEP-5504).
    pub fn version(&self) -> Result<u64, Error> {
        let version = self.resource_version();
        version.parse().map_err(|_| Error::Other(format!("the resourceVersion {version:?} is not a number")))
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        Ok(serde_json::from_str(self.json()).map_err(kube::Error::SerdeError)?)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Outline {
            #[serde(default)]
            metadata: Identity,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Identity { name, namespace, resource_version } =
            serde_json::from_str::<Outline>(json.get()).map_err(serde::de::Error::custom)?.metadata;
        Ok(Self { identity: Box::new(ObjectMeta { name, namespace, resource_version, ..Default::default() }), json })
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.identity
    }
}

/// The labels of every object that a replica creates for itself.
pub fn own_labels() -> BTreeMap<String, String> {
    [(MANAGED_BY.into(), MANAGER.into())].into()
}

pub async fn get<K>(client: &Client, namespace: &str, name: &str) -> Result<Option<K>, Error>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    in_time(async { Ok(Api::namespaced(client.clone(), namespace).get_opt(name).await?) }).await
}

/// Creates the object, or replaces the version of it that its metadata names.
pub async fn put<K>(api: &Api<K>, object: &K) -> Result<K, Error>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let (ObjectMeta { name, resource_version, .. }, params) = (object.meta(), PostParams::default());
    Ok(match name.as_ref().filter(|_| resource_version.is_some()) {
        Some(name) => api.replace(name, &params, object).await?,
        None => api.create(&params, object).await?,
    })
}

/// Server-side apply, taking over the given fields.
pub async fn apply(api: &Api<Object>, name: &str, manifest: &serde_json::Value) -> Result<Object, Error> {
    Ok(api.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(manifest)).await?)
}
