//! `lintel apply`, with the flags, summary line and exit codes of `kyverno apply`.
//!
//! ```text
//! inputs --evaluate.rs--> EvaluatedObjects --+--> manifests.rs (mutated and generated objects)
//!                                            '--rows.rs--> text.rs, report.rs, sarif.rs, junit.rs
//! ```

mod evaluate;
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
use lintel_manifest::{Documents, PolicySources};
use lintel_object::{Fields, yaml};

use self::evaluate::EvaluatedObject;
use self::rows::{ResultRow, count_status};
use super::offline::{self, Environment, EnvironmentFlags};
use super::terminal::{Colours, print_warnings};
use super::unsupported::UnsupportedFlags;

/// The flags of `lintel apply`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files, folders or kustomizations, or - for standard input
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,

    /// Manifest files, folders or kustomizations, or - for standard input. With --cluster, the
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
        conflicts_with_all = ["resource", "cluster", "stdin", "output"]
    )]
    json: Vec<PathBuf>,

    #[command(flatten)]
    environment: EnvironmentFlags,

    /// Also apply the PolicyExceptions that are among the manifests
    #[arg(long)]
    exceptions_with_resources: bool,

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

    /// Accepted for compatibility with Kyverno. lintel always continues after a failure
    #[arg(long, hide = true)]
    continue_on_fail: bool,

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

impl Arguments {
    /// Whether the output has every object in full, even those that no rule changed.
    fn outputs_all_objects(&self) -> bool {
        self.output.is_some() || self.stdin
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    arguments.unsupported.reject()?;
    let needs_stdout = matches!(
        arguments.output_format,
        ReportFormat::Sarif | ReportFormat::Junit
    );
    if needs_stdout && (arguments.stdin || arguments.table) {
        bail!(
            "a SARIF or JUnit report has standard output to itself; leave out --stdin and --table"
        );
    }
    offline::reject_shared_stdin(&[&arguments.policies, &arguments.resource])?;

    let manifests = if arguments.environment.cluster {
        Documents::default()
    } else {
        Documents::read(&arguments.resource)?
    };
    let (set, sources) = read_policies(arguments, &manifests)?;
    let environment = Environment::new(&arguments.environment)?;
    let objects = evaluate::evaluate_inputs(arguments, &set, &environment, &manifests)?;

    let rows = rows::build(&objects, arguments);
    if let Some(path) = &arguments.output {
        manifests::save(path, &objects)?;
    }
    print_results(arguments, &set, &sources, &objects, &rows)?;
    Ok(exit_code(arguments, &rows))
}

fn read_policies(
    arguments: &Arguments,
    manifests: &Documents,
) -> anyhow::Result<(PolicySet, PolicySources)> {
    let exception_paths = &arguments.environment.exception;
    let paths = [arguments.policies.as_slice(), exception_paths].concat();
    let mut policies = lintel_manifest::read_policies(&paths)?;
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
            let rules: usize = set.policies().iter().map(|policy| policy.rules.len()).sum();
            writeln!(
                stdout,
                "\nApplying {rules} policy rule(s) to {} resource(s)...",
                objects.len()
            )?;
            if arguments.output.is_none() {
                manifests::write_changed(&mut stdout, objects)?;
            }
            let colours = Colours::detect(&io::stdout()).disabled_if(arguments.remove_color);
            text::write(&mut stdout, rows, arguments, colours)?;
        }
    }
    stdout.flush()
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
