//! `lintel dryrun`: evaluates a ConfigurationPolicy once, with the flags, output and exit codes of
//! Open Cluster Management's `dryrun`.
//!
//! ```text
//! policy (input.rs) -------------------------------------+--Planner--> status and messages
//! objects (input.rs), kinds (mappings.rs) --> source.rs --+                 '--> status.rs
//! ```
//!
//! `source.rs` can also read a real cluster. `style.rs` has the colours.

mod input;
mod mappings;
mod source;
mod status;
mod style;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;
use lintel_engine::model::ocm::ConfigurationPolicy;
use lintel_engine::ocm::{Options, Part, Planner, Report, RetryClass, StatusUpdate};
use lintel_object::{Fields, ObjectId, yaml};
use serde_json::Value;

use self::mappings::Mappings;
use self::source::{Connection, LookupSource};
use self::style::OcmColours;

/// How often to evaluate if an object keeps changing between its read and its dry-run update.
const MAX_ATTEMPTS: usize = 3;

const EXIT_NONCOMPLIANT: u8 = 2;

/// The flags of `lintel dryrun`.
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    /// The objects to use instead of a cluster: files, folders, or - for standard input
    #[arg(value_name = "PATH")]
    inputs: Vec<PathBuf>,

    /// A ConfigurationPolicy, or a Policy that contains one
    #[arg(short, long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Read the objects from the current cluster. Nothing is changed
    #[arg(
        long,
        env = "DRYRUN_FROM_CLUSTER",
        value_parser = BoolishValueParser::new(),
        num_args = 0..=1,
        require_equals = true,
        default_value = "false",
        default_missing_value = "true",
        value_name = "BOOL"
    )]
    from_cluster: Option<bool>,

    /// The API mappings to use instead of the built-in ones, in the format that `generate` prints
    #[arg(long, env = "DRYRUN_MAPPINGS_FILE", value_name = "FILE")]
    mappings_file: Option<PathBuf>,

    /// Compare the resulting status with the one in this file. This does not affect the exit code
    #[arg(short = 'c', long, value_name = "FILE")]
    desired_status: Option<PathBuf>,

    /// Write the resulting status to this file
    #[arg(long, value_name = "FILE")]
    status_path: Option<PathBuf>,

    /// Write the compliance messages to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    messages_path: Option<PathBuf>,

    /// Print a diff for each object
    #[arg(
        long,
        value_parser = BoolishValueParser::new(),
        num_args = 0..=1,
        require_equals = true,
        default_value = "true",
        default_missing_value = "true",
        value_name = "BOOL"
    )]
    print_diffs: Option<bool>,

    /// Do not truncate long diffs
    #[arg(long)]
    full_diffs: bool,

    /// Do not use colours. By default they are used even in a pipe
    #[arg(long)]
    no_colors: bool,

    /// Print a log of the objects that were read, and the diffs of `recordDiff: Log`
    #[arg(long)]
    log: bool,

    /// Append the log to this file
    #[arg(long, value_name = "FILE")]
    log_path: Option<PathBuf>,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the API mappings of the current cluster, for --mappings-file
    Generate,
}

/// Prints errors itself, because they must have OCM's format.
pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let is_success = match arguments.command {
        Some(Command::Generate) => mappings::print_cluster_mappings().map(|()| true),
        None => dry_run(arguments),
    };
    let (code, message) = match is_success {
        Ok(true) => return Ok(ExitCode::SUCCESS),
        Ok(false) => (EXIT_NONCOMPLIANT.into(), "policy is NonCompliant".into()),
        Err(error) => (ExitCode::FAILURE, format!("{error:#}")),
    };
    writeln!(io::stderr(), "Error: {message}")?;
    Ok(code)
}

