//! `lintel apply`, with the flags, summary line and exit codes of Kyverno's.

mod live;
mod manifests;
mod report;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::offline::{self, Judge, Judgement, User, Values, World};
use super::terminal::{Colours, Progress, complain};
use crate::bundle::{self, Documents, Item, STDIN};
use crate::engine::{Finding, Status, Verdict};
use crate::object::{Fields, yaml};
use crate::policy::PolicySet;

#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files or folders, or - for standard input
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,

    /// Manifest files or folders, or - for standard input. With --cluster, the names of objects
    #[arg(
        short,
        long,
        alias = "resources",
        value_name = "PATH",
        value_delimiter = ',',
        required_unless_present = "cluster"
    )]
    resource: Vec<PathBuf>,

    /// PolicyException files or folders
    #[arg(short, long, alias = "exceptions", value_name = "PATH", value_delimiter = ',')]
    exception: Vec<PathBuf>,

    /// Also honour the PolicyExceptions among the manifests
    #[arg(long)]
    exceptions_with_resources: bool,

    /// Objects for mutate-existing rules to change, and for generate rules to clone
    #[arg(long, alias = "target-resources", value_name = "PATH", value_delimiter = ',')]
    target_resource: Vec<PathBuf>,

    /// A Values file: variables, lookups and namespace labels
    #[arg(short = 'f', long, value_name = "FILE")]
    values_file: Option<PathBuf>,

    /// Give a variable a value
    #[arg(short, long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    set: Vec<(String, String)>,

    /// A UserInfo file: who is asking
    #[arg(short, long, value_name = "FILE")]
    userinfo: Option<PathBuf>,

    /// Judge the objects of the current cluster, and look things up there. Nothing is changed
    #[arg(short, long)]
    cluster: bool,

    /// With --cluster, only the objects of this namespace
    #[arg(short, long, value_name = "NAME", default_value = "", hide_default_value = true)]
    namespace: String,

    /// With --cluster and --namespace, cluster-scoped objects too
    #[arg(long)]
    cluster_wide_resources: bool,

    /// With --cluster, the kubeconfig to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// With --cluster, the context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// Write mutated and generated objects to this .yaml file, or into this folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Print only the objects on standard output, to pipe into kubectl
    #[arg(short = 'i', long)]
    stdin: bool,

    /// Print a policy report
    #[arg(short, long, conflicts_with_all = ["stdin", "table"])]
    policy_report: bool,

    /// The format of the policy report
    #[arg(long, value_name = "FORMAT", default_value = "yaml")]
    output_format: Format,

    /// Print every result in a table
    #[arg(short, long)]
    table: bool,

    /// Add each result's message to the table
    #[arg(long)]
    detailed_results: bool,

    /// Count failures of Audit rules as warnings
    #[arg(long)]
    audit_warn: bool,

    /// Exit with this code if there are warnings and nothing worse
    #[arg(long, value_name = "CODE", default_value_t = 0)]
    warn_exit_code: u8,

    /// Exit with the code for warnings if nothing passed
    #[arg(long)]
    warn_no_pass: bool,

    /// Print no colour, even on a terminal
    #[arg(long)]
    remove_color: bool,

    /// Accepted for Kyverno's scripts: lintel always goes on
    #[arg(long, hide = true)]
    continue_on_fail: bool,

    #[command(flatten)]
    unsupported: super::test::Unsupported,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into())).ok_or("write NAME=VALUE")
}

/// One line of output: a finding, or one message of a finding that has several.
struct Row<'a> {
    judgement: &'a Judgement<'a>,
    finding: &'a Finding<'a>,
    status: Status,
    /// `None` stands for the finding's own.
    message: Option<&'a str>,
}

