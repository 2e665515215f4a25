//! The objects in the input, sorted into the units that are judged together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::objects::Objects;
use super::origin::{Anchor, Anchors, Origin};
use super::{Skipped, in_parallel};
use crate::document::{Dialect, FileError, Lines, Source};
use crate::service::{Namespace, Service};
use crate::wiring::{Part, Place, Unit};

#[derive(Default)]
pub struct Manifests {
    pub(super) services: Vec<Manifest>,
    namespaces: Vec<(Namespace, Place)>,
    pub(super) units: HashMap<usize, Unit>,
    inputs: usize,
    /// The relative paths of what was skipped or unreadable.
    pub(super) unseen: foldhash::HashSet<PathBuf>,
    pub skipped: Skipped,
    pub unreadable: Vec<FileError>,
}

pub(super) struct Manifest {
    pub place: Place,
    pub unit: usize,
    pub relative: Arc<Path>,
    pub json: String,
    /// The keys of the labels that kustomize will set on its selector and on the pods.
    pub common_labels: Arc<[String]>,
    /// For a Service that names none.
    namespace: Arc<str>,
    anchor: Anchor,
    lines: Lines,
}

/// One file or render.
#[derive(Clone, Copy)]
pub(super) struct Input<'i> {
    pub source: &'i Source,
    pub origin: Origin<'i>,
    /// Its path below the folder that was named.
    pub relative: &'i Path,
    pub unit: usize,
    /// For objects that name none.
    pub namespace: &'i str,
    pub common_labels: &'i Arc<[String]>,
}

impl Manifest {
    pub fn line_of(&self, path: &str) -> u64 {
        self.anchor.line(self.lines.line_of(path))
    }

    pub fn service(&self) -> Result<Service<'_>, FileError> {
        let mut service = Service::from_json(&self.json)
            .map_err(|error| FileError::new(&self.place.file, Some(self.line_of(&error.path)), error))?;
        if service.metadata.namespace.is_empty() {
            service.metadata.namespace = (*self.namespace).into();
        }
        Ok(service)
    }
}

impl Input<'_> {
    pub fn objects(&self) -> Result<Objects, FileError> {
        let parts = self.source.documents_in_parts(Dialect::Manifest);
        let read = parts.map(Objects::joined).and_then(|mut objects| match objects.fault.take() {
            Some((line, reason)) => Err(FileError::new(&self.source.name, Some(line), reason)),
            None => Ok(objects),
        });
        read.map_err(|error| {
            let Some(line) = error.line else { return error };
            let anchor = Anchors::of(self.source, self.origin).at(line).clone();
            FileError::new(&anchor.file, Some(anchor.line(line)), error.message)
        })
    }
}

impl Manifests {
    /// One file as a unit, in the namespace `default`.
    pub fn from_source(source: &Source) -> Result<Self, FileError> {
        let input = Input {
            source,
            origin: Origin::Kept,
            relative: Path::new(""),
            unit: 0,
            namespace: "default",
            common_labels: &Arc::default(),
        };
        let mut manifests = Self::default();
        manifests.add(input, input.objects()?).map(|()| manifests)
    }

    /// In their order, and of several with one name the last.
    pub(super) fn last_namespaces(&self) -> Vec<&(Namespace, Place)> {
        let last: HashMap<&str, usize> =
            self.namespaces.iter().map(|(namespace, _)| &*namespace.name).zip(0..).collect();
        self.namespaces
            .iter()
            .zip(0..)
            .filter(|((namespace, _), at)| last[&*namespace.name] == *at)
            .map(|(one, _)| one)
            .collect()
    }

    /// Adds all of the objects, or none.
    pub(super) fn add(&mut self, input: Input, objects: Objects) -> Result<(), FileError> {
        self.inputs += 1;
        let anchors = Anchors::of(input.source, input.origin);
        let place = |line| {
            let anchor = anchors.at(line);
            Place { input: self.inputs, file: anchor.file.clone(), line: anchor.line(line) }
        };
        let (relative, namespace) = (Arc::<Path>::from(input.relative), Arc::<str>::from(input.namespace));
        let manifest = |(json, lines): (String, Lines)| {
            let line = lines.line_of("");
            let manifest = Manifest {
                place: place(line),
                unit: input.unit,
                relative: relative.clone(),
                json,
                common_labels: input.common_labels.clone(),
                namespace: namespace.clone(),
                anchor: anchors.at(line).clone(),
                lines,
            };
            manifest.service()?;
            Ok(manifest)
        };
        self.services.append(
            &mut in_parallel(objects.services)
                .map(manifest)
                .collect::<Vec<_>>()
                .into_iter()
                .collect::<Result<_, FileError>>()?,
        );
        self.namespaces.extend(objects.namespaces.into_iter().map(|(namespace, line)| (namespace, place(line))));
        let unit = self.units.entry(input.unit).or_default();
        let parts = in_parallel(objects.others)
            .map(|(kind, line, json)| Part::read(kind, &json, input.namespace, Some(place(line))));
        parts.collect::<Vec<_>>().into_iter().flatten().for_each(|part| unit.add(part));
        Ok(())
    }
}
