//! Decides what each file of a repository is, and reads, renders or skips it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::files::{Excludes, walk};
use super::kustomize::{Kustomizations, is_kustomization};
use super::manifests::{Input, Manifests};
use super::origin::Origin;
use super::render::{self, CHART, is_in_chart};
use crate::document::{FileError, Source};

pub struct Reader<'r> {
    /// For objects that name none.
    pub namespace: &'r str,
    pub excludes: &'r [String],
    /// Whether all the input is one unit.
    pub together: bool,
    pub render: bool,
    /// Is told the file whose turn it is, how many are done, and how many there are.
    pub progress: &'r dyn Fn(&Path, usize, usize),
}

/// How many files were not judged, or not in full.
#[derive(Clone, Copy, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Skipped {
    pub chart_templates: usize,
    /// Patches, and the files of components.
    pub kustomize_fragments: usize,
    /// Their Services are judged, but not how they fit the other objects.
    pub patched_files: usize,
    pub other_templates: usize,
}

struct File {
    path: PathBuf,
    canonical: PathBuf,
    /// Below the folder that was named.
    relative: PathBuf,
    is_named: bool,
    /// The keys of the labels that its kustomization sets.
    common_labels: Arc<[String]>,
}

impl File {
    fn folder(&self) -> &Path {
        self.canonical.parent().unwrap_or(&self.canonical)
    }

    /// Standard input, or a pipe such as the shell's `<(helm template)`.
    fn is_stream(&self) -> bool {
        self.is_named && !self.canonical.is_file()
    }
}

enum Treatment {
    Read,
    /// Alone, for a patch changes how it fits the others.
    ReadPatched,
    RenderChart,
    RenderKustomization,
    /// A render stands for it.
    Pass,
    ChartTemplate,
    Fragment,
}

/// What the files say about each other.
struct Repository<'f> {
    kustomizations: &'f Kustomizations,
    render: bool,
    rendered_folders: HashSet<&'f Path>,
    rendered_files: HashSet<&'f Path>,
    charts: HashSet<&'f Path>,
}

impl<'f> Repository<'f> {
    fn of(files: &'f [File], kustomizations: &'f Kustomizations, render: bool) -> Self {
        let folders =
            |is_it: fn(&Path) -> bool| files.iter().filter(move |file| render && is_it(&file.path)).map(File::folder);
        let rendered_folders = kustomizations.outermost(&folders(is_kustomization).collect::<Vec<_>>());
        let rendered_files = kustomizations.used_by(rendered_folders.iter().copied());
        let charts = folders(|path| path.ends_with(CHART)).collect();
        Self { kustomizations, render, rendered_folders, rendered_files, charts }
    }

    fn treatment(&self, file: &File) -> Treatment {
        let (path, kustomizations) = (&*file.canonical, self.kustomizations);
        let is_below = |folders: &HashSet<&Path>, skip| path.ancestors().skip(skip).any(|up| folders.contains(up));
        if is_in_chart(path, "templates") {
            if is_below(&self.charts, 1) { Treatment::Pass } else { Treatment::ChartTemplate }
        } else if self.render && path.ends_with(CHART) {
            let is_subchart = is_in_chart(path, "charts") && is_below(&self.charts, 2);
            if is_subchart { Treatment::Pass } else { Treatment::RenderChart }
        } else if is_kustomization(path) {
            if self.rendered_folders.contains(file.folder()) { Treatment::RenderKustomization } else { Treatment::Read }
        } else if kustomizations.is_fragment(path) {
            let is_used = is_below(&self.rendered_folders, 1) || is_below(&self.rendered_files, 1);
            if is_used { Treatment::Pass } else { Treatment::Fragment }
        } else if self.rendered_files.contains(path) {
            Treatment::Pass
        } else if kustomizations.rewires(path) {
            Treatment::ReadPatched
        } else {
            Treatment::Read
        }
    }
}

