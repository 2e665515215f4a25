//! Takes manifests through the engine as the webhook would.

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::manifests::{Manifest, Manifests};
use crate::document::FileError;
use crate::engine::{CustomInput, Draft, Facts, Finding, Move, Stage, Write, Writer, hash, is_denied};
use crate::policy::{Mode, Policy, Selection};
use crate::service::{Namespace, Service, ServiceName, Unknown};
use crate::text::quoted;

#[derive(Serialize)]
pub struct Outcome<'m> {
    pub services: Vec<Checked<'m>>,
    /// Services with node ports that only the old state has.
    pub removed: Vec<Removed<'m>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Checked<'m> {
    pub file: &'m str,
    pub line: u64,
    #[serde(flatten)]
    pub name: ServiceName,
    pub scope: Option<String>,
    /// A scope that was skipped because the input lacks the Namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undecided_scope: Option<&'m str>,
    pub allowed: bool,
    pub hash: Option<String>,
    pub findings: Vec<Located<Finding>>,
    pub changes: Vec<String>,
    pub node_ports: Vec<Move>,
    pub notes: Vec<Located<Note>>,
    pub patch: Box<RawValue>,
    #[serde(skip)]
    json: &'m str,
}

#[derive(Serialize)]
pub struct Located<T> {
    pub line: u64,
    #[serde(flatten)]
    pub item: T,
}

#[derive(Serialize)]
pub struct Note {
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removed<'m> {
    pub file: &'m str,
    pub line: u64,
    #[serde(flatten)]
    pub name: ServiceName,
    pub node_ports: Vec<Move>,
}

impl Checked<'_> {
    /// The manifest with the patch applied.
    pub fn mutated(&self) -> anyhow::Result<Value> {
        let mut object = serde_json::from_str(self.json)?;
        json_patch::patch(&mut object, &serde_json::from_str::<json_patch::Patch>(self.patch.get())?)?;
        Ok(object)
    }
}

struct Context<'c> {
    policy: &'c Policy,
    namespace: &'c str,
    new: &'c Manifests,
    old: &'c Manifests,
}

/// `namespace` is that of Services that name none.
pub fn check<'m>(
    new: &'m Manifests,
    old: &'m Manifests,
    policy: &'m Policy,
    namespace: &'m str,
) -> Result<Outcome<'m>, FileError> {
    let context = Context { policy, namespace, new, old };
    // Overlays repeat a name, so a file at the same place is preferred.
    let (mut by_place, mut by_name) = (HashMap::default(), HashMap::default());
    for manifest in &old.services {
        let name = context.read(manifest)?.0.name();
        if !name.name.is_empty() {
            by_place.insert((name.clone(), &manifest.relative), manifest);
            by_name.insert(name, manifest);
        }
    }
    let mut services = Vec::with_capacity(new.services.len());
    for manifest in &new.services {
        let (service, notes) = context.read(manifest)?;
        let name = service.name();
        let previous = by_place.get(&(name.clone(), &manifest.relative)).or(by_name.get(&name)).copied();
        services.push(context.check(manifest, service, notes, previous)?);
    }
    let kept: HashSet<&ServiceName> = services.iter().map(|checked| &checked.name).collect();
    let mut removed = Vec::new();
    for (name, manifest) in by_name.into_iter().filter(|(name, _)| !kept.contains(name)) {
        let node_ports = Move::on_deletion(&context.read(manifest)?.0.spec);
        removed.push(Removed { file: &manifest.file, line: manifest.node.line, name, node_ports });
    }
    removed.retain(|removed| !removed.node_ports.is_empty());
    removed.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(Outcome { services, removed })
}

fn note(line: u64, message: String) -> Located<Note> {
    Located { line, item: Note { message } }
}

