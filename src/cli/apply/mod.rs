//! `lintel apply`, with the flags, summary line and exit codes of Kyverno's.

mod junit;
mod manifests;
mod report;
mod sarif;
mod text;

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use lintel_compare::Difference;
use lintel_engine::eval::{Finding, Status, Verdict};
use lintel_engine::model::PolicySet;
use lintel_manifest::{Documents, Item, Location, Origin, PolicySources};
use lintel_object::{FieldPath, Fields, yaml};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::offline::{self, Environment, Flags, ObjectResult};
use super::terminal::{Colours, Progress, complain};

#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files, folders or kustomizations, or - for standard input
    #[arg(required = true, value_name = "POLICY")]
    policies: Vec<PathBuf>,

    /// Manifest files, folders or kustomizations, or - for standard input. With --cluster, the
    /// names of objects
    #[arg(
        short,
        long,
        alias = "resources",
        value_name = "PATH",
        value_delimiter = ',',
        required_unless_present_any = ["cluster", "json"]
    )]
    resource: Vec<PathBuf>,

    /// Files of JSON, for the policies whose `evaluation.mode` is JSON
    #[arg(long, value_name = "FILE", value_delimiter = ',', conflicts_with_all = ["resource", "cluster", "stdin", "output"])]
    json: Vec<PathBuf>,

    #[command(flatten)]
    environment: Flags,

    /// Also honour the PolicyExceptions among the manifests
    #[arg(long)]
    exceptions_with_resources: bool,

    /// With --cluster and --namespace, cluster-scoped objects too
    #[arg(long)]
    cluster_wide_resources: bool,

    /// Write mutated and generated objects to this .yaml file, or into this folder
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Print only the objects on standard output, to pipe into kubectl
    #[arg(short = 'i', long)]
    stdin: bool,

    /// Print a policy report
    #[arg(short, long, conflicts_with_all = ["stdin", "table"])]
    policy_report: bool,

    /// The format of the policy report. With sarif or junit, print that report instead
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
    Sarif,
    Junit,
}

/// One line of output: a finding, or one message of a finding that has several.
struct Row<'a> {
    judgement: &'a ObjectResult<'a>,
    places: &'a Places,
    finding: &'a Finding<'a>,
    status: Status,
    /// `None` stands for the finding's own.
    message: Option<&'a str>,
}

impl Row<'_> {
    fn message(&self) -> String {
        self.message
            .map_or_else(|| self.finding.message(), str::to_owned)
    }

    /// A line for each difference, after its place if the object is from a file.
    fn reasons(&self) -> Vec<String> {
        let line =
            |(difference, reason): (&Difference, String)| match self.places.get(&difference.path) {
                Some(place) => format!("{place}: {reason}"),
                None => reason,
            };
        let lines: Vec<_> = self.finding.differences().into_iter().map(line).collect();
        let whole = self
            .places
            .get(&FieldPath::ROOT)
            .filter(|_| lines.is_empty())
            .map(|place| format!("at {place}"));
        lines.into_iter().chain(whole).collect()
    }
}

/// Where an object with faults, and each field that they name, was written.
type Places = HashMap<FieldPath, Location>;

fn places(judgement: &ObjectResult, origin: &Origin) -> Places {
    let faults = judgement
        .findings
        .iter()
        .filter(|finding| finding.is_failure_or_error());
    let paths = faults.flat_map(|it| {
        it.differences()
            .into_iter()
            .map(|(it, _)| it.path.clone())
            .chain([FieldPath::ROOT])
    });
    paths
        .map(|path| (path.clone(), origin.locate(&path)))
        .collect()
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    arguments.unsupported.refuse()?;
    if matches!(arguments.output_format, Format::Sarif | Format::Junit)
        && (arguments.stdin || arguments.table)
    {
        bail!(
            "a SARIF or JUnit report has standard output to itself; leave out --stdin and --table"
        );
    }
    let flags = &arguments.environment;
    offline::refuse_shared_stdin(&[&arguments.policies, &arguments.resource])?;
    let manifests = if flags.cluster {
        Documents::default()
    } else {
        Documents::read(&arguments.resource)?
    };
    let (set, written) = read_policies(arguments, &manifests)?;
    let environment = Environment::new(flags)?;
    let (judgements, places): (Vec<_>, Vec<_>) = judge(arguments, &set, &environment, &manifests)?
        .into_iter()
        .unzip();

    let rows = rows(&judgements, &places, arguments.audit_warn);
    print(arguments, (&set, &written), &judgements, &rows)?;

    let count = |status| rows.iter().filter(|row| row.status == status).count();
    Ok(if count(Status::Fail) + count(Status::Error) > 0 {
        ExitCode::FAILURE
    } else if count(Status::Warn) > 0 || arguments.warn_no_pass && count(Status::Pass) == 0 {
        arguments.warn_exit_code.into()
    } else {
        ExitCode::SUCCESS
    })
}