impl Reader<'_> {
    /// What is unreadable is noted in the result, and the rest is still read.
    pub fn read(&self, paths: &[PathBuf]) -> Result<Manifests, FileError> {
        let mut manifests = Manifests::default();
        let mut files = self.find(paths, &mut manifests.unreadable)?;
        let kustomizations = Kustomizations::around(files.iter().map(|file| &*file.canonical));
        files.iter_mut().for_each(|file| file.common_labels = kustomizations.common_labels(&file.canonical));
        let repository = Repository::of(&files, &kustomizations, self.render);
        // A unit has the number of its first file.
        let mut folders: HashMap<&Path, usize> = HashMap::default();
        for (number, file) in files.iter().enumerate() {
            (self.progress)(&file.path, number, files.len());
            let treatment = repository.treatment(file);
            let unit = match treatment {
                _ if self.together => 0,
                Treatment::Read | Treatment::ReadPatched if !file.is_named => {
                    *folders.entry(file.path.parent().unwrap_or(&file.path)).or_insert(number)
                }
                _ => number,
            };
            if let Err(error) = self.take(file, treatment, unit, &mut manifests) {
                manifests.unseen.insert(file.relative.clone());
                manifests.unreadable.push(error);
            }
        }
        Ok(manifests)
    }

    fn find(&self, paths: &[PathBuf], errors: &mut Vec<FileError>) -> Result<Vec<File>, FileError> {
        let (excludes, mut files) = (Excludes::new(self.excludes)?, Vec::new());
        for root in paths {
            for found in walk(root, &excludes) {
                match found {
                    Ok(path) => files.push(File {
                        canonical: path.canonicalize().unwrap_or_default(),
                        relative: path.strip_prefix(root).unwrap_or(&path).to_owned(),
                        is_named: path == *root,
                        common_labels: Arc::default(),
                        path,
                    }),
                    Err(error) => errors.push(error),
                }
            }
        }
        Ok(files)
    }

    fn take(&self, file: &File, treatment: Treatment, unit: usize, into: &mut Manifests) -> Result<(), FileError> {
        let (source, origin) = match treatment {
            Treatment::Pass => return Ok(()),
            Treatment::ChartTemplate => return skip(&mut into.skipped.chart_templates),
            Treatment::Fragment => return skip(&mut into.skipped.kustomize_fragments),
            Treatment::RenderChart => {
                (render::chart(&file.path, self.namespace)?, Origin::Chart(file.path.parent().unwrap_or(&file.path)))
            }
            Treatment::RenderKustomization => (render::kustomization(&file.path)?, Origin::Kustomization),
            _ => (Source::open(&file.path)?, if file.is_named { Origin::Given } else { Origin::Kept }),
        };
        // A repository is full of JSON for other tools, much of it with comments.
        let is_json = file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if origin == Origin::Kept && is_json && !source.text.contains("\"apiVersion\"") {
            return Ok(());
        }
        let input = Input {
            source: &source,
            origin,
            relative: &file.relative,
            unit,
            namespace: self.namespace,
            common_labels: &file.common_labels,
        };
        let objects = input.objects();
        let is_template = match &objects {
            _ if file.is_stream() || !matches!(origin, Origin::Kept | Origin::Given) => false,
            Ok(objects) => objects.has_placeholders,
            Err(_) => has_actions(&source.text),
        };
        if is_template {
            into.unseen.insert(file.relative.clone());
            return skip(&mut into.skipped.other_templates);
        }
        let mut objects = objects?;
        if file.is_stream() && objects.documents == 0 {
            return Err(FileError::new(&source.name, None, "empty; did the command before it fail?"));
        }
        if matches!(treatment, Treatment::ReadPatched) && !std::mem::take(&mut objects.others).is_empty() {
            into.skipped.patched_files += 1;
        }
        into.add(input, objects)
    }
}

fn skip(count: &mut usize) -> Result<(), FileError> {
    *count += 1;
    Ok(())
}

/// Whether it has Go's or Jinja's braces where YAML has structure, and not only inside of some text.
fn has_actions(text: &str) -> bool {
    let mut block_indent = None;
    text.lines().any(|line| {
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        if content.is_empty() || block_indent.is_some_and(|block| indent > block) {
            return false;
        }
        block_indent = content.trim_end_matches(['-', '+']).ends_with(['|', '>']).then_some(indent);
        !content.starts_with('#') && ["{{", "{%", "${"].iter().any(|opening| content.contains(opening))
    })
}
