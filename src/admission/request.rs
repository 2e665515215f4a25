//! Reads a review in one pass, borrowing from its bytes.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::ConfigMapWrite;
use crate::engine::{CustomInput, Stage, Write, Writer};
use crate::service::{ReadError, Service, Text};
use crate::text::quoted;

/// Bounds the memory of the tree that custom rules read.
const MAX_CUSTOM_CONTAINERS: usize = 100_000;
const MAX_CUSTOM_VALUES: usize = 500_000;

#[derive(Debug, thiserror::Error)]
#[error("not an AdmissionReview: {0}")]
pub struct NotAReview(String);

pub struct Review<'a> {
    pub api_version: Text<'a>,
    pub uid: Text<'a>,
    pub subject: Subject<'a>,
}

pub enum Subject<'a> {
    Service(Box<ServiceRequest<'a>>),
    ConfigMap(Box<ConfigMapWrite>),
    /// A replica's test of whether the API server can call the webhook.
    Probe,
    /// Another kind, operation or subresource.
    Other,
    Unreadable(ReadError),
}

/// A create or update of a Service, with the defaults applied.
pub struct ServiceRequest<'a> {
    pub service: Service<'a>,
    pub old: Option<Service<'a>>,
    pub dry_run: bool,
    pub username: Text<'a>,
    options: Option<Options<'a>>,
    body: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, T> {
    #[serde(borrow, default)]
    api_version: Text<'a>,
    #[serde(borrow, default)]
    kind: Text<'a>,
    #[serde(borrow)]
    request: Request<'a, T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a, T> {
    #[serde(borrow)]
    uid: Text<'a>,
    #[serde(borrow)]
    kind: Kind<'a>,
    #[serde(borrow)]
    operation: Text<'a>,
    #[serde(borrow, default)]
    sub_resource: Text<'a>,
    #[serde(borrow, default)]
    namespace: Text<'a>,
    #[serde(borrow)]
    user_info: Option<User<'a>>,
    #[serde(borrow)]
    options: Option<Options<'a>>,
    dry_run: Option<bool>,
    object: Option<T>,
    old_object: Option<T>,
}

#[derive(Deserialize)]
struct Kind<'a> {
    #[serde(borrow, default)]
    group: Text<'a>,
    #[serde(borrow)]
    kind: Text<'a>,
}

#[derive(Deserialize)]
struct User<'a> {
    #[serde(borrow, default)]
    username: Text<'a>,
}

#[derive(Deserialize)]
struct Options<'a> {
    #[serde(borrow, default, rename = "fieldManager")]
    field_manager: Text<'a>,
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, NotAReview> {
        let body = std::str::from_utf8(body).map_err(|error| NotAReview(error.to_string()))?;
        match serde_json::from_str::<Envelope<Service>>(body) {
            Ok(envelope) => envelope.into_review(body, |mut service| {
                service.source = body;
                Ok(service)
            }),
            // Either the envelope or an object is at fault, and an object may be of another kind.
            Err(_) => serde_json::from_str::<Envelope<&RawValue>>(body)
                .map_err(|error| NotAReview(error.to_string().chars().take(300).collect()))?
                .into_review(body, |raw| Service::from_json(raw.get())),
        }
    }
}

impl<'a, T> Envelope<'a, T> {
    fn into_review(
        self,
        body: &'a str,
        read: impl Fn(T) -> Result<Service<'a>, ReadError>,
    ) -> Result<Review<'a>, NotAReview> {
        let Self { api_version, kind, mut request } = self;
        if !matches!(&*kind, "AdmissionReview" | "") {
            return Err(NotAReview(format!("its kind is {}", quoted(&kind))));
        }
        let uid = std::mem::take(&mut request.uid);
        if uid.is_empty() {
            return Err(NotAReview("request.uid is empty".into()));
        }
        let is_write = request.sub_resource.is_empty() && matches!(&*request.operation, "CREATE" | "UPDATE");
        let subject = match (&*request.kind.group, &*request.kind.kind) {
            _ if !is_write => Subject::Other,
            ("", "Service") => match request.into_service_request(body, read) {
                Ok(request) => Subject::Service(Box::new(request)),
                Err(error) => Subject::Unreadable(error),
            },
            ("", "ConfigMap") => ConfigMapWrite::parse(body).map(Box::new).map_or(Subject::Other, Subject::ConfigMap),
            ("portkeeper.io", "NodePortRecord") => Subject::Probe,
            _ => Subject::Other,
        };
        Ok(Review { api_version, uid, subject })
    }
}

impl<'a, T> Request<'a, T> {
    fn into_service_request(
        self,
        body: &'a str,
        read: impl Fn(T) -> Result<Service<'a>, ReadError>,
    ) -> Result<ServiceRequest<'a>, ReadError> {
        let read = |field: &str, object: Option<T>, old: Option<&Service<'a>>| {
            let missing = || ReadError { path: field.to_owned(), problem: "missing".into() };
            let mut service = read(object.ok_or_else(missing)?).map_err(|error| ReadError {
                path: format!("{field}.{}", error.path).trim_end_matches('.').to_owned(),
                ..error
            })?;
            service.spec.apply_defaults(old.map(|old| &old.spec));
            if service.metadata.namespace.is_empty() {
                service.metadata.namespace = self.namespace.clone();
            }
            Ok(service)
        };
        let is_update = &*self.operation == "UPDATE";
        let old = self.old_object.filter(|_| is_update).map(|old| read("oldObject", Some(old), None)).transpose()?;
        Ok(ServiceRequest {
            service: read("object", self.object, old.as_ref())?,
            old,
            dry_run: self.dry_run == Some(true),
            username: self.user_info.map_or_default(|user| user.username),
            options: self.options,
            body,
        })
    }
}

impl ServiceRequest<'_> {
    pub fn write(&self, stage: Stage) -> Write<'_> {
        let writer = match self.options.as_ref().map(|options| &*options.field_manager) {
            None => Writer::Unknown,
            Some("") => Writer::Unnamed,
            Some(name) => Writer::Manager(name),
        };
        Write { service: &self.service, old: self.old.as_ref(), writer, stage }
    }

    /// The whole request as a tree. For one that is too large, every rule fails to evaluate.
    pub fn custom_input(&self) -> CustomInput {
        let count = |bytes: &[u8]| self.body.bytes().filter(|byte| bytes.contains(byte)).count();
        if self.body.len() > MAX_CUSTOM_CONTAINERS
            && (count(b"{[") > MAX_CUSTOM_CONTAINERS || count(b",") > MAX_CUSTOM_VALUES)
        {
            return CustomInput::default();
        }
        let mut review: Value = serde_json::from_str(self.body).unwrap_or_default();
        let mut request = review.get_mut("request").map_or_default(Value::take);
        let mut take = |key| request.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default();
        CustomInput { object: take("object"), old_object: take("oldObject"), request, namespace: Value::Null }
    }
}
