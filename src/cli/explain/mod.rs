//! `lintel explain`: evaluates a request with a tracer attached, and shows what decided each rule.
//!
//! ```text
//! inputs --requests.rs--> requests --Evaluator--> findings and traces
//!     --rule.rs--> Explanation (explanation.rs) --> JSON, or text.rs
//! ```

mod explanation;
mod requests;
mod rule;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use lintel_manifest::Policies;
use lintel_object::glob;
use serde_json::json;

use self::explanation::{Explanation, RuleExplanation};
use super::offline::{self, Environment, EnvironmentFlags};
use super::terminal::{Colours, print_warnings};

const NAMESPACE_HELP: &str = "The namespace of KIND/NAME, and of manifests that have none";

/// The flags of `lintel explain`.
#[derive(clap::Args)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
pub struct Arguments {
    /// Policy files, folders or kustomizations. With --cluster, the default is the cluster's
    /// policies
    #[arg(value_name = "POLICY", required_unless_present = "cluster")]
    policies: Vec<PathBuf>,

    /// Manifests or captured AdmissionReviews, or - for standard input. With --cluster, KIND/NAME
    /// names an object in the cluster
    #[arg(
        short,
        long,
        value_name = "PATH",
        value_delimiter = ',',
        required = true
    )]
    resource: Vec<PathBuf>,

    /// Show only the policies or rules with this name, which may have wildcards
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output_format: ExplainFormat,

    #[command(flatten)]
    environment: EnvironmentFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExplainFormat {
    Text,
    Json,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    offline::reject_shared_stdin(&[&arguments.policies, &arguments.resource])?;
    let mut environment = Environment::new(&arguments.environment)?;
    let (set, sources) = read_policies(arguments, &environment)?.into_parts();
    let inputs = requests::read_inputs(&arguments.resource, &arguments.environment, &environment)?;
    environment.add_namespaces(inputs.iter().map(|input| &input.document));

    let evaluator = environment.evaluator(&set);
    let mut explanations = Vec::new();
    for input in inputs {
        let namespace = &arguments.environment.namespace;
        let request = input.into_request(namespace, &evaluator, &environment)?;
        let mut explanation = Explanation::new(request, &evaluator, &sources, &environment);
        if !arguments.only.is_empty() {
            explanation
                .rules
                .retain(|rule| is_selected(rule, &arguments.only));
        }
        explanations.push(explanation);
    }
    print_warnings(&environment.cluster.unknown_plurals(&set));
    ensure!(
        explanations
            .iter()
            .any(|explanation| !explanation.rules.is_empty()),
        "no policy or rule is named {}",
        arguments.only.join(" or ")
    );

    let mut stdout = BufWriter::new(io::stdout().lock());
    match arguments.output_format {
        ExplainFormat::Json => writeln!(stdout, "{:#}", json!(explanations))?,
        ExplainFormat::Text => {
            text::write(&mut stdout, &explanations, Colours::detect(&io::stdout()))?
        }
    }
    Ok(stdout.flush()?)
}

fn read_policies(arguments: &Arguments, environment: &Environment) -> anyhow::Result<Policies> {
    let exception_paths = &arguments.environment.exception;
    let paths = [arguments.policies.as_slice(), exception_paths].concat();
    let mut policies = arguments.environment.read_policies(&paths)?;
    if arguments.policies.is_empty()
        && let Some(live) = &environment.live
    {
        policies.add_missing_from(&live.read_policies()?);
    }
    print_warnings(&policies.warnings);

    if policies.policies.is_empty() {
        if arguments.policies.is_empty() {
            bail!("the cluster has no policy; name some files");
        }
        bail!("there is no policy in {:?}", arguments.policies);
    }
    Ok(policies)
}

/// Whether one of the `--only` patterns matches the rule or its policy.
fn is_selected(rule: &RuleExplanation, patterns: &[String]) -> bool {
    let matches = |name: &str| glob::any_matches(patterns, name);
    let policy = &rule.policy;
    // The output may show a policy as `Kind:name`, and the name alone then selects it too.
    matches(&rule.rule)
        || matches(policy.storage_key())
        || matches(&policy.qualified_name())
        || (policy.kind().is_in_storage_key() && matches(policy.name()))
}
