//! Writes the answer to a review.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use super::Review;
use crate::engine::{Edit, Finding};
use crate::policy::Level;
use crate::service::Span;
use crate::text::{counted, printable};

/// The API server cuts every warning short once they pass 4,096 characters in all.
const MAX_WARNING_BYTES: usize = 3600;
const MAX_LISTED_DENIALS: usize = 100;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Refusal>,
    /// The JSON Patch, if there is anything to change.
    #[serde(skip)]
    pub patch: Option<Vec<u8>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "AuditAnnotations::is_empty")]
    pub audit_annotations: AuditAnnotations,
    #[serde(skip)]
    pub is_answer: bool,
}

#[derive(Default, Serialize)]
pub struct AuditAnnotations {
    /// Rule ids.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub denied: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub warned: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub changed: String,
}

impl AuditAnnotations {
    fn is_empty(&self) -> bool {
        self.denied.is_empty() && self.warned.is_empty() && self.changed.is_empty()
    }
}

#[derive(Debug, Serialize)]
pub struct Refusal {
    pub code: u16,
    pub reason: &'static str,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
    #[serde(skip)]
    pub is_overtaken: bool,
}

/// The API server passes this on as `Retry-After`, which client-go obeys by itself.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    retry_after_seconds: u32,
}

impl Refusal {
    fn new(code: u16, reason: &'static str, message: String) -> Self {
        Self { code, reason, message, details: None, is_overtaken: false }
    }

    /// Never 422: some operators answer that by deleting the Service.
    pub fn forbidden(message: String) -> Self {
        Self::new(403, "Forbidden", message)
    }

    pub fn already_exists(name: &str) -> Self {
        Self::new(409, "AlreadyExists", format!("services {name:?} already exists"))
    }

    /// As the API server answers it.
    pub fn range_full(range: Span) -> Self {
        Self::new(500, "InternalError", format!("failed to allocate a nodePort: range is full ({range})"))
    }

    pub fn try_again(obstacle: &str) -> Self {
        let message =
            format!("portkeeper can't answer yet, because {}; nothing was changed, try again", printable(obstacle));
        Self { details: Some(Details { retry_after_seconds: 1 }), ..Self::new(503, "ServiceUnavailable", message) }
    }

    /// Mostly the API server tries again by itself, and no client hears of it.
    pub fn overtaken() -> Self {
        Self { is_overtaken: true, ..Self::try_again("another write has just changed this Service") }
    }

    pub fn internal() -> Self {
        Self::new(500, "InternalError", "portkeeper failed on this review; see its log".into())
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        Self { status: Some(refusal), ..Self::default() }
    }
}

fn rule_ids(findings: &[&Finding]) -> String {
    let mut ids: Vec<&str> = findings.iter().map(|finding| &*finding.rule).collect();
    ids.sort_unstable();
    ids.dedup();
    ids.join(",")
}

impl Response {
    /// To a question, which is no write. So it is denied in every mode, and not counted.
    pub fn answer(text: String) -> Self {
        Self { is_answer: true, ..Refusal::forbidden(text).into() }
    }

    /// Denies if a finding does, and passes on the warnings and notes.
    pub fn judged(findings: &[Finding], notes: &[String]) -> Self {
        let (denials, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.level == Level::Deny);
        let mut response = Self::default();
        let count = notes.len() + warnings.len();
        let mut bytes = 0;
        for text in
            notes.iter().map(|note| printable(note).into_owned()).chain(warnings.iter().map(ToString::to_string))
        {
            bytes += text.len();
            if bytes > MAX_WARNING_BYTES && !response.warnings.is_empty() {
                let rest = counted(count - response.warnings.len(), "more warning");
                response.warnings.push(format!("{rest}; portkeeper check lists them all"));
                break;
            }
            response.warnings.push(text);
        }
        if !denials.is_empty() {
            let mut lines: Vec<String> = denials.iter().take(MAX_LISTED_DENIALS).map(ToString::to_string).collect();
            if denials.len() > lines.len() {
                lines.push(format!(
                    "and {} more, under {}",
                    denials.len() - lines.len(),
                    rule_ids(&denials[lines.len()..])
                ));
            }
            if lines.len() > 1 {
                lines.insert(0, format!("{} faults:", denials.len()));
            }
            response.status = Some(Refusal::forbidden(lines.join("\n* ")));
        }
        response.audit_annotations.denied = rule_ids(&denials);
        response.audit_annotations.warned = rule_ids(&warnings);
        response
    }

    /// Applying even an empty patch costs the API server time, so none is sent.
    pub fn set_patch(&mut self, edits: &[Edit]) -> serde_json::Result<()> {
        if !edits.is_empty() {
            let mut json = Vec::with_capacity(256 + 80 * edits.len());
            serde_json::to_writer(&mut json, edits)?;
            self.patch = Some(json);
        }
        Ok(())
    }

    /// The AdmissionReview that answers `review`.
    pub fn encode(&self, review: &Review) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'r> {
            api_version: &'r str,
            kind: &'r str,
            response: Body<'r>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Body<'r> {
            uid: &'r str,
            allowed: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch_type: Option<&'r str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            patch: Option<String>,
            #[serde(flatten)]
            rest: &'r Response,
        }
        let patch = self.patch.as_ref().map(|json| BASE64_STANDARD.encode(json));
        let mut json = Vec::with_capacity(1024 + patch.as_ref().map_or(0, String::len));
        let envelope = Envelope {
            api_version: if review.api_version.is_empty() { "admission.k8s.io/v1" } else { &review.api_version },
            kind: "AdmissionReview",
            response: Body {
                uid: &review.uid,
                allowed: self.status.is_none(),
                patch_type: patch.as_ref().map(|_| "JSONPatch"),
                patch,
                rest: self,
            },
        };
        serde_json::to_writer(&mut json, &envelope).map(|()| json)
    }
}