/// Each object is let go once it is judged, unless the output needs it.
fn judge<'a>(
    arguments: &Arguments,
    set: &'a PolicySet,
    environment: &'a Environment,
    manifests: &Documents,
) -> anyhow::Result<Vec<(ObjectResult<'a>, Places)>> {
    let judge = environment.evaluator(set);
    let one = |object, origin: Option<Origin>| {
        let mut judgement = judge.one(object);
        if judgement.stages.is_empty() && arguments.output.is_none() && !arguments.stdin {
            judgement.object = outline(&judgement.object);
        }
        let places = origin
            .map(|origin| places(&judgement, &origin))
            .unwrap_or_default();
        (judgement, places)
    };
    if !arguments.json.is_empty() {
        let is_ready = set
            .policies()
            .iter()
            .any(|policy| policy.is_for_json_payloads);
        anyhow::ensure!(
            is_ready,
            "no policy is for JSON; set `spec.evaluation.mode: JSON` in a ValidatingPolicy"
        );
        let one = |file: &PathBuf| {
            Ok((
                judge.payload(&file.to_string_lossy(), &offline::read_payload(file)?),
                Places::new(),
            ))
        };
        return arguments.json.iter().map(one).collect();
    }
    if let Some(live) = &environment.live {
        let is_named = |object: &Value| {
            arguments.resource.is_empty()
                || arguments
                    .resource
                    .iter()
                    .any(|name| name.as_os_str() == object.name())
        };
        let mut judged = Vec::new();
        live.each_page(
            &[set],
            arguments.cluster_wide_resources,
            &environment.world,
            |page| {
                judged.par_extend(
                    page.into_par_iter()
                        .filter(is_named)
                        .map(|object| one(object, None)),
                );
            },
        )?;
        return Ok(judged);
    }
    let progress = Progress::new(manifests.count(), "objects");
    let judged = manifests.map_objects(|items| {
        progress.split_step(items.len());
        let judged = items.into_par_iter().map(|Item { value, origin }| {
            let manifest = (arguments.output.is_some() || arguments.stdin).then(|| value.clone());
            let (mut judgement, places) = one(offline::in_a_namespace(value), Some(origin));
            if let Some(manifest) = manifest {
                let last = judgement
                    .stages
                    .last_mut()
                    .map_or(&mut judgement.object, |(_, object)| object);
                offline::nulls::restore(&manifest, last);
            }
            (judgement, places)
        });
        judged.inspect(|_| progress.advance()).collect()
    })?;
    drop(progress);
    for warning in judged.warnings.iter() {
        complain("warning", warning);
    }
    if judged.items.is_empty() {
        complain(
            "warning",
            format_args!("there is no object in {:?}", arguments.resource),
        );
    }
    Ok(judged.items)
}

/// As much of an object as a result names.
fn outline(object: &Value) -> Value {
    let metadata =
        json!({"name": object.name(), "namespace": object.namespace(), "uid": object.uid()});
    json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata})
}

fn read_policies(
    arguments: &Arguments,
    manifests: &Documents,
) -> anyhow::Result<(PolicySet, PolicySources)> {
    let mut policies = lintel_manifest::read_policies(
        &[&arguments.policies[..], &arguments.environment.exception].concat(),
    )?;
    if arguments.exceptions_with_resources {
        let exceptions = |items: Vec<Item>| {
            items
                .into_iter()
                .filter(|it| it.value.kind() == "PolicyException")
                .collect()
        };
        policies.add(&manifests.map_objects(exceptions)?.items)?;
    }
    for warning in policies.warnings.iter() {
        complain("warning", warning);
    }
    if policies.policies.is_empty() {
        bail!("there is no policy in {:?}", arguments.policies);
    }
    Ok(policies.into_parts())
}

fn rows<'a>(
    judgements: &'a [ObjectResult<'a>],
    places: &'a [Places],
    audit_warns: bool,
) -> Vec<Row<'a>> {
    let mut rows = Vec::new();
    let findings = |(judgement, places): (&'a ObjectResult, _)| {
        judgement
            .findings
            .iter()
            .map(move |it| (judgement, places, it))
    };
    for (judgement, places, finding) in judgements.iter().zip(places).flat_map(findings) {
        let status = if finding.status() == Status::Fail && audit_warns && !finding.enforces {
            Status::Warn
        } else {
            finding.status()
        };
        match &finding.verdict {
            Verdict::Fail(failure) => rows.extend(failure.messages.iter().map(|it| Row {
                judgement,
                places,
                finding,
                status,
                message: Some(it),
            })),
            _ => rows.push(Row {
                judgement,
                places,
                finding,
                status,
                message: None,
            }),
        }
    }
    rows
}

fn print(
    arguments: &Arguments,
    (set, written): (&PolicySet, &PolicySources),
    judgements: &[ObjectResult],
    rows: &[Row],
) -> anyhow::Result<()> {
    if let Some(path) = &arguments.output {
        manifests::save(path, judgements)?;
    }
    let mut stdout = BufWriter::new(io::stdout().lock());
    if arguments.output_format == Format::Sarif {
        writeln!(stdout, "{:#}", sarif::of(rows, written))?;
    } else if arguments.output_format == Format::Junit {
        junit::write(&mut stdout, rows)?;
    } else if arguments.policy_report && arguments.output_format == Format::Json {
        writeln!(stdout, "{}", report::of(rows))?;
    } else if arguments.policy_report {
        write!(stdout, "{}", yaml::write(&report::of(rows)))?;
    } else if arguments.stdin {
        manifests::write_all(&mut stdout, judgements)?;
        text::results(
            &mut io::stderr().lock(),
            rows,
            arguments,
            Colours::of(&io::stderr(), arguments.remove_color),
        )?;
    } else {
        let rules: usize = set.policies().iter().map(|policy| policy.rules.len()).sum();
        writeln!(
            stdout,
            "\nApplying {rules} policy rule(s) to {} resource(s)...",
            judgements.len()
        )?;
        if arguments.output.is_none() {
            manifests::show_changes(&mut stdout, judgements)?;
        }
        text::results(
            &mut stdout,
            rows,
            arguments,
            Colours::of(&io::stdout(), arguments.remove_color),
        )?;
    }
    Ok(stdout.flush()?)
}
