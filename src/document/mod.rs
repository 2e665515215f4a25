//! Reads YAML and JSON files into trees that remember their lines.

mod lines;
mod node;
mod parts;
mod words;

use std::borrow::Cow;
use std::fmt;
use std::io::Read;
use std::path::Path;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

pub use lines::Lines;
pub use node::Node;
use parts::Part;

use crate::text::{printable, unknown_name};

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_DEPTH: usize = 100;

/// A fault in a file, with its place.
#[derive(Debug, serde::Serialize, thiserror::Error)]
pub struct FileError {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl FileError {
    pub fn new(file: &str, line: Option<u64>, message: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), line, message: message.to_string() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.file))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", printable(&self.message))
    }
}

/// Which reading of YAML applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// As kubectl reads it: `yes` and `off` are booleans, `010` is octal, the last duplicate key wins.
    Manifest,
    /// portkeeper's own files: `off` is a word, and a duplicate key is an error.
    Config,
}

/// The text of one file.
#[derive(Clone, PartialEq)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned() }
    }

    /// Reads a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        if path == Path::new("-") {
            return Self::read("<stdin>", std::io::stdin().lock());
        }
        let name = path.display().to_string();
        let file = std::fs::File::open(path).map_err(|error| FileError::new(&name, None, error))?;
        Self::read(&name, file)
    }

    /// Decodes UTF-8, or UTF-16 with a byte order mark.
    pub fn read(name: &str, reader: impl Read) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        encoding_rs_io::DecodeReaderBytes::new(reader)
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| FileError::new(name, None, error))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let message = format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(FileError::new(name, None, message));
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count() as u64;
            FileError::new(name, Some(line), "not valid UTF-8; save the file as UTF-8")
        })?;
        // Files that were joined with `cat` keep their byte order marks.
        Ok(Self { name: name.to_owned(), text: text.replace("\n\u{feff}", "\n") })
    }

    /// The documents in the file, without the empty ones.
    pub fn documents(&self, dialect: Dialect) -> Result<Vec<Node>, FileError> {
        let mut documents: Vec<Node> = self.read_part(Part { text: &self.as_yaml(), lines_before: 0 }, dialect)?;
        documents.retain(|document| !document.is_null());
        Ok(documents)
    }

    /// Hands the documents to a collection, which need not keep them.
    /// A long file is read in parts at once, each into a collection of its own.
    pub fn documents_in_parts<C: Default + Extend<Node> + Send>(&self, dialect: Dialect) -> Result<Vec<C>, FileError> {
        let read: Vec<_> =
            parts::of(&self.as_yaml()).into_par_iter().map(|part| self.read_part(part, dialect)).collect();
        read.into_iter().collect()
    }

    /// With a last line break, without which a block's text would pass for an unquoted word.
    fn as_yaml(&self) -> Cow<'_, str> {
        let yaml = as_yaml_stream(&self.text).map_or(Cow::from(&self.text), Cow::from);
        if yaml.ends_with('\n') { yaml } else { yaml + "\n" }
    }

    fn read_part<C: Default + Extend<Node>>(&self, part: Part, dialect: Dialect) -> Result<C, FileError> {
        // Budgets grow with the text, so only aliases can exhaust them.
        let items = 2 * part.text.len() + 100_000;
        let manifest = dialect == Dialect::Manifest;
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_events: 2 * items,
                max_nodes: items,
                max_aliases: items,
                max_anchors: items,
                max_merge_keys: items,
                max_documents: items,
                max_total_scalar_bytes: 16 * items,
                max_depth: MAX_DEPTH,
                enforce_alias_anchor_ratio: false,
            },
            duplicate_keys: if manifest { DuplicateKeyPolicy::LastWins } else { DuplicateKeyPolicy::Error },
            strict_booleans: !manifest,
            legacy_octal_numbers: manifest,
            lowercase_radix_prefixes_only: !manifest,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            emit_comments: false,
            with_snippet: false,
        };
        let mut nodes: Vec<Node> =
            serde_saphyr::from_str_multiple_with_options(part.text, options).map_err(|error| {
                let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                FileError::new(&self.name, error.location().map(|at| at.line() + part.lines_before), message)
            })?;
        nodes.iter_mut().for_each(|node| node.settle(&part, dialect));
        let mut documents = C::default();
        documents.extend(nodes);
        Ok(documents)
    }

    /// Reads one of portkeeper's own files, which hold at most one document.
    pub fn config<T: DeserializeOwned>(&self) -> Result<(T, Lines), FileError> {
        let mut documents = self.documents(Dialect::Config)?.into_iter();
        let root = documents.next().unwrap_or_else(Node::empty_map);
        if let Some(second) = documents.next() {
            let message = "a second YAML document; the file must hold only one";
            return Err(FileError::new(&self.name, Some(second.line), message));
        }
        let lines = Lines::of(&root);
        let json = serde_json::to_value(&root).map_err(|error| self.error_at(&lines, "", error))?;
        match serde_path_to_error::deserialize(json) {
            Ok(config) => Ok((config, lines)),
            Err(error) => {
                let path = error.path().to_string();
                Err(self.error_at(&lines, &path, suggest_name(error.inner().to_string())))
            }
        }
    }

    /// An error about the field at `path`.
    pub fn error_at(&self, lines: &Lines, path: &str, message: impl fmt::Display) -> FileError {
        let line = Some(lines.line_of(path));
        match path {
            "" | "." => FileError::new(&self.name, line, message),
            _ => FileError::new(&self.name, line, format!("{path}: {message}")),
        }
    }
}

/// Marks the documents in a run of JSON objects, as `jq` prints them and kubectl reads them.
fn as_yaml_stream(text: &str) -> Option<String> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut yaml, mut start) = (String::new(), 0);
    while let Some(object) = objects.next() {
        let (gap, json) = object
            .ok()
            .and(text[start..objects.byte_offset()].split_once('{'))
            .filter(|(gap, _)| gap.trim().is_empty())?;
        // Lines keep their numbers, unless two objects share one.
        let lines = gap.matches('\n').count().max(usize::from(start > 0));
        yaml.extend([&"\n".repeat(lines), "--- {", json]);
        start = objects.byte_offset();
    }
    Some(yaml)
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`" to name the nearest.
fn suggest_name(message: String) -> String {
    let what = match message.split_once(" `") {
        Some(("unknown field", _)) => "key",
        Some(("unknown variant", _)) => "value",
        _ => return message,
    };
    let mut names = message.split('`').skip(1).step_by(2);
    let typed = names.next().unwrap_or_default();
    unknown_name(what, typed, names)
}
