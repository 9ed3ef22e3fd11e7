//! `lintel impact`: every object judged twice, by the current policies and by the proposed ones.

mod effects;
mod exceptions;
mod output;
mod tally;
mod workload;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use lintel_engine::model::PolicySet;
use lintel_manifest::{Documents, Item, Origin, Policies};
use lintel_object::Fields;
use rayon::prelude::*;
use serde_json::Value;

use self::effects::{Effect, Side};
use self::tally::{ObjectImpact, Tally};
use super::offline::{self, Environment, Flags};
use super::terminal::{Colours, Progress, complain};

/// Apart from 1, which is for errors, and 2, which is for wrong flags.
const GATE_CLOSED: u8 = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// The proposed policies and exceptions: files, folders or kustomizations
    #[arg(value_name = "POLICY", required = true)]
    proposed: Vec<PathBuf>,

    /// The policies that they replace. Without this, the cluster's with --cluster, and otherwise
    /// none
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    current: Vec<PathBuf>,

    /// Take the cluster's policies that are not among the proposed ones to be deleted, and not to
    /// stay
    #[arg(long, requires = "cluster", conflicts_with = "current")]
    prune: bool,

    /// Manifest files, folders or kustomizations, or - for standard input. Without any, the
    /// cluster's objects
    #[arg(
        short,
        long,
        value_name = "PATH",
        value_delimiter = ',',
        required_unless_present = "cluster"
    )]
    resource: Vec<PathBuf>,

    /// Exit with 3 if there is one of these effects
    #[arg(long, value_name = "EFFECT", value_delimiter = ',')]
    fail_on: Vec<Effect>,

    /// Exit with 3 if an exception has expired or lifts nothing
    #[arg(long)]
    fail_on_stale_exceptions: bool,

    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output_format: Format,

    #[command(flatten)]
    environment: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    offline::refuse_shared_stdin(&[&arguments.proposed, &arguments.current, &arguments.resource])?;
    let mut environment = Environment::new(&arguments.environment)?;
    let [(current, current_written), (proposed, written)] =
        read_policies(arguments, &environment)?.map(Policies::into_parts);
    let manifests = Documents::read(&arguments.resource)?;
    let namespaces = |items: Vec<Item>| {
        items
            .into_iter()
            .map(|it| it.value)
            .filter(|it| it.kind() == "Namespace")
            .collect()
    };
    environment.learn_namespaces(&manifests.map_objects(namespaces)?.items);

    let unexcepted = PolicySet::new(proposed.policies().to_vec(), Vec::new());
    let weigh = |object: Value, origin: Option<&Origin>| {
        let mut cx = environment.world.eval_context();
        let mut judged = |set| environment.evaluator(set).knowing(object.clone(), &mut cx);
        let before = Side {
            judgement: judged(&current),
            set: &current,
            written: &current_written,
        };
        let after = Side {
            judgement: judged(&proposed),
            set: &proposed,
            written: &written,
        };
        let exceptions = exceptions::uses(&after.judgement, &proposed, || judged(&unexcepted));
        let changes = effects::between(&before, &after, origin);
        let workload = (!changes.is_empty()).then(|| workload::of(&object, &environment));
        ObjectImpact {
            workload,
            changes,
            exceptions,
        }
    };
    let mut tally = Tally::default();
    match environment
        .live
        .as_ref()
        .filter(|_| arguments.resource.is_empty())
    {
        Some(live) => {
            live.each_page(&[&current, &proposed], false, &environment.world, |page| {
                let in_use = page
                    .into_par_iter()
                    .filter(|object| !workload::is_history(object));
                for it in in_use.map(|object| weigh(object, None)).collect::<Vec<_>>() {
                    tally.add(it);
                }
            })?
        }
        None => {
            let progress = Progress::new(manifests.count(), "objects");
            let one = |item: Item| {
                weigh(
                    offline::as_sent(item.value, &arguments.environment.namespace),
                    Some(&item.origin),
                )
            };
            let judged = manifests.map_objects(|items| {
                progress.split_step(items.len());
                items
                    .into_par_iter()
                    .map(one)
                    .inspect(|_| progress.advance())
                    .collect()
            })?;
            drop(progress);
            for warning in judged.warnings.iter() {
                complain("warning", warning);
            }
            // A gate that has looked at nothing must not open.
            ensure!(
                !judged.items.is_empty(),
                "there is no object in {:?}",
                arguments.resource
            );
            for outcome in judged.items {
                tally.add(outcome);
            }
        }
    }

    let stale = exceptions::stale(
        &proposed,
        &written,
        &tally.exceptions,
        environment.world.eval_context().now,
    );
    let report = tally.into_report(stale);
    let mut stdout = BufWriter::new(io::stdout().lock());
    match arguments.output_format {
        Format::Text => output::text(&mut stdout, &report, Colours::of(&io::stdout(), false))?,
        Format::Json => writeln!(stdout, "{:#}", serde_json::json!(report))?,
        Format::Markdown => output::markdown(&mut stdout, &report)?,
    }
    stdout.flush()?;
    let is_closed = arguments
        .fail_on
        .iter()
        .any(|effect| report.summary.contains_key(effect))
        || arguments.fail_on_stale_exceptions && !report.stale_exceptions.is_empty();
    Ok(if is_closed {
        GATE_CLOSED.into()
    } else {
        ExitCode::SUCCESS
    })
}

/// The current ones and the proposed ones. Exceptions that are given apart belong to both.
fn read_policies(
    arguments: &Arguments,
    environment: &Environment,
) -> anyhow::Result<[Policies; 2]> {
    let mut proposed = lintel_manifest::read_policies(&arguments.proposed)?;
    for warning in proposed.warnings.iter() {
        complain("warning", warning);
    }
    ensure!(
        !proposed.is_empty(),
        "there is no policy or exception in {:?}",
        arguments.proposed
    );
    let mut current = match &environment.live {
        Some(live) if arguments.current.is_empty() => live.policies()?,
        _ => lintel_manifest::read_policies(&arguments.current)?,
    };
    if arguments.current.is_empty() && !arguments.prune {
        proposed.fall_back_on(&current);
    }
    let shared = lintel_manifest::read_policies(&arguments.environment.exception)?;
    for policies in [&mut current, &mut proposed] {
        policies.fall_back_on(&shared);
        // Mutations run in order, and a cluster's order is that of names, whatever the files' is.
        if environment.live.is_some() {
            policies
                .policies
                .sort_by(|left, right| left.key.cmp(&right.key));
        }
    }
    Ok([current, proposed])
}
