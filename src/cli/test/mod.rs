//! `lintel test`: Kyverno's test files, with outcomes compared exactly.

mod check;
mod file;
mod index;
mod output;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;
use lintel_object::{FieldError, FieldPath, glob};
use rayon::prelude::*;
use walkdir::WalkDir;

use self::check::Row;
use self::output::Format;
use super::terminal::{Colours, Progress, complain};

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders to search for test files, or the files themselves
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,

    /// The name of test files
    #[arg(short, long, value_name = "NAME", default_value = "kyverno-test.yaml")]
    file_name: String,

    /// Run only some results, as in policy=disallow-*,rule=*,resource=bad-pod
    #[arg(
        short,
        long,
        value_name = "FILTER",
        default_value = "policy=*,rule=*,resource=*"
    )]
    test_case_selector: Filter,

    /// List only the failures
    #[arg(long)]
    fail_only: bool,

    /// Add each rule's message
    #[arg(long)]
    detailed_results: bool,

    /// Print only the results, in this format
    #[arg(short, long, value_name = "FORMAT")]
    output_format: Option<Format>,

    /// Fail if there is no test
    #[arg(long)]
    require_tests: bool,

    /// Print no colour, even on a terminal
    #[arg(long)]
    remove_color: bool,

    #[command(flatten)]
    unsupported: Unsupported,
}

/// Flags of Kyverno's that are refused by name, and not as a typing error.
#[derive(clap::Args)]
pub struct Unsupported {
    #[arg(short = 'b', long, hide = true)]
    git_branch: Option<String>,
    #[arg(long, hide = true)]
    registry: bool,
    #[arg(long, hide = true)]
    generate_exceptions: bool,
}

impl Unsupported {
    pub fn refuse(&self) -> anyhow::Result<()> {
        match self {
            Self {
                git_branch: Some(_),
                ..
            } => {
                bail!("lintel does not support --git-branch; clone the repository first")
            }
            Self { registry: true, .. } => {
                bail!("lintel does not support --registry; give image data as values")
            }
            Self {
                generate_exceptions: true,
                ..
            } => bail!("lintel does not support --generate-exceptions"),
            _ => Ok(()),
        }
    }
}

/// Wildcards for the policy, the rule and the resource.
#[derive(Clone)]
struct Filter([String; 3]);

impl std::str::FromStr for Filter {
    type Err = FieldError;

    fn from_str(text: &str) -> Result<Self, FieldError> {
        const KEYS: [&str; 3] = ["policy", "rule", "resource"];
        let mut globs = KEYS.map(|_| "*".to_owned());
        for (key, glob) in text
            .split(',')
            .map(|term| term.split_once('=').unwrap_or((term, "*")))
        {
            let place = KEYS
                .iter()
                .zip(&mut globs)
                .find(|(known, _)| **known == key.trim());
            *place
                .ok_or_else(|| FieldError::unknown(&FieldPath::ROOT, "key", key.trim(), &KEYS))?
                .1 = glob.trim().into();
        }
        Ok(Self(globs))
    }
}

impl Filter {
    /// A name may be given with or without what comes before its last `/`.
    fn keeps(&self, row: &Row) -> bool {
        let fits = |(glob, name): (&String, &String)| {
            glob::matches(glob, name) || glob::matches(&format!("*/{glob}"), name)
        };
        self.0
            .iter()
            .zip([&row.policy, &row.rule, &row.resource])
            .all(fits)
    }
}

/// One test file: its rows, or why it could not be run.
struct Suite {
    file: PathBuf,
    rows: anyhow::Result<Vec<Row>>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    arguments.unsupported.refuse()?;
    let files = test_files(&arguments.paths, &arguments.file_name)?;
    let progress = Progress::new(files.len(), "test files");
    let run = |file: PathBuf| {
        let rows = file::run(&file).map(|rows| {
            rows.into_iter()
                .filter(|row| arguments.test_case_selector.keeps(row))
                .collect()
        });
        progress.advance();
        Suite { file, rows }
    };
    let suites: Vec<_> = files.into_par_iter().map(run).collect();
    drop(progress);

    let mut stdout = BufWriter::new(io::stdout().lock());
    output::write(
        &mut stdout,
        &suites,
        arguments,
        Colours::of(&io::stdout(), arguments.remove_color),
    )?;
    let mut passed = 0;
    let mut failed = 0;
    for rows in suites.iter().map(|suite| &suite.rows) {
        let good = rows.iter().flatten().filter(|row| row.is_ok).count();
        (passed, failed) = (
            passed + good,
            failed + rows.as_ref().map_or(1, |rows| rows.len() - good),
        );
    }
    let summary = format!("Test Summary: {passed} tests passed and {failed} tests failed");
    match arguments.output_format {
        None => writeln!(stdout, "\n{summary}")?,
        Some(_) => writeln!(io::stderr(), "{summary}")?,
    }
    stdout.flush()?;
    for error in suites.iter().filter_map(|suite| suite.rows.as_ref().err()) {
        complain("error", format_args!("{error:#}"));
    }
    if passed + failed == 0 {
        let level = if arguments.require_tests {
            "error"
        } else {
            "warning"
        };
        complain(
            level,
            format_args!(
                "no test ran; {} files named {} were found",
                suites.len(),
                arguments.file_name
            ),
        );
    }
    Ok(if failed > 0 || arguments.require_tests && passed == 0 {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// Hidden folders count, as Kyverno's library keeps its tests in `.kyverno-test`.
fn test_files(paths: &[PathBuf], name: &str) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        for entry in WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
            let is_test =
                entry.path().is_file() && (entry.depth() == 0 || entry.file_name() == name);
            files.extend(is_test.then(|| {
                entry
                    .path()
                    .strip_prefix(".")
                    .map_or_else(|_| entry.path().into(), Path::to_path_buf)
            }));
        }
    }
    Ok(files)
}
