//! `lintel impact`: evaluates every object with the current and with the proposed policies, and
//! reports the differences.
//!
//! ```text
//! object --Evaluator, twice--+--> effects.rs ----+--> ObjectImpact --tally.rs--> Report
//!                            +--> exceptions.rs -+                                 |
//!                            '--> workload.rs ---'                             output.rs
//! ```

mod effects;
mod exceptions;
mod output;
mod tally;
mod workload;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use jiff::Timestamp;
use lintel_engine::model::PolicySet;
use lintel_manifest::{Documents, Item, Origin, Policies, PolicySources};
use lintel_object::Fields;
use rayon::prelude::*;
use serde_json::{Value, json};

use self::effects::{Effect, Side};
use self::tally::{ObjectImpact, Report, Tally};
use self::workload::Workload;
use super::offline::{self, ClusterScoped, Environment, EnvironmentFlags, LiveCluster};
use super::terminal::{Colours, Progress, print_warnings};

/// The exit code for the `--fail-on` flags. Errors exit with 1, and usage errors with 2.
const EXIT_CHECK_FAILED: u8 = 3;

/// The flags of `lintel impact`.
#[derive(clap::Args)]
pub struct Arguments {
    /// The proposed policies and exceptions: files, folders or kustomizations
    #[arg(value_name = "POLICY", required = true)]
    proposed: Vec<PathBuf>,

    /// The policies that the proposed ones replace. The default is the cluster's policies with
    /// --cluster, and otherwise none
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    current: Vec<PathBuf>,

    /// Treat the cluster's policies that are not among the proposed ones as deleted
    #[arg(long, requires = "cluster", conflicts_with = "current")]
    prune: bool,

    /// Manifest files, folders or kustomizations, or - for standard input. The default is the
    /// cluster's objects
    #[arg(
        short,
        long,
        value_name = "PATH",
        value_delimiter = ',',
        required_unless_present = "cluster"
    )]
    resource: Vec<PathBuf>,

    /// Exit with 3 if any of these effects occurs
    #[arg(long, value_name = "EFFECT", value_delimiter = ',')]
    fail_on: Vec<Effect>,

    /// Exit with 3 if an exception has expired or has no effect
    #[arg(long)]
    fail_on_stale_exceptions: bool,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output_format: ImpactFormat,

    #[command(flatten)]
    environment: EnvironmentFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ImpactFormat {
    Text,
    Json,
    Markdown,
}

/// The current or the proposed policies.
struct PolicyVersion {
    set: PolicySet,
    sources: PolicySources,
}

impl PolicyVersion {
    fn new(policies: Policies) -> Self {
        let (set, sources) = policies.into_parts();
        Self { set, sources }
    }
}

struct PolicyChange {
    current: PolicyVersion,
    proposed: PolicyVersion,
    /// The proposed policies alone, to find out whether an exception makes a difference.
    without_exceptions: PolicySet,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    offline::reject_shared_stdin(&[&arguments.proposed, &arguments.current, &arguments.resource])?;
    let mut environment = Environment::new(&arguments.environment)?;
    let change = PolicyChange::read(arguments, &environment)?;
    let manifests = arguments.environment.read_documents(&arguments.resource)?;
    let namespaces = manifests.map_objects(|items| {
        let objects = items.into_iter().map(|item| item.value);
        objects
            .filter(|object| object.kind() == "Namespace")
            .collect()
    })?;
    environment.add_namespaces(&namespaces.items);

    let tally = match &environment.live {
        Some(live) if arguments.resource.is_empty() => change.tally_cluster(live, &environment)?,
        _ => change.tally_manifests(&manifests, arguments, &environment)?,
    };
    print_warnings(&environment.cluster.unknown_plurals(&change.proposed.set));
    let stale = exceptions::find_stale(&change.proposed, &tally.exception_uses, Timestamp::now());
    let report = tally.into_report(stale);

    let mut stdout = BufWriter::new(io::stdout().lock());
    match arguments.output_format {
        ImpactFormat::Text => {
            output::write_text(&mut stdout, &report, Colours::detect(&io::stdout()))?
        }
        ImpactFormat::Json => writeln!(stdout, "{:#}", json!(report))?,
        ImpactFormat::Markdown => output::write_markdown(&mut stdout, &report)?,
    }
    stdout.flush()?;
    Ok(exit_code(arguments, &report))
}