impl Row<'_> {
    fn message(&self) -> String {
        self.message.map_or_else(|| self.finding.message(), str::to_owned)
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    arguments.unsupported.refuse()?;
    let manifests = if arguments.cluster { Documents::default() } else { read_manifests(arguments)? };
    let set = read_policies(arguments, &manifests)?;
    let (mut values, user) = (Values::read(arguments.values_file.as_ref())?, User::read(arguments.userinfo.as_ref())?);
    values.global_values.extend(arguments.set.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
    let targets = offline::objects(bundle::read_objects(&arguments.target_resource)?);
    let mut world = World { namespace_labels: values.namespace_labels(), objects: targets, cluster: None };
    let runtime = arguments.cluster.then(super::runtime).transpose()?;
    let live = runtime.as_ref().map(|runtime| runtime.block_on(live::join(arguments, &set, &mut world))).transpose()?;
    let judgements =
        judge(arguments, &Judge { set: &set, values: &values, user: &user, world: &world }, &manifests, live)?;

    let rows = rows(&judgements, arguments.audit_warn);
    print(arguments, &set, &judgements, &rows)?;

    let count = |status| rows.iter().filter(|row| row.status == status).count();
    Ok(match () {
        () if count(Status::Fail) + count(Status::Error) > 0 => ExitCode::FAILURE,
        () if count(Status::Warn) > 0 || arguments.warn_no_pass && count(Status::Pass) == 0 => {
            arguments.warn_exit_code.into()
        }
        () => ExitCode::SUCCESS,
    })
}

/// Each object is let go once it is judged, unless the output needs it.
fn judge<'a>(
    arguments: &Arguments,
    judge: &Judge<'a>,
    manifests: &Documents,
    live: Option<Vec<Value>>,
) -> anyhow::Result<Vec<Judgement<'a>>> {
    let progress = Progress::new(live.as_ref().map_or(manifests.count(), Vec::len), "objects");
    let one = |object| {
        let mut judgement = judge.one(object);
        if judgement.stages.is_empty() && arguments.output.is_none() && !arguments.stdin {
            judgement.object = outline(&judgement.object);
        }
        progress.advance();
        judgement
    };
    if let Some(objects) = live {
        return Ok(objects.into_par_iter().map(one).collect());
    }
    let judged = manifests.objects(|items| {
        progress.split_step(items.len());
        items.into_par_iter().map(|item| one(offline::in_a_namespace(item.value))).collect()
    })?;
    drop(progress);
    judged.warnings.iter().for_each(|warning| complain("warning", warning));
    if judged.items.is_empty() {
        complain("warning", format_args!("there is no object in {:?}", arguments.resource));
    }
    Ok(judged.items)
}

/// As much of an object as a result names.
fn outline(object: &Value) -> Value {
    let metadata = json!({"name": object.name(), "namespace": object.namespace(), "uid": object.uid()});
    json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
}

fn read_manifests(arguments: &Arguments) -> anyhow::Result<Documents> {
    if [&arguments.policies, &arguments.resource].iter().all(|paths| paths.iter().any(|path| path.as_os_str() == STDIN))
    {
        bail!("policies and manifests cannot both come from standard input");
    }
    Ok(Documents::read(&arguments.resource)?)
}

fn read_policies(arguments: &Arguments, manifests: &Documents) -> anyhow::Result<PolicySet> {
    let mut policies = bundle::read_policies(&[&arguments.policies[..], &arguments.exception].concat())?;
    if arguments.exceptions_with_resources {
        let exceptions =
            |items: Vec<Item>| items.into_iter().filter(|it| it.value.kind() == "PolicyException").collect();
        policies.add(&manifests.objects(exceptions)?.items)?;
    }
    policies.warnings.iter().for_each(|warning| complain("warning", warning));
    if policies.policies.is_empty() {
        bail!("there is no policy in {:?}", arguments.policies);
    }
    Ok(policies.into_set())
}

fn rows<'a>(judgements: &'a [Judgement<'a>], audit_warns: bool) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    for (judgement, finding) in
        judgements.iter().flat_map(|judgement| judgement.findings.iter().map(move |it| (judgement, it)))
    {
        let status = if finding.status() == Status::Fail && audit_warns && !finding.enforces {
            Status::Warn
        } else {
            finding.status()
        };
        match &finding.verdict {
            Verdict::Fail(failure) => {
                rows.extend(failure.messages.iter().map(|it| Row { judgement, finding, status, message: Some(it) }))
            }
            _ => rows.push(Row { judgement, finding, status, message: None }),
        }
    }
    rows
}

fn print(arguments: &Arguments, set: &PolicySet, judgements: &[Judgement], rows: &[Row]) -> anyhow::Result<()> {
    if let Some(path) = &arguments.output {
        manifests::save(path, judgements)?;
    }
    let mut stdout = BufWriter::new(io::stdout().lock());
    if arguments.policy_report {
        match (report::of(rows), arguments.output_format) {
            (report, Format::Json) => writeln!(stdout, "{report}")?,
            (report, Format::Yaml) => write!(stdout, "{}", yaml::write(&report))?,
        }
    } else if arguments.stdin {
        manifests::write_all(&mut stdout, judgements)?;
        text::results(&mut io::stderr().lock(), rows, arguments, Colours::of(&io::stderr(), arguments.remove_color))?;
    } else {
        let rules: usize = set.policies().iter().map(|policy| policy.rules.len()).sum();
        writeln!(stdout, "\nApplying {rules} policy rule(s) to {} resource(s)...", judgements.len())?;
        if arguments.output.is_none() {
            manifests::show_changes(&mut stdout, judgements)?;
        }
        text::results(&mut stdout, rows, arguments, Colours::of(&io::stdout(), arguments.remove_color))?;
    }
    Ok(stdout.flush()?)
}