impl<'c> Context<'c> {
    /// Reads a manifest as the API server would, which drops the fields that it doesn't know.
    fn read(&self, manifest: &'c Manifest) -> Result<(Service<'c>, Vec<Located<Note>>), FileError> {
        let mut service = manifest.service()?;
        if service.metadata.namespace.is_empty() {
            service.metadata.namespace = self.namespace.into();
        }
        let mut notes = Vec::new();
        let mut drop_unknown = |parent: &dyn Fn() -> String, unknown: &mut Unknown| {
            for (key, _) in std::mem::take(unknown).0 {
                let line = manifest.node.line_of(&format!("{}.{}", parent(), &*key));
                notes.push(note(line, format!("{} has no field {} in Kubernetes 1.34", parent(), quoted(&key))));
            }
        };
        drop_unknown(&|| "spec".to_owned(), &mut service.spec.unknown);
        for (index, port) in service.spec.ports.iter_mut().enumerate() {
            drop_unknown(&|| format!("spec.ports[{index}]"), &mut port.unknown);
        }
        Ok((service, notes))
    }

    fn select(&self, service: &Service) -> Selection<'c> {
        self.policy.select(&service.metadata, self.namespace_of(service))
    }

    fn namespace_of(&self, service: &Service) -> Option<&'c Namespace> {
        let name = &*service.metadata.namespace;
        self.new.namespaces.get(name).or(self.old.namespaces.get(name))
    }

    fn draft<'d>(&'d self, service: &'d Service<'d>, old: Option<&'d Service<'d>>) -> Draft<'d> {
        Draft::new(
            Write { service, old, writer: Writer::Unknown, stage: Stage::Manifest },
            self.policy,
            self.select(service).settings,
        )
    }

    fn check(
        &self,
        manifest: &'c Manifest,
        service: Service<'c>,
        mut notes: Vec<Located<Note>>,
        previous: Option<&'c Manifest>,
    ) -> Result<Checked<'c>, FileError> {
        // The old manifest went through the webhook too.
        let mut old_manifest = previous.map(|previous| self.read(previous)).transpose()?.map(|(old, _)| old);
        old_manifest.iter_mut().for_each(|old| old.spec.apply_defaults(None));
        let old_draft = old_manifest.as_ref().map(|old| self.draft(old, None));
        let old = old_draft.as_ref().map(Draft::service);
        let mut service: Service = service;
        service.spec.apply_defaults(old.map(|old| &old.spec));

        let line = manifest.node.line;
        let mut draft = self.draft(&service, old);
        let tree = |manifest: &Manifest| serde_json::from_str(&manifest.json).unwrap_or_default();
        let findings = draft.decide(Facts::default(), |draft| {
            CustomInput::offline(
                draft,
                tree(manifest),
                previous.map(tree).unwrap_or_default(),
                self.namespace_of(&service),
            )
        });
        let undecided_scope = self.select(&service).undecided;
        if let Some(scope) = undecided_scope {
            let namespace = quoted(&service.metadata.namespace);
            let message = format!(
                "scope {} can't be decided offline and was skipped; add Namespace {namespace} to the input",
                quoted(scope)
            );
            notes.push(note(line, message));
        }
        if self.policy.has_namespace_rules() && self.namespace_of(&service).is_none() {
            let namespace = quoted(&service.metadata.namespace);
            notes
                .push(note(line, format!("namespaceObject has only its name; add Namespace {namespace} to the input")));
        }
        notes.extend(draft.notes.iter().map(|message| note(line, message.clone())));
        let edits = draft.edits();
        let is_applied = !draft.write.is_exempt() && draft.settings.mode != Mode::Observe;
        let patch = serde_json::value::to_raw_value(if is_applied { &edits[..] } else { &[] });
        let prefix = if is_applied { "" } else { "outside observe mode, would " };
        Ok(Checked {
            file: &manifest.file,
            line,
            name: service.name(),
            scope: draft.settings.scope.clone(),
            undecided_scope,
            allowed: !is_denied(&findings),
            hash: if is_applied { draft.service() } else { &service }
                .metadata
                .annotations
                .get(hash::ANNOTATION)
                .map(str::to_owned),
            findings: findings
                .into_iter()
                .map(|item| Located { line: manifest.node.line_of(&item.path), item })
                .collect(),
            changes: edits.iter().filter(|edit| edit.is_substantial()).map(|edit| format!("{prefix}{edit}")).collect(),
            node_ports: draft.moves(),
            notes,
            patch: patch.map_err(|error| FileError::new(&manifest.file, Some(line), error))?,
            json: &manifest.json,
        })
    }
}
