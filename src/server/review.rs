//! Takes one Service through the engine, asking the cluster for what the engine can't know.

use std::fmt::Write as _;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Server;
use crate::admission::{Refusal, Response, ServiceRequest};
use crate::cluster::{Allocation, Cluster, Error};
use crate::engine::{Draft, Edit, Facts, Finding, Stage, is_denied, judge_full_pool};
use crate::policy::{Level, Mode, Policy, Settings};

const MAX_LOGGED: usize = 8;
/// The trace of an allocation is only a head start on the watch, so a write hardly waits for it.
const NOTE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Hook {
    Mutate,
    Validate,
}

impl Hook {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

struct Call<'c> {
    server: &'c Server,
    cluster: Option<&'c Cluster>,
    hook: Hook,
    uid: &'c str,
    request: &'c ServiceRequest<'c>,
    deadline: Instant,
}

pub async fn answer(
    server: &Server,
    hook: Hook,
    uid: &str,
    request: &ServiceRequest<'_>,
    deadline: Instant,
) -> Response {
    let call = Call { server, cluster: server.cluster.as_deref(), hook, uid, request, deadline };
    call.decide(&server.policy.load_full()).await.unwrap_or_else(|refusal| {
        call.log("refused", &refusal.message);
        refusal.into()
    })
}

impl Call<'_> {
    async fn decide(&self, policy: &Policy) -> Result<Response, Refusal> {
        let write = self.request.write(if self.hook == Hook::Mutate { Stage::Mutating } else { Stage::Validating });
        if write.is_exempt() {
            return Ok(Response::default());
        }
        let settings = self.settings(policy).await?;
        let mut draft = Draft::new(write, policy, settings);
        let facts = match self.cluster {
            Some(cluster) if Cluster::has_facts_for(&draft) => Box::pin(cluster.facts(&draft, self.deadline)).await,
            _ => Facts::default(),
        };
        let mut findings = draft.judge(&facts);
        if !is_denied(&findings) && self.hook == Hook::Mutate && settings.mode != Mode::Observe {
            findings.extend(self.allocate(&mut draft).await?);
        }
        // Custom rules are for the validator, which sees the final Service. But after a denial
        // here it is never called, and one 403 should carry every denial.
        if !policy.custom_rules.is_empty() && (self.hook == Hook::Validate || is_denied(&findings)) {
            findings.extend(draft.judge_custom(self.request.custom_input()));
        }
        let response = match self.hook {
            _ if is_denied(&findings) => self.deny(&findings),
            Hook::Mutate => self.mutate(&mut draft, &findings)?,
            Hook::Validate => {
                self.note_allocated(&draft).await;
                Response::judged(&findings, &[])
            }
        };
        self.server.metrics.count_findings(self.hook, &findings);
        if let Some(excused) = list(findings.iter().filter(|finding| finding.excused.is_some()).map(place_of))
            .filter(|_| settings.mode != Mode::Enforce)
        {
            self.log("would deny", &excused);
        }
        Ok(response)
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Refusal> {
        let result = timeout_at(self.deadline, call).await.unwrap_or(Err(Error::Timeout));
        result.map_err(|error| Refusal::unavailable(&error.to_string()))
    }

    async fn settings<'p>(&self, policy: &'p Policy) -> Result<&'p Settings, Refusal> {
        let metadata = &self.request.service.metadata;
        let selection = policy.select(metadata, None);
        let Some(cluster) = self.cluster.filter(|_| selection.undecided.is_some()) else {
            return Ok(selection.settings);
        };
        let labels =
            self.in_time(Box::pin(cluster.namespace_labels(&metadata.namespace, self.request.old.is_none()))).await?;
        Ok(policy.select(metadata, Some(&labels)).settings)
    }

    async fn allocate(&self, draft: &mut Draft<'_>) -> Result<Vec<Finding>, Refusal> {
        let Some(cluster) = self.cluster.filter(|_| draft.lacks_node_ports()) else { return Ok(Vec::new()) };
        match self.in_time(Box::pin(cluster.allocate(draft, self.request.dry_run))).await? {
            Allocation::Done => Ok(Vec::new()),
            Allocation::Full(slot) => Ok(judge_full_pool(draft.policy, draft.settings, slot)),
            Allocation::AlreadyExists => Err(Refusal::already_exists(&draft.service().metadata.name)),
        }
    }

    async fn note_allocated(&self, draft: &Draft<'_>) {
        let Some(cluster) = self.cluster.filter(|_| !self.request.dry_run) else { return };
        let ports = draft.new_node_ports();
        if ports.is_empty() {
            return;
        }
        let deadline = self.deadline.min(Instant::now() + NOTE_PATIENCE);
        let noted = timeout_at(deadline, Box::pin(cluster.note_allocated(draft.write.service, ports))).await;
        if let Err(error) = noted.unwrap_or(Err(Error::Timeout)) {
            tracing::warn!(%error, "can't note new node ports; the watch will record them");
        }
    }

    fn deny(&self, findings: &[Finding]) -> Response {
        let denials = findings.iter().filter(|finding| finding.level == Level::Deny);
        self.log("denied", &list(denials.map(place_of)).unwrap_or_default());
        Response::judged(findings, &[])
    }

    fn mutate(&self, draft: &mut Draft, findings: &[Finding]) -> Result<Response, Refusal> {
        draft.finish();
        let edits = draft.edits();
        let changes = list(edits.iter().filter(|edit| Edit::is_substantial(edit)));
        if draft.settings.mode == Mode::Observe {
            changes.iter().for_each(|changes| self.log("would change", changes));
            let note = changes.map(|changes| format!("outside observe mode, portkeeper would {changes}"));
            return Ok(Response::judged(findings, note.as_slice()));
        }
        let mut response = Response::judged(findings, &draft.notes);
        response.set_patch(&edits).map_err(|_| Refusal::internal())?;
        if let Some(changes) = changes {
            self.log("changed", &changes);
            response.audit_annotations.changed = changes;
        }
        Ok(response)
    }

    fn log(&self, message: &str, detail: &str) {
        let ServiceRequest { service, old, dry_run, username, .. } = self.request;
        tracing::info!(
            message,
            hook = self.hook.name(),
            operation = if old.is_some() { "UPDATE" } else { "CREATE" },
            namespace = &*service.metadata.namespace,
            name = &*service.metadata.name,
            user = &**username,
            uid = self.uid,
            dry_run,
            detail,
        );
    }
}

/// A finding without its message, which may quote an annotation's value.
fn place_of(finding: &Finding) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| write!(f, "{} at {}", finding.rule, finding.path))
}

/// The first few items, and the number of the rest.
fn list(mut items: impl Iterator<Item = impl std::fmt::Display>) -> Option<String> {
    let first = items.next()?;
    let mut text = String::with_capacity(400);
    let _ = write!(text, "{first}");
    for item in items.by_ref().take(MAX_LOGGED - 1) {
        let _ = write!(text, ", {item}");
    }
    if let rest @ 1.. = items.count() {
        let _ = write!(text, ", and {rest} more");
    }
    Some(text)
}
