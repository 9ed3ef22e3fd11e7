//! `lintel dryrun`: one evaluation of a ConfigurationPolicy, with upstream's flags, output and exit
//! codes.

mod input;
mod mappings;
mod source;
mod status;
mod style;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;
use lintel_engine::dialect::ocm::ConfigurationPolicy;
use lintel_engine::ocm::{Options, Part, Planner, Report, RetryClass, Update};
use lintel_expr::EvalContext;
use lintel_object::{Fields, ObjectId, yaml};
use serde_json::Value;

use self::source::Source;
use self::style::Colours;

/// How often to start over because an object changed between its read and its dry run.
const MAX_TRIES: usize = 3;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    /// The objects that stand for the cluster: files, folders, or - for standard input
    #[arg(value_name = "PATH")]
    inputs: Vec<PathBuf>,

    /// A ConfigurationPolicy, or a Policy that holds one
    #[arg(short, long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Read the objects from the current cluster. Nothing is changed
    #[arg(long, env = "DRYRUN_FROM_CLUSTER", value_parser = BoolishValueParser::new(), num_args = 0..=1,
        require_equals = true, default_value = "false", default_missing_value = "true", value_name = "BOOL")]
    from_cluster: Option<bool>,

    /// The kinds to know in place of the built-in ones, as `generate` prints them
    #[arg(long, env = "DRYRUN_MAPPINGS_FILE", value_name = "FILE")]
    mappings_file: Option<PathBuf>,

    /// Compare the resulting status with this one. It does not change the exit code
    #[arg(short = 'c', long, value_name = "FILE")]
    desired_status: Option<PathBuf>,

    /// Write the resulting status to this file
    #[arg(long, value_name = "FILE")]
    status_path: Option<PathBuf>,

    /// Write the compliance messages to this file instead
    #[arg(long, value_name = "FILE")]
    messages_path: Option<PathBuf>,

    /// Print how each object differs
    #[arg(long, value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true,
        default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    print_diffs: Option<bool>,

    /// Do not cut long diffs short
    #[arg(long)]
    full_diffs: bool,

    /// Print no colour. Without this there is colour even in a pipe
    #[arg(long)]
    no_colors: bool,

    /// Print what was read, and the diffs of `recordDiff: Log`
    #[arg(long)]
    log: bool,

    /// Append that log to this file
    #[arg(long, value_name = "FILE")]
    log_path: Option<PathBuf>,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the kinds of the current cluster, for --mappings-file
    Generate,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let is_compliant = match arguments.command {
        Some(Command::Generate) => mappings::generate().map(|()| true),
        None => dry_run(arguments),
    };
    let (code, message) = match is_compliant {
        Ok(true) => return Ok(ExitCode::SUCCESS),
        Ok(false) => (2, "policy is NonCompliant".into()),
        Err(error) => (1, format!("{error:#}")),
    };
    writeln!(io::stderr(), "Error: {message}")?;
    Ok(ExitCode::from(code))
}

/// Whether the policy is compliant.
fn dry_run(arguments: &Arguments) -> anyhow::Result<bool> {
    let file = arguments
        .policy
        .as_ref()
        .context("required flag \"policy\" not set; give it with -p FILE")?;
    let (document, policy) = input::policy(file).context("unable to read input policy")?;
    let desired = arguments
        .desired_status
        .as_deref()
        .map(input::status)
        .transpose()?;
    let source = if arguments.from_cluster == Some(true) {
        Source::cluster()?
    } else {
        let kinds = mappings::read(arguments.mappings_file.as_deref())
            .context("unable to read the mappings")?;
        Source::files(
            input::objects(&arguments.inputs, &kinds).context("unable to read input resources")?,
            kinds,
        )
    };
    let options = Options {
        full_diffs: arguments.full_diffs,
        ..Options::default()
    };
    let (report, updates) = evaluate(&policy, &document, options, &source);
    log(arguments, &report)?;
    let is_fatal = |trouble| {
        matches!(
            trouble,
            RetryClass::Read
                | RetryClass::Template
                | RetryClass::UnknownKind
                | RetryClass::Selector
        )
    };
    let mut errors: Vec<_> = report
        .troubles()
        .filter(|(_, trouble, _)| is_fatal(*trouble))
        .map(|(.., text)| text)
        .collect();
    errors.dedup();
    let Some(last) = updates.last().filter(|_| errors.is_empty()) else {
        bail!(
            "unable to complete the dryrun reconcile: {}",
            errors.join("\n")
        );
    };

    let colours = Colours(!arguments.no_colors);
    let mut out = String::new();
    if let Some(desired) = desired {
        out += &(status::compare(&desired, &last.status, colours) + "\n");
    }
    if let Some(path) = &arguments.status_path {
        fs::write(path, yaml::write(&last.status))
            .with_context(|| format!("unable to write {}", path.display()))?;
    }
    if arguments.print_diffs == Some(true) {
        out += "# Diffs:\n";
        out.extend(
            last.status
                .list(&["relatedObjects"])
                .iter()
                .map(|related| diff(related, colours)),
        );
    }
    let messages: String = updates
        .iter()
        .filter_map(|update| Some(format!("{}\n", update.event.as_ref()?)))
        .collect();
    match &arguments.messages_path {
        Some(path) => fs::write(path, messages)
            .with_context(|| format!("unable to write {}", path.display()))?,
        None => out += &format!("# Compliance messages:\n{messages}"),
    }
    io::stdout().write_all(out.as_bytes())?;
    Ok(last.is_compliant())
}

fn evaluate(
    policy: &ConfigurationPolicy,
    document: &Value,
    options: Options,
    source: &Source,
) -> (Report, Vec<Update>) {
    let mut report = Report::default();
    for _ in 0..MAX_TRIES {
        let plan = source.resolve(|cx: &EvalContext| {
            Planner {
                policy,
                cx,
                options,
            }
            .plan(&Part::POLICY, &report)
        });
        report.merge(plan);
        if report
            .troubles()
            .all(|(_, trouble, _)| trouble != RetryClass::Stale)
        {
            break;
        }
    }
    let updates = source.resolve(|cx: &EvalContext| {
        Planner {
            policy,
            cx,
            options,
        }
        .updates(&report, document)
    });
    (report, updates)
}

fn diff(related: &Value, colours: Colours) -> String {
    let ObjectId {
        api_version,
        kind,
        namespace,
        name,
    } = ObjectId::from_object(related.at(&["object"]));
    let slash = if namespace.is_empty() { "" } else { "/" };
    let diff = related.text(&["properties", "diff"]);
    let lines = diff
        .strip_suffix('\n')
        .unwrap_or(diff)
        .split('\n')
        .map(|line| colours.diff_line(line) + "\n");
    format!(
        "{api_version} {kind} {namespace}{slash}{name}:\n{}",
        lines.collect::<String>()
    )
}

fn log(arguments: &Arguments, report: &Report) -> anyhow::Result<()> {
    let reads = report
        .watched()
        .map(|lookup| format!("Read {}\n", source::describe(lookup)));
    let diffs = report
        .diffs_to_log()
        .map(|(id, diff)| format!("{id}: Logging the diff:\n{}\n", diff.trim_end_matches('\n')));
    let text: String = reads.chain(diffs).collect();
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
