//! Takes manifests through the engine as the webhook would, with the rest of their unit in the place of a cluster.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::clashes::{self, Contender};
use super::manifests::{Manifest, Manifests};
use super::outcome::{Checked, Located, Note, Outcome, Removed, note};
use super::pairing::{Entry, pair};
use super::unknown_fields::{self, Dropped};
use super::{in_parallel, pools};
use crate::document::FileError;
use crate::engine::{CustomInput, Draft, Facts, Move, Stage, Write, Writer, hash, is_denied};
use crate::policy::{Mode, Policy, Selection};
use crate::service::{Namespace, Service};
use crate::text::quoted;
use crate::wiring::{Fault, Problem};

struct Context<'m> {
    policy: &'m Policy,
    namespaces: HashMap<&'m str, Namespace>,
}

pub fn check<'m>(new: &'m Manifests, old: &'m Manifests, policy: &'m Policy) -> Result<Outcome<'m>, FileError> {
    let (namespaces, refused_pools) = pools::settle(new, old, policy);
    let context = Context { policy, namespaces };
    let ((mut services, dropped), (mut old_services, _)) = (read(new)?, read(old)?);
    let pairing = pair(&entries(new, &services), &entries(old, &old_services));

    // The old manifests went through the webhook too.
    old_services.iter_mut().for_each(|service| service.spec.apply_defaults(None));
    let old_drafts: Vec<Draft> = old_services.iter().map(|service| context.draft(service, None)).collect();
    let before = |index: usize| pairing.previous[index].map(|previous| old_drafts[previous].service());
    for (index, service) in services.iter_mut().enumerate() {
        service.spec.apply_defaults(before(index).map(|old| &old.spec));
    }
    let drafts: Vec<Draft> =
        in_parallel(&services).enumerate().map(|(at, service)| context.draft(service, before(at))).collect();

    let old_faults = wiring(old, &old_drafts);
    let facts_of = |(index, mut wiring): (usize, Vec<Fault>)| {
        let had = pairing.previous[index].iter().flat_map(|previous| &old_faults[*previous]);
        let had: HashSet<String> = had.map(Fault::identity).collect();
        wiring.retain(|fault| had.is_empty() || !had.contains(&fault.identity()));
        let mut facts = Facts { wiring, ..Facts::default() };
        if let Some(old) = pairing.renamed_from[index].map(|old| old_drafts[old].service()) {
            facts.files.get_or_insert_default().renamed_from =
                Some((old.metadata.name.to_string(), old.spec.outline()));
        }
        facts
    };
    let mut facts: Vec<Facts> = wiring(new, &drafts).into_iter().enumerate().map(facts_of).collect();
    let contenders = new.services.iter().zip(&drafts);
    let contenders =
        contenders.map(|(manifest, draft)| Contender { manifest, service: draft.service(), old: draft.write.old });
    clashes::find(&contenders.collect::<Vec<_>>(), &mut facts);

    let cases = in_parallel(drafts).zip(facts).zip(dropped).enumerate();
    let checked = cases.map(|(index, ((draft, mut facts), dropped))| {
        let (manifest, previous) = (&new.services[index], pairing.previous[index].map(|at| &old.services[at]));
        let notes = explain(dropped, manifest, &mut facts);
        context.decide(manifest, previous, draft, facts, notes)
    });
    let removed = pairing.removed.iter().map(|at| (&old.services[*at], &old_services[*at]));
    let removed =
        removed.filter(|(manifest, _)| !new.unseen.contains(&*manifest.relative)).map(|(manifest, service)| {
            let node_ports = Move::on_deletion(&service.spec);
            Removed { file: &manifest.place.file, line: manifest.place.line, name: service.name(), node_ports }
        });
    Ok(Outcome {
        services: checked.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?,
        removed: removed.filter(|removed| !removed.node_ports.is_empty()).collect(),
        refused_pools,
        skipped: new.skipped,
        unreadable: new.unreadable.iter().chain(&old.unreadable).collect(),
    })
}

fn read(manifests: &Manifests) -> Result<(Vec<Service<'_>>, Vec<Vec<Dropped>>), FileError> {
    let mut services = in_parallel(&manifests.services)
        .map(Manifest::service)
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    let dropped = services.iter_mut().map(|service| unknown_fields::drop_from(&mut service.spec)).collect();
    Ok((services, dropped))
}

fn entries<'e>(manifests: &'e Manifests, services: &'e [Service]) -> Vec<Entry<'e>> {
    manifests.services.iter().zip(services).collect()
}

