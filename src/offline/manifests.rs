//! Finds the Services and Namespaces in files, folders and standard input.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use walkdir::WalkDir;

use crate::document::{Dialect, FileError, Node, Source};
use crate::service::{Namespace, Service};
use crate::text::quoted;

#[derive(Default)]
pub struct Manifests {
    pub(super) services: Vec<Manifest>,
    pub(super) namespaces: HashMap<String, Namespace>,
}

pub(super) struct Manifest {
    pub file: Arc<str>,
    /// The file's path below the folder that was named.
    pub relative: Arc<Path>,
    pub json: String,
    pub node: Node,
}

impl Manifest {
    pub fn service(&self) -> Result<Service<'_>, FileError> {
        Service::from_json(&self.json)
            .map_err(|error| FileError::new(&self.file, Some(self.node.line_of(&error.path)), error))
    }
}

/// The YAML and JSON files in a folder and below it, leaving out hidden ones. A file stands for itself.
pub fn files_under(path: &Path) -> Result<Vec<PathBuf>, FileError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry.map_err(|error| FileError::new(&path.display().to_string(), None, error))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

impl Manifests {
    pub fn read(paths: &[PathBuf]) -> Result<Self, FileError> {
        let mut manifests = Self::default();
        for path in paths {
            for file in files_under(path)? {
                manifests.add(&Source::open(&file)?, file.strip_prefix(path).unwrap_or(&file))?;
            }
        }
        Ok(manifests)
    }

    pub fn from_source(source: &Source) -> Result<Self, FileError> {
        let mut manifests = Self::default();
        manifests.add(source, Path::new("")).map(|()| manifests)
    }

    fn add(&mut self, source: &Source, relative: &Path) -> Result<(), FileError> {
        let place = (Arc::from(&*source.name), Arc::from(relative));
        for document in source.documents(Dialect::Manifest)? {
            if !document.is_map() && document.items().is_none() {
                return Err(FileError::new(
                    &source.name,
                    Some(document.line),
                    "not a Kubernetes manifest, but plain text",
                ));
            }
            self.add_object(document, None, &place)?;
        }
        Ok(())
    }

    /// The items of a `ServiceList` have no kind of their own, so it is `implied`.
    fn add_object(
        &mut self,
        mut node: Node,
        implied: Option<&str>,
        place: &(Arc<str>, Arc<Path>),
    ) -> Result<(), FileError> {
        if let Some(kind) = implied.filter(|_| node.get("kind").is_none()) {
            node.add_text("apiVersion", "v1");
            node.add_text("kind", kind);
        }
        let text = |key| node.get(key).and_then(Node::as_str).unwrap_or_default().to_owned();
        let (api_version, kind) = (text("apiVersion"), text("kind"));
        let error = |key: &str, message: String| Err(FileError::new(&place.0, Some(node.line_of(key)), message));
        match (&*api_version, &*kind) {
            ("v1", "Service") if !is_named(&node) => return error("metadata", "the Service has no name".into()),
            ("v1", "Service") => {
                let json =
                    serde_json::to_string(&node).map_err(|error| FileError::new(&place.0, Some(node.line), error))?;
                self.services.push(Manifest { file: place.0.clone(), relative: place.1.clone(), json, node });
            }
            ("v1", "Namespace") => self.add_namespace(&node),
            // Only a group with a dot in it can define its own kind of Service.
            (version, kind) if resembles_service(kind) && !version.contains('.') => {
                return error(
                    "kind",
                    format!("expected apiVersion v1 with kind Service, not {} with {}", quoted(version), quoted(kind)),
                );
            }
            ("v1", "") if node.get("spec").is_some() => return error("apiVersion", "the object has no kind".into()),
            (_, kind) => {
                let implied = kind.strip_suffix("List").filter(|kind| api_version == "v1" && !kind.is_empty());
                let list = if kind.ends_with("List") { node.into_field("items") } else { Some(node) };
                for item in list.map(Node::into_items).unwrap_or_default() {
                    self.add_object(item, implied, place)?;
                }
            }
        }
        Ok(())
    }

    fn add_namespace(&mut self, node: &Node) {
        let field = |key| node.get("metadata")?.get(key);
        let Some(name) = field("name").and_then(Node::as_str) else { return };
        let texts = |key| {
            let entries = field(key).map(Node::entries).unwrap_or_default().iter();
            entries.map(|(key, value)| (key.to_string(), value.as_str().unwrap_or_default().to_owned()))
        };
        self.namespaces.insert(name.to_owned(), Namespace::new(name, texts("labels"), texts("annotations")));
    }
}

fn is_named(service: &Node) -> bool {
    let is_given = |key| {
        service
            .get("metadata")
            .and_then(|metadata| metadata.get(key))
            .is_some_and(|name| !name.is_null() && name.as_str() != Some(""))
    };
    is_given("name") || is_given("generateName")
}

/// A misspelt kind must not pass for some other kind, unchecked.
fn resembles_service(kind: &str) -> bool {
    !kind.is_ascii() || strsim::osa_distance(&kind.trim().to_ascii_lowercase(), "service") <= 1
}
