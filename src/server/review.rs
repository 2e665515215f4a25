//! Takes one Service through the engine, asking the cluster for what the engine can't know.

use std::sync::Arc;

use tokio::time::{Instant, timeout_at};

use super::facts::{Gathered, Wants, is_about_ports};
use super::{Server, overtaken};
use crate::admission::{Refusal, Response, ServiceRequest};
use crate::cluster::{Cluster, Error, view};
use crate::engine::{Draft, Finding, Stage, is_denied};
use crate::policy::{Level, Mode, Policy};
use crate::ports::timing::SHORT_PATIENCE;
use crate::service::Namespace;
use crate::text::first_of;

const MAX_LOGGED: usize = 8;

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
        if let Some(cluster) = self.cluster.filter(|_| view::is_question(&write.service.metadata)) {
            let answer =
                timeout_at(self.deadline, Box::pin(view::answer(cluster, policy, &write.service.metadata))).await;
            return Ok(Response::answer(
                answer.unwrap_or(Err(Error::Timeout.to_string())).map_err(|why| Refusal::try_again(&why))?,
            ));
        }
        let draft_in = |namespace: Option<&Namespace>| {
            Draft::new(write, policy, policy.select(&write.service.metadata, namespace).settings)
        };
        let mut namespace =
            self.cluster.and_then(|cluster| cluster.namespaces.cached(&write.service.metadata.namespace));
        let mut draft = draft_in(namespace.as_deref());
        if let Some(cluster) = self.cluster.filter(|_| self.needs_fresh_namespace(&draft, namespace.is_some())) {
            namespace = Box::pin(self.read_namespace(cluster, &draft, namespace)).await?;
            draft = draft_in(namespace.as_deref());
        }
        let Gathered { mut facts, claim } = match self.cluster.and_then(|cluster| Some((cluster, Wants::of(&draft)?))) {
            Some((cluster, wants)) => {
                Box::pin(wants.gather(cluster, &draft, self.request.dry_run, self.deadline)).await?
            }
            None => Gathered::default(),
        };
        if let Some((cluster, old)) = self.cluster.zip(write.old) {
            facts.wiring = cluster.referrers.references().broken_by(old, draft.service());
        }
        let findings = draft.decide(facts, |_| self.request.custom_input().in_namespace(namespace.as_deref()));
        let withdraw_claim = || {
            if let Some((cluster, claim)) = self.cluster.zip(claim) {
                cluster.allocator.withdraw(claim);
            }
        };
        let response = match self.hook {
            _ if is_denied(&findings) => {
                withdraw_claim();
                self.deny(&findings)
            }
            _ if self.would_strand_a_port(&draft) => {
                withdraw_claim();
                return Err(Refusal::overtaken());
            }
            Hook::Mutate => self.mutate(&draft, &findings)?,
            Hook::Validate => Response::judged(&findings, &[]),
        };
        self.server.metrics.count_findings(self.hook, &findings);
        let excused = findings.iter().filter(|finding| finding.excused.is_some());
        if draft.settings.mode != Mode::Enforce
            && let Some(excused) = first_of(excused.map(place_of), MAX_LOGGED)
        {
            self.log("would deny", &excused);
        }
        Ok(response)
    }

    fn would_strand_a_port(&self, draft: &Draft) -> bool {
        let may_refuse = !self.request.dry_run && draft.settings.mode != Mode::Observe;
        may_refuse && self.cluster.is_some_and(|cluster| overtaken::would_strand(cluster, draft))
    }

    /// A create often follows its namespace's own by a moment.
    fn needs_fresh_namespace(&self, draft: &Draft, is_cached: bool) -> bool {
        let (policy, metadata) = (draft.policy, &self.request.service.metadata);
        let is_read = || {
            policy.has_namespace_rules()
                || (policy.reads_namespaces() && policy.select(metadata, None).undecided.is_some())
        };
        (policy.namespace_pools.is_some() && is_about_ports(draft))
            || ((self.request.old.is_none() || !is_cached) && is_read())
    }

    async fn read_namespace(
        &self,
        cluster: &Cluster,
        draft: &Draft<'_>,
        cached: Option<Arc<Namespace>>,
    ) -> Result<Option<Arc<Namespace>>, Refusal> {
        let metadata = &self.request.service.metadata;
        let is_observed = match cached {
            Some(_) => draft.settings.mode == Mode::Observe,
            None => draft.policy.only_observes(Some(metadata)),
        };
        let deadline = if is_observed { self.deadline.min(Instant::now() + SHORT_PATIENCE) } else { self.deadline };
        let read = async {
            match is_about_ports(draft) {
                true => cluster.pools.settled(&metadata.namespace).await,
                false => cluster.namespaces.read(&metadata.namespace).await,
            }
        };
        match timeout_at(deadline, read).await.unwrap_or(Err(Error::Timeout)) {
            Ok(namespace) => Ok(Some(namespace)),
            // Observing never fails a write.
            Err(_) if is_observed => Ok(cached),
            Err(error) => {
                Err(Refusal::try_again(&format!("it can't read the Namespace, or settle its pool ({error})")))
            }
        }
    }

    fn deny(&self, findings: &[Finding]) -> Response {
        let denials = findings.iter().filter(|finding| finding.level == Level::Deny);
        self.log("denied", &first_of(denials.map(place_of), MAX_LOGGED).unwrap_or_default());
        Response::judged(findings, &[])
    }

    fn mutate(&self, draft: &Draft, findings: &[Finding]) -> Result<Response, Refusal> {
        let edits = draft.edits();
        let changes = first_of(edits.iter().filter(|edit| edit.is_substantial()), MAX_LOGGED);
        if draft.settings.mode == Mode::Observe {
            if let Some(changes) = &changes {
                self.log("would change", changes);
            }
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