/// Returns whether the policy is compliant.
fn dry_run(arguments: &Arguments) -> anyhow::Result<bool> {
    let file = arguments
        .policy
        .as_ref()
        .context("required flag \"policy\" not set; give it with -p FILE")?;
    let (document, policy) = input::read_policy(file).context("unable to read input policy")?;
    let desired_status = match &arguments.desired_status {
        Some(file) => Some(input::read_status(file)?),
        None => None,
    };
    let source = lookup_source(arguments)?;

    let options = Options {
        full_diffs: arguments.full_diffs,
        ..Options::default()
    };
    let (report, updates) = evaluate(&policy, &document, options, &source);
    write_log(arguments, &report)?;
    let errors = fatal_errors(&report);
    let last = match updates.last() {
        Some(last) if errors.is_empty() => last,
        _ => bail!(
            "unable to complete the dryrun reconcile: {}",
            errors.join("\n")
        ),
    };

    let colours = OcmColours {
        is_enabled: !arguments.no_colors,
    };
    let mut output = String::new();
    if let Some(desired) = desired_status {
        output += &status::compare(&desired, &last.status, colours);
        output.push('\n');
    }
    if let Some(path) = &arguments.status_path {
        write_file(path, &yaml::write(&last.status))?;
    }
    if arguments.print_diffs == Some(true) {
        output += "# Diffs:\n";
        for related in last.status.list(&["relatedObjects"]) {
            output += &format_diff(related, colours);
        }
    }
    let messages = compliance_messages(&updates);
    match &arguments.messages_path {
        Some(path) => write_file(path, &messages)?,
        None => output += &format!("# Compliance messages:\n{messages}"),
    }
    io::stdout().write_all(output.as_bytes())?;
    Ok(last.is_compliant())
}

fn lookup_source(arguments: &Arguments) -> anyhow::Result<LookupSource> {
    if arguments.from_cluster == Some(true) {
        return Ok(LookupSource::Cluster(Connection::open()?.into()));
    }
    let mappings = Mappings::load(arguments.mappings_file.as_deref())
        .context("unable to read the mappings")?;
    let objects = input::read_objects(&arguments.inputs, &mappings)
        .context("unable to read input resources")?;
    Ok(LookupSource::Files { objects, mappings })
}

/// Returns the report, and the status updates that a controller would publish for it.
fn evaluate(
    policy: &ConfigurationPolicy,
    document: &Value,
    options: Options,
    source: &LookupSource,
) -> (Report, Vec<StatusUpdate>) {
    let mut report = Report::default();
    for _ in 0..MAX_ATTEMPTS {
        let plan = source.resolve(|cx| {
            let planner = Planner {
                policy,
                cx,
                options,
            };
            planner.plan(&Part::POLICY, &report)
        });
        report.merge(plan);
        let is_stale = report
            .errors()
            .any(|(_, class, _)| class == RetryClass::Stale);
        if !is_stale {
            break;
        }
    }
    let updates = source.resolve(|cx| {
        let planner = Planner {
            policy,
            cx,
            options,
        };
        planner.status_updates(&report, document)
    });
    (report, updates)
}

/// The errors that fail the command. Other errors only appear in the policy's status.
fn fatal_errors(report: &Report) -> Vec<&str> {
    let mut errors = Vec::new();
    for (_, class, message) in report.errors() {
        match class {
            RetryClass::Read
            | RetryClass::Template
            | RetryClass::UnknownKind
            | RetryClass::Selector => errors.push(message),
            RetryClass::Stale | RetryClass::Refused | RetryClass::Invalid => {}
        }
    }
    errors.dedup();
    errors
}

fn compliance_messages(updates: &[StatusUpdate]) -> String {
    updates
        .iter()
        .filter_map(|update| update.event.as_ref())
        .map(|event| format!("{event}\n"))
        .collect()
}

/// Formats an entry of `status.relatedObjects`.
fn format_diff(related: &Value, colours: OcmColours) -> String {
    let ObjectId {
        api_version,
        kind,
        namespace,
        name,
    } = ObjectId::from_object(related.at(&["object"]));
    let slash = if namespace.is_empty() { "" } else { "/" };
    let mut text = format!("{api_version} {kind} {namespace}{slash}{name}:\n");

    // Unlike `lines`, this gives one empty line for an empty diff.
    let diff = related.text(&["properties", "diff"]);
    for line in diff.strip_suffix('\n').unwrap_or(diff).split('\n') {
        text += &colours.diff_line(line);
        text.push('\n');
    }
    text
}

fn write_log(arguments: &Arguments, report: &Report) -> anyhow::Result<()> {
    let mut text = String::new();
    for lookup in report.watched_lookups() {
        text += &format!("Read {}\n", source::describe(lookup));
    }
    for (id, diff) in report.diffs_to_log() {
        text += &format!("{id}: Logging the diff:\n{}\n", diff.trim_end_matches('\n'));
    }

    if let Some(path) = &arguments.log_path {
        let file = OpenOptions::new().append(true).create(true).open(path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("unable to write {}", path.display()))?;
    }
    if arguments.log {
        io::stdout().write_all(text.as_bytes())?;
    }
    Ok(())
}

fn write_file(path: &Path, text: &str) -> anyhow::Result<()> {
    fs::write(path, text).with_context(|| format!("unable to write {}", path.display()))
}