fn exit_code(arguments: &Arguments, report: &Report) -> ExitCode {
    let fails_on_effect = arguments
        .fail_on
        .iter()
        .any(|effect| report.summary.contains_key(effect));
    let fails_on_stale = arguments.fail_on_stale_exceptions && !report.stale_exceptions.is_empty();
    if fails_on_effect || fails_on_stale {
        EXIT_CHECK_FAILED.into()
    } else {
        ExitCode::SUCCESS
    }
}

impl PolicyChange {
    /// Reads both versions. The exceptions of `--exception` belong to both.
    fn read(arguments: &Arguments, environment: &Environment) -> anyhow::Result<Self> {
        let flags = &arguments.environment;
        let mut proposed = flags.read_policies(&arguments.proposed)?;
        print_warnings(&proposed.warnings);
        ensure!(
            !proposed.is_empty(),
            "there is no policy or exception in {:?}",
            arguments.proposed
        );
        let mut current = match &environment.live {
            Some(live) if arguments.current.is_empty() => live.read_policies()?,
            _ => flags.read_policies(&arguments.current)?,
        };
        if arguments.current.is_empty() && !arguments.prune {
            proposed.add_missing_from(&current);
        }

        let shared = flags.read_policies(&flags.exception)?;
        for version in [&mut current, &mut proposed] {
            version.add_missing_from(&shared);
            // The order of mutations matters, and a cluster runs its policies in order of name.
            if environment.live.is_some() {
                version
                    .policies
                    .sort_by(|left, right| left.id.cmp(&right.id));
            }
        }

        let proposed = PolicyVersion::new(proposed);
        Ok(Self {
            current: PolicyVersion::new(current),
            without_exceptions: PolicySet::new(proposed.set.policies().to_vec(), Vec::new()),
            proposed,
        })
    }

    fn tally_cluster(
        &self,
        live: &LiveCluster,
        environment: &Environment,
    ) -> anyhow::Result<Tally> {
        let mut tally = Tally::default();
        let on_page = |page: Vec<Value>| {
            let impacts: Vec<_> = page
                .into_par_iter()
                .filter(|object| !workload::is_old_revision(object))
                .map(|object| self.impact_on(&object, None, environment))
                .collect();
            for impact in impacts {
                tally.add(impact);
            }
        };
        let sets = [&self.current.set, &self.proposed.set];
        let cluster_scoped = ClusterScoped::UnlessNamespaceIsSet;
        live.for_each_page(&sets, cluster_scoped, &environment.cluster, on_page)?;
        Ok(tally)
    }

    fn tally_manifests(
        &self,
        manifests: &Documents,
        arguments: &Arguments,
        environment: &Environment,
    ) -> anyhow::Result<Tally> {
        let progress = Progress::new(manifests.count(), "objects");
        let evaluate = |item: Item| {
            let namespace = &arguments.environment.namespace;
            let object = offline::prepare_like_kubectl(item.value, namespace);
            let impact = self.impact_on(&object, Some(&item.origin), environment);
            progress.advance();
            impact
        };
        let impacts = manifests.map_objects(|items| {
            progress.split_step(items.len());
            items.into_par_iter().map(evaluate).collect()
        })?;
        // Clears the bar before any warning is printed.
        drop(progress);

        print_warnings(&impacts.warnings);
        // A CI check must not pass because it was given no objects.
        ensure!(
            !impacts.items.is_empty(),
            "there is no object in {:?}",
            arguments.resource
        );
        let mut tally = Tally::default();
        for impact in impacts.items {
            tally.add(impact);
        }
        Ok(tally)
    }

    fn impact_on(
        &self,
        object: &Value,
        origin: Option<&Origin>,
        environment: &Environment,
    ) -> ObjectImpact {
        // The evaluations share a context, so that only the policies can make them differ.
        let mut cx = environment.cluster.eval_context();
        let mut evaluate = |set| {
            environment
                .evaluator(set)
                .evaluate_in(object.clone(), &mut cx)
        };
        let before = Side {
            result: evaluate(&self.current.set),
            policies: &self.current,
        };
        let after = Side {
            result: evaluate(&self.proposed.set),
            policies: &self.proposed,
        };
        let exception_uses = exceptions::find_uses(&after.result, &self.proposed.set, || {
            evaluate(&self.without_exceptions)
        });

        let changes = effects::compare(&before, &after, origin);
        let workload = (!changes.is_empty()).then(|| Workload::find(object, environment));
        ObjectImpact {
            workload,
            changes,
            exception_uses,
        }
    }
}
