//! What the kustomizations among the files say about the others. All paths here are canonical.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::document::{Dialect, Node, Source};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const PATCH_LISTS: [&str; 4] = ["patches", "patchesStrategicMerge", "patchesJson6902", "replacements"];

pub fn is_kustomization(path: &Path) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
}

struct Kustomization {
    is_component: bool,
    /// Files and folders.
    resources: HashSet<PathBuf>,
    /// Whether it patches ports or labels, so that its files don't show how they fit together.
    rewires: bool,
    common_labels: Arc<[String]>,
}

#[derive(Default)]
pub struct Kustomizations {
    by_folder: HashMap<PathBuf, Option<Kustomization>>,
    patches: HashSet<PathBuf>,
}

fn listed<'n>(root: &'n Node, keys: &'n [&str]) -> impl Iterator<Item = &'n Node> {
    keys.iter().filter_map(|key| root.get(key)?.items()).flatten()
}

impl Kustomizations {
    /// Those beside the files and above them. One that is unreadable is reported when its own turn comes.
    pub fn around<'p>(files: impl Iterator<Item = &'p Path>) -> Self {
        let mut all = Self::default();
        for folder in files.flat_map(|file| file.ancestors().skip(1)) {
            if !all.by_folder.contains_key(folder) {
                let kustomization = all.read(folder);
                all.by_folder.insert(folder.to_owned(), kustomization);
            }
        }
        all
    }

    fn read(&mut self, folder: &Path) -> Option<Kustomization> {
        let file = NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let root = Source::open(&file).ok()?.documents(Dialect::Manifest).ok()?.into_iter().next()?;
        let path = |entry: &Node| folder.join(entry.get("path").unwrap_or(entry).as_str()?).canonicalize().ok();
        let mut rewires = false;
        for patch in listed(&root, &PATCH_LISTS) {
            let file = path(patch).filter(|file| file.is_file());
            let text = match &file {
                Some(file) => Source::open(file).map_or_default(|source| source.text),
                None => patch.to_json(),
            };
            rewires |= ["ports", "Port", "port:", "/port", "labels", "selector"].iter().any(|word| text.contains(word));
            self.patches.extend(file);
        }
        let labels =
            listed(&root, &["labels"]).filter_map(|labels| labels.get("pairs")).chain(root.get("commonLabels"));
        Some(Kustomization {
            common_labels: labels.flat_map(Node::entries).map(|(key, _)| key.to_owned()).collect(),
            is_component: root.get("kind").and_then(Node::as_str) == Some("Component"),
            resources: listed(&root, &["resources", "bases", "components"]).filter_map(path).collect(),
            rewires,
        })
    }

    fn at(&self, folder: &Path) -> Option<&Kustomization> {
        self.by_folder.get(folder)?.as_ref()
    }

    fn nearest(&self, file: &Path) -> Option<&Kustomization> {
        file.ancestors().find_map(|folder| self.at(folder))
    }

    /// A patch, or a part of a component.
    pub fn is_fragment(&self, file: &Path) -> bool {
        self.patches.contains(file) || self.nearest(file).is_some_and(|nearest| nearest.is_component)
    }

    pub fn common_labels(&self, file: &Path) -> Arc<[String]> {
        self.nearest(file).map_or_default(|nearest| nearest.common_labels.clone())
    }

    pub fn rewires(&self, file: &Path) -> bool {
        self.nearest(file).is_some_and(|nearest| nearest.rewires && nearest.resources.contains(file))
    }

    /// Of `folders`, those that are applied as they are: no component, and no base of another.
    pub fn outermost<'p>(&self, folders: &[&'p Path]) -> HashSet<&'p Path> {
        let is_whole = |folder: &&Path| !self.at(folder).is_some_and(|own| own.is_component);
        let bases = self.used_by(folders.iter().copied().filter(is_whole));
        folders.iter().copied().filter(is_whole).filter(|folder| !bases.contains(*folder)).collect()
    }

    /// The files and folders that go into the output of `folders`.
    pub fn used_by<'p>(&self, folders: impl Iterator<Item = &'p Path>) -> HashSet<&Path> {
        let (mut open, mut used): (Vec<_>, _) =
            (folders.filter_map(|folder| self.at(folder)).collect(), HashSet::default());
        while let Some(kustomization) = open.pop() {
            let new = kustomization.resources.iter().filter(|resource| used.insert(resource.as_path()));
            open.extend(new.filter_map(|resource| self.at(resource)));
        }
        used
    }
}
