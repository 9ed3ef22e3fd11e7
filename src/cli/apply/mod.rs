//! `lintel apply`, with the flags, summary line and exit codes of `kyverno apply`.
//!
//! ```text
//! inputs --evaluate.rs--> EvaluatedObjects --+--> manifests.rs (mutated and generated objects)
//!                                            '--rows.rs--> text.rs, report.rs, sarif.rs, junit.rs,
//!                                                          exceptions.rs
//! ```

mod evaluate;
mod exceptions;
mod junit;
mod manifests;
mod report;
mod rows;
mod sarif;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use lintel_engine::dialect::EXCEPTION_KIND;
use lintel_engine::eval::Status;
use lintel_engine::model::PolicySet;
use lintel_manifest::{Documents, Policies, PolicySources};
use lintel_object::go::duration::Duration;
use lintel_object::{Fields, yaml};

use self::evaluate::EvaluatedObject;
use self::rows::{ResultRow, count_status};
use super::git::{Clones, GitFlags};
use super::offline::{self, Environment, EnvironmentFlags};
use super::terminal::{Colours, print_error, print_warnings};
use super::unsupported::UnsupportedFlags;

/// The flags of `lintel apply`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files, folders, kustomizations or Git URLs, or - for standard input
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,

    /// Manifest files, folders, kustomizations or Git URLs, or - for standard input. With --cluster, the
    /// names of the objects to evaluate
    #[arg(
        short,
        long,
        alias = "resources",
        value_name = "PATH",
        value_delimiter = ',',
        required_unless_present_any = ["cluster", "json"]
    )]
    resource: Vec<PathBuf>,

    /// JSON files to evaluate with the policies whose `evaluation.mode` is JSON
    #[arg(
        long,
        value_name = "FILE",
        value_delimiter = ',',
        conflicts_with_all = ["resource", "cluster"]
    )]
    json: Vec<PathBuf>,

    #[command(flatten)]
    environment: EnvironmentFlags,

    /// Also apply the PolicyExceptions that are among the manifests
    #[arg(long, alias = "exceptions-within-resources")]
    exceptions_with_resources: bool,

    /// Apply the PolicyExceptions that are among the policies, as lintel always does
    #[arg(long, hide = true)]
    exceptions_within_policies: bool,

    /// Print only a PolicyException for each failure
    #[arg(long, conflicts_with_all = ["stdin", "table", "policy_report"])]
    generate_exceptions: bool,

    /// How long generated exceptions last; 0 is forever
    #[arg(long, value_name = "DURATION", default_value = "720h", value_parser = parse_duration)]
    generated_exception_ttl: Duration,

    /// With --cluster and --namespace, also evaluate cluster-scoped objects
    #[arg(long)]
    cluster_wide_resources: bool,

    /// Write mutated and generated objects to this .yaml file, or into this folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Print only the objects on standard output, so that it can be piped into kubectl
    #[arg(short = 'i', long)]
    stdin: bool,

    /// Print a policy report
    #[arg(short, long, conflicts_with_all = ["stdin", "table"])]
    policy_report: bool,

    /// The format of the policy report. sarif and junit print a report of that type, even without
    /// --policy-report
    #[arg(long, value_name = "FORMAT", default_value = "yaml")]
    output_format: ReportFormat,

    /// Print every result in a table
    #[arg(short, long)]
    table: bool,

    /// Add each result's message to the table
    #[arg(long)]
    detailed_results: bool,

    /// Count failures of Audit rules as warnings
    #[arg(long)]
    audit_warn: bool,

    /// Exit with this code if there are warnings, but no failures or errors
    #[arg(long, value_name = "CODE", default_value_t = 0)]
    warn_exit_code: u8,

    /// Exit with --warn-exit-code if no rule passed
    #[arg(long)]
    warn_no_pass: bool,

    /// Do not use colours, even on a terminal
    #[arg(long)]
    remove_color: bool,

    /// Report manifests that cannot be read, and evaluate the others
    #[arg(long)]
    continue_on_fail: bool,

    /// Kyverno's tuning of its lists. lintel sizes pages by their bytes
    #[arg(long, hide = true)]
    batch_size: Option<usize>,
    #[arg(long, hide = true)]
    concurrent: Option<usize>,

    #[command(flatten)]
    git: GitFlags,

    #[command(flatten)]
    unsupported: UnsupportedFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ReportFormat {
    Yaml,
    Json,
    Sarif,
    Junit,
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    Duration::parse(text).ok_or("write a duration such as 48h")
}

impl Arguments {
    /// Whether the output has every object in full, even those that no rule changed.
    fn outputs_all_objects(&self) -> bool {
        self.output.is_some() || self.stdin
    }