/// The faults of each Service within its unit. A profile's ports count, so they are those of the drafts.
fn wiring(manifests: &Manifests, drafts: &[Draft]) -> Vec<Vec<Fault>> {
    let mut members: HashMap<usize, Vec<usize>> = HashMap::default();
    manifests.services.iter().zip(0..).for_each(|(manifest, at)| members.entry(manifest.unit).or_default().push(at));
    let mut faults = vec![Vec::new(); drafts.len()];
    for (unit, indices) in manifests.units.iter().filter_map(|(number, unit)| Some((unit, members.get(number)?))) {
        let services: Vec<_> =
            indices.iter().map(|at| (drafts[*at].service(), Some(&manifests.services[*at].place))).collect();
        for (at, mut found) in indices.iter().zip(unit.judge(&services)) {
            let set_later = &manifests.services[*at].common_labels;
            found.retain(|fault| !matches!(&fault.problem, Problem::NearMiss { key, .. } if set_later.contains(key)));
            faults[*at] = found;
        }
    }
    faults
}

/// A slip becomes a fact for the rules. Any other unknown field may be of a newer Kubernetes, and gets a note.
fn explain(dropped: Vec<Dropped>, manifest: &Manifest, facts: &mut Facts) -> Vec<Located<Note>> {
    let mut notes = Vec::new();
    for Dropped { parent, key, meant } in dropped {
        let path = format!("{parent}.{key}");
        match meant {
            Some(meant) => facts.files.get_or_insert_default().misspelt.push((path, meant)),
            None => notes.push(note(
                manifest.line_of(&path),
                format!("{parent} has no field {} in Kubernetes 1.34", quoted(&key)),
            )),
        }
    }
    notes
}

impl<'m> Context<'m> {
    fn select(&self, service: &Service) -> Selection<'m> {
        self.policy.select(&service.metadata, self.namespace_of(service))
    }

    fn namespace_of(&self, service: &Service) -> Option<&Namespace> {
        self.namespaces.get(&*service.metadata.namespace)
    }

    fn draft<'d>(&'d self, service: &'d Service<'d>, old: Option<&'d Service<'d>>) -> Draft<'d> {
        Draft::new(
            Write { service, old, writer: Writer::Unknown, stage: Stage::Manifest },
            self.policy,
            self.select(service).settings,
        )
    }

    fn decide(
        &self,
        manifest: &'m Manifest,
        previous: Option<&Manifest>,
        mut draft: Draft,
        mut facts: Facts,
        mut notes: Vec<Located<Note>>,
    ) -> Result<Checked<'m>, FileError> {
        let (service, file, line) = (draft.write.service, &*manifest.place.file, manifest.place.line);
        let tree = |manifest: &Manifest| serde_json::from_str(&manifest.json).unwrap_or_default();
        // Without its Namespace, the port may well be in the Service's own pool.
        let claimable = self.policy.namespace_pools.as_ref().filter(|_| self.namespace_of(service).is_none());
        facts.own.extend(service.spec.node_ports().filter(|port| claimable.is_some_and(|all| all.contains(*port))));
        if !facts.own.is_empty() {
            let namespace = quoted(&service.metadata.namespace);
            notes.push(note(line, format!("its pool is unknown; add Namespace {namespace} to the input")));
        }
        let findings = draft.decide(facts, |draft| {
            CustomInput::offline(draft, tree(manifest), previous.map_or_default(tree), self.namespace_of(service))
        });
        let undecided_scope = self.select(service).undecided;
        if let Some(scope) = undecided_scope {
            let namespace = quoted(&service.metadata.namespace);
            let message = format!(
                "scope {} can't be decided offline and was skipped; add Namespace {namespace} to the input",
                quoted(scope)
            );
            notes.push(note(line, message));
        }
        if self.policy.has_namespace_rules() && self.namespace_of(service).is_none() {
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
            file,
            line,
            name: service.name(),
            scope: draft.settings.scope.clone(),
            undecided_scope,
            allowed: !is_denied(&findings),
            hash: if is_applied { draft.service() } else { service }
                .metadata
                .annotations
                .get(hash::ANNOTATION)
                .map(str::to_owned),
            findings: findings.into_iter().map(|item| Located { line: manifest.line_of(&item.path), item }).collect(),
            changes: edits.iter().filter(|edit| edit.is_substantial()).map(|edit| format!("{prefix}{edit}")).collect(),
            node_ports: draft.moves(),
            notes,
            patch: patch.map_err(|error| FileError::new(file, Some(line), error))?,
            json: &manifest.json,
        })
    }
}
