//! `lintel test`: runs Kyverno's test files, and requires each result to be exactly as expected.
//!
//! ```text
//! test file --file.rs--> evaluated objects --index.rs--> Index
//!     '--> Expectations (expectation.rs) + Index --check.rs--> TestRows --> output.rs
//! ```

mod check;
mod expectation;
mod file;
mod index;
mod output;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::anyhow;
use lintel_object::{FieldError, FieldPath, glob};
use rayon::prelude::*;
use walkdir::WalkDir;

use self::check::TestRow;
use self::output::TestFormat;
use super::build::KustomizeFlags;
use super::git::{Clones, GitFlags};
use super::offline::Registries;
use super::terminal::{Colours, Progress, print_error, print_warning};
use super::unsupported::UnsupportedFlags;

/// The flags of `lintel test`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Test files, or folders or Git URLs to search for them
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,

    /// The file name to search for
    #[arg(short, long, value_name = "NAME", default_value = "kyverno-test.yaml")]
    file_name: String,

    /// Check only the matching results, as in policy=disallow-*,rule=*,resource=bad-pod
    #[arg(
        short,
        long,
        value_name = "FILTER",
        default_value = "policy=*,rule=*,resource=*"
    )]
    test_case_selector: CaseSelector,

    /// List only the failures
    #[arg(long)]
    fail_only: bool,

    /// Add each rule's message to the output
    #[arg(long)]
    detailed_results: bool,

    /// Print only the results, in this format
    #[arg(short, long, value_name = "FORMAT")]
    output_format: Option<TestFormat>,

    /// Fail if no test runs
    #[arg(long)]
    require_tests: bool,

    /// Read images and their signatures from registries, with your Docker logins
    #[arg(long)]
    registry: bool,

    /// Do not use colours, even on a terminal
    #[arg(long)]
    remove_color: bool,

    #[command(flatten)]
    git: GitFlags,

    #[command(flatten)]
    kustomize: KustomizeFlags,

    #[command(flatten)]
    unsupported: UnsupportedFlags,
}

/// The value of `--test-case-selector`: three wildcard patterns that must all match.
#[derive(Clone)]
struct CaseSelector {
    policy: String,
    rule: String,
    resource: String,
}

impl FromStr for CaseSelector {
    type Err = FieldError;

    fn from_str(text: &str) -> Result<Self, FieldError> {
        let mut selector = Self {
            policy: "*".into(),
            rule: "*".into(),
            resource: "*".into(),
        };
        for term in text.split(',') {
            let (key, pattern) = term.split_once('=').unwrap_or((term, "*"));
            let pattern = pattern.trim().to_owned();
            match key.trim() {
                "policy" => selector.policy = pattern,
                "rule" => selector.rule = pattern,
                "resource" => selector.resource = pattern,
                key => {
                    let known = ["policy", "rule", "resource"];
                    return Err(FieldError::unknown(&FieldPath::ROOT, "key", key, &known));
                }
            }
        }
        Ok(selector)
    }
}

impl CaseSelector {
    fn matches(&self, row: &TestRow) -> bool {
        // A pattern may leave out a prefix that ends in `/`, such as the namespace.
        let matches = |pattern: &str, name: &str| {
            glob::matches(pattern, name) || glob::matches(&format!("*/{pattern}"), name)
        };
        matches(&self.policy, &row.policy)
            && matches(&self.rule, &row.rule)
            && matches(&self.resource, &row.resource)
    }
}

/// The outcome of one test file: its rows, or the error that kept it from running.
struct Suite {
    file: PathBuf,
    outcome: anyhow::Result<Vec<TestRow>>,
}

impl Suite {
    fn rows(&self) -> &[TestRow] {
        self.outcome.as_deref().unwrap_or_default()
    }
}

#[derive(Default)]
struct Totals {
    passed: usize,
    failed: usize,
    /// The number of files that could not be run.
    errors: usize,
}

impl Totals {
    fn count(suites: &[Suite]) -> Self {
        let mut totals = Self::default();
        for suite in suites {
            let passed = suite.rows().iter().filter(|row| row.is_ok).count();
            totals.passed += passed;
            totals.failed += suite.rows().len() - passed;
            totals.errors += usize::from(suite.outcome.is_err());
        }
        totals
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    arguments.unsupported.reject()?;
    let mut clones = Clones::new(&arguments.git);
    let files = find_test_files(&clones.localize(&arguments.paths)?, &arguments.file_name)?;
    let registries = arguments.registry.then(|| Registries::new(None));
    let suites = run_files(files, arguments, &clones, registries.transpose()?);

    let mut stdout = BufWriter::new(io::stdout().lock());
    let colours = Colours::detect(&io::stdout()).disabled_if(arguments.remove_color);
    output::write(&mut stdout, &suites, arguments, colours)?;

    let totals = Totals::count(&suites);
    let passed = totals.passed;
    let failed = totals.failed + totals.errors;
    let summary = format!("Test Summary: {passed} tests passed and {failed} tests failed");
    match arguments.output_format {
        None => writeln!(stdout, "\n{summary}")?,
        Some(_) => writeln!(io::stderr(), "{summary}")?,
    }
    stdout.flush()?;

    for suite in &suites {
        if let Err(error) = &suite.outcome {
            print_error(format_args!("{error:#}"));
        }
    }
    if passed + failed == 0 {
        let message = format!(
            "no test ran; {} files named {} were found",
            suites.len(),
            arguments.file_name
        );
        if arguments.require_tests {
            print_error(message);
            return Ok(ExitCode::FAILURE);
        }
        print_warning(message);
    }
    if failed > 0 {
        Ok(ExitCode::FAILURE)
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

fn run_files(
    files: Vec<PathBuf>,
    arguments: &Arguments,
    clones: &Clones,
    registries: Option<Arc<Registries>>,
) -> Vec<Suite> {
    let options = arguments.kustomize.options();
    let progress = Progress::new(files.len(), "test files");
    let run_file = |file: PathBuf| {
        let mut outcome = file::run(&file, &options, registries.as_ref());
        if let Ok(rows) = &mut outcome {
            rows.retain(|row| arguments.test_case_selector.matches(row));
        }
        progress.advance();
        Suite {
            file: clones.shown(file),
            outcome,
        }
    };
    files.into_par_iter().map(run_file).collect()
}

/// Finds the files called `name` below `paths`. A path that is itself a file may have any name.
/// Hidden folders are searched too, because Kyverno's policy library keeps its tests in
/// `.kyverno-test`.
fn find_test_files(paths: &[PathBuf], name: &str) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let entries = WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        for entry in entries {
            let entry = entry.map_err(|error| anyhow!("{error}"))?;
            let file = entry.path();
            if file.is_file() && (entry.depth() == 0 || entry.file_name() == name) {
                files.push(file.strip_prefix(".").unwrap_or(file).to_owned());
            }
        }
    }
    Ok(files)
}
