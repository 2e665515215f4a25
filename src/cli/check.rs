//! `portkeeper check`.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Output, check_report as report, progress_bar, tell, to_json};
use crate::offline::{Checked, Reader, check};
use crate::policy::Policy;
use crate::text::printable;

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The previous state: a file or a folder. May be repeated
    #[arg(long, value_name = "PATH")]
    old: Vec<PathBuf>,
    /// Leave out what matches, as in a .gitignore. May be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// Run helm template on each chart and kubectl kustomize on each overlay, and judge the output
    #[arg(long)]
    render: bool,
    /// Judge all the input as one unit, instead of each folder, named file and render by itself
    #[arg(long)]
    together: bool,
    #[arg(long, env = "PORTKEEPER_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// yaml prints the Services as mutated, and the findings on standard error
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Yaml,
    Json,
    Sarif,
    Github,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Output> {
    let inputs = arguments.paths.iter().chain(&arguments.old).chain(&arguments.policy);
    anyhow::ensure!(inputs.filter(|path| path.as_os_str() == "-").count() <= 1, "standard input can be read only once");
    let policy = Policy::load(arguments.policy.as_deref())?;
    let bar = progress_bar("files {wide_msg}")?;
    let reader = Reader {
        namespace: &arguments.namespace,
        excludes: &arguments.exclude,
        together: arguments.together,
        render: arguments.render,
        progress: &|file: &Path, done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
            bar.set_message(printable(&file.to_string_lossy()).into_owned());
        },
    };
    let (new, old) = (reader.read(&arguments.paths)?, reader.read(&arguments.old)?);
    let outcome = check(&new, &old, &policy)?;
    drop(bar);
    outcome.unreadable.iter().for_each(|error| tell(format_args!("error: {error}")));
    let text = match arguments.output {
        Format::Text => report::as_text(&outcome),
        Format::Json => to_json(&outcome)?,
        Format::Sarif => to_json(&report::as_sarif(&outcome, &policy))?,
        Format::Github => report::as_annotations(&outcome),
        Format::Yaml => {
            tell(report::as_text(&outcome).trim_end());
            let document = |checked: &Checked| Ok(format!("---\n{}", serde_saphyr::to_string(&checked.mutated()?)?));
            outcome.services.par_iter().map(document).collect::<anyhow::Result<_>>()?
        }
    };
    let denied = outcome.denials() > 0;
    let output = Output { text, denied, is_incomplete: !outcome.unreadable.is_empty() };
    // The process is about to end, and freeing all this would take a tenth of its time.
    std::mem::forget(outcome);
    std::mem::forget((new, old));
    Ok(output)
}
