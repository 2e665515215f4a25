//! Finds the files in a folder that may hold manifests.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::kustomize;
use crate::document::FileError;

/// Patterns as in a `.gitignore`, which hold below the current folder and below each folder that was named.
#[derive(Clone)]
pub struct Excludes(Gitignore);

impl Excludes {
    pub fn new(patterns: &[String]) -> Result<Self, FileError> {
        let mut builder = GitignoreBuilder::new("");
        let error = |error| FileError::new("--exclude", None, error);
        for pattern in patterns {
            builder.add_line(None, pattern.trim_prefix("./")).map_err(error)?;
        }
        builder.build().map(Self).map_err(error)
    }

    fn covers(&self, path: &Path, is_folder: bool) -> bool {
        self.0.matched(path.strip_prefix(".").unwrap_or(path), is_folder).is_ignore()
    }
}

fn has_manifest_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        || kustomize::is_kustomization(path)
}

/// The YAML and JSON files in a folder and below it, but for hidden and ignored ones. A file stands for itself.
pub fn files_under(path: &Path) -> Result<Vec<PathBuf>, FileError> {
    walk(path, &Excludes::new(&[])?).into_iter().collect()
}

pub fn walk(root: &Path, excludes: &Excludes) -> Vec<Result<PathBuf, FileError>> {
    if !root.is_dir() {
        let is_excluded = root.ancestors().any(|path| excludes.covers(path, path != root));
        return Vec::from_iter((!is_excluded).then(|| Ok(root.to_owned())));
    }
    // As for git, the files above a repository have no say in it.
    let is_in_repository = root.canonicalize().is_ok_and(|root| root.ancestors().any(|up| up.join(".git").exists()));
    let (excludes, base) = (excludes.clone(), root.to_owned());
    let walk = WalkBuilder::new(root)
        .ignore(false)
        .git_global(false)
        .require_git(is_in_repository)
        .parents(is_in_repository)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(move |entry| {
            let (path, is_folder) = (entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()));
            !excludes.covers(path, is_folder) && !excludes.covers(path.strip_prefix(&base).unwrap_or(path), is_folder)
        })
        .build();
    let found = |entry: Result<ignore::DirEntry, ignore::Error>| match entry {
        Ok(entry) => (entry.file_type()?.is_file() && has_manifest_name(entry.path())).then(|| Ok(entry.into_path())),
        // A link to nowhere, such as to a build's output, matters only if it is named like a manifest.
        Err(ignore::Error::WithPath { path, .. }) if !path.exists() && !has_manifest_name(&path) => None,
        // Any other error is a loop of links, whose files have been seen.
        Err(error) => error.is_io().then(|| Err(FileError::new(&root.display().to_string(), None, error))),
    };
    walk.filter_map(found).collect()
}