    /// Whether an object must be kept in full even if no rule changed it.
    fn needs_whole_objects(&self) -> bool {
        self.outputs_all_objects() || self.generate_exceptions
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    arguments.unsupported.reject()?;
    let needs_stdout = matches!(
        arguments.output_format,
        ReportFormat::Sarif | ReportFormat::Junit
    );
    if needs_stdout && (arguments.stdin || arguments.table || arguments.generate_exceptions) {
        bail!(
            "a SARIF or JUnit report has standard output to itself; leave out --stdin, --table and --generate-exceptions"
        );
    }
    offline::reject_shared_stdin(&[&arguments.policies, &arguments.resource])?;

    let mut clones = Clones::new(&arguments.git);
    let (manifests, unreadable) = read_manifests(arguments, &mut clones)?;
    let (set, sources) = read_policies(arguments, &manifests, &mut clones)?;
    let mut environment = Environment::new(&arguments.environment)?;
    evaluate::add_manifests_to_lookups(&manifests, &set, &mut environment.cluster)?;
    let objects = evaluate::evaluate_inputs(arguments, &set, &environment, &manifests)?;
    print_warnings(&environment.cluster.unknown_plurals(&set));

    let rows = rows::build(&objects, arguments);
    if let Some(path) = &arguments.output {
        manifests::save(path, &objects)?;
    }
    print_results(arguments, &set, &sources, &objects, &rows)?;
    if unreadable.is_empty() {
        return Ok(exit_code(arguments, &rows));
    }
    for error in unreadable {
        print_error(error);
    }
    Ok(ExitCode::FAILURE)
}

/// Also returns the errors of the manifests that `--continue-on-fail` left out.
fn read_manifests(
    arguments: &Arguments,
    clones: &mut Clones,
) -> anyhow::Result<(Documents, Vec<lintel_manifest::Error>)> {
    if arguments.environment.cluster {
        return Ok(Default::default());
    }
    let paths = clones.localize(&arguments.resource)?;
    let options = arguments.environment.kustomize.options();
    if arguments.continue_on_fail {
        Ok(Documents::read_valid_objects(&paths, &options)?)
    } else {
        Ok((Documents::read_with(&paths, &options)?, Vec::new()))
    }
}

fn read_policies(
    arguments: &Arguments,
    manifests: &Documents,
    clones: &mut Clones,
) -> anyhow::Result<(PolicySet, PolicySources)> {
    let flags = &arguments.environment;
    let paths = clones.localize(&[arguments.policies.as_slice(), &flags.exception].concat())?;
    let documents = flags.read_documents(&paths)?;
    let mut policies = if arguments.json.is_empty() {
        Policies::compile(documents)?
    } else {
        Policies::for_payloads(documents)?
    };
    if arguments.exceptions_with_resources {
        let exceptions = manifests.map_objects(|mut items| {
            items.retain(|item| item.value.kind() == EXCEPTION_KIND);
            items
        })?;
        policies.add(&exceptions.items)?;
    }
    print_warnings(&policies.warnings);
    if policies.policies.is_empty() {
        bail!("there is no policy in {:?}", arguments.policies);
    }
    Ok(policies.into_parts())
}

fn print_results(
    arguments: &Arguments,
    set: &PolicySet,
    sources: &PolicySources,
    objects: &[EvaluatedObject],
    rows: &[ResultRow],
) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match arguments.output_format {
        ReportFormat::Sarif => writeln!(stdout, "{:#}", sarif::build(rows, sources))?,
        ReportFormat::Junit => junit::write(&mut stdout, rows)?,
        format if arguments.generate_exceptions => {
            for exception in exceptions::build(rows, arguments.generated_exception_ttl) {
                match format {
                    ReportFormat::Json => writeln!(stdout, "{exception}")?,
                    _ => write!(stdout, "---\n{}", yaml::write(&exception))?,
                }
            }
        }
        ReportFormat::Json if arguments.policy_report => {
            writeln!(stdout, "{}", report::build(rows))?;
        }
        ReportFormat::Yaml if arguments.policy_report => {
            write!(stdout, "{}", yaml::write(&report::build(rows)))?;
        }
        _ if arguments.stdin => {
            manifests::write_all(&mut stdout, objects)?;
            let colours = Colours::detect(&io::stderr()).disabled_if(arguments.remove_color);
            text::write(&mut io::stderr().lock(), rows, arguments, colours)?;
        }
        _ => {
            writeln!(stdout, "\n{}", opening_line(set, objects.len()))?;
            if arguments.output.is_none() {
                manifests::write_changed(&mut stdout, objects)?;
            }
            let colours = Colours::detect(&io::stdout()).disabled_if(arguments.remove_color);
            text::write(&mut stdout, rows, arguments, colours)?;
        }
    }
    stdout.flush()
}

fn opening_line(set: &PolicySet, objects: usize) -> String {
    let rules: usize = set.policies().iter().map(|policy| policy.rules.len()).sum();
    let exceptions = match set.exceptions.len() {
        0 => String::new(),
        count => format!(" with {count} exception(s)"),
    };
    format!("Applying {rules} policy rule(s) to {objects} resource(s){exceptions}...")
}

fn exit_code(arguments: &Arguments, rows: &[ResultRow]) -> ExitCode {
    let has = |status| count_status(rows, status) > 0;
    if has(Status::Fail) || has(Status::Error) {
        ExitCode::FAILURE
    } else if has(Status::Warn) || (arguments.warn_no_pass && !has(Status::Pass)) {
        arguments.warn_exit_code.into()
    } else {
        ExitCode::SUCCESS
    }
}
