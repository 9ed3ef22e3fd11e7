//! `lintel explain`: the real evaluation of one request, with a tracer attached.

mod account;
mod text;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{bail, ensure};
use lintel_engine::eval::Request;
use lintel_manifest::{Item, Origin, STDIN};
use lintel_object::{FieldError, FieldPath, Fields, glob, kinds};
use serde_json::{Value, json};

use self::account::Account;
use super::offline::{self, Environment, Flags};
use super::terminal::{Colours, complain};

#[derive(clap::Args)]
#[command(mut_arg("namespace", |it| it.help("The namespace of KIND/NAME, and of manifests that name none")))]
pub struct Arguments {
    /// Policy files, folders or kustomizations. With --cluster and none, the cluster's
    #[arg(value_name = "POLICY", required_unless_present = "cluster")]
    policies: Vec<PathBuf>,

    /// Manifests or captured AdmissionReviews, or - for standard input. With --cluster, also
    /// KIND/NAME
    #[arg(
        short,
        long,
        value_name = "PATH",
        value_delimiter = ',',
        required = true
    )]
    resource: Vec<PathBuf>,

    /// Show only the policies or rules of this name, which may have wildcards
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,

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
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let flags = &arguments.environment;
    offline::refuse_shared_stdin(&[&arguments.policies, &arguments.resource])?;
    let mut environment = Environment::new(flags)?;
    let mut policies =
        lintel_manifest::read_policies(&[&arguments.policies[..], &flags.exception].concat())?;
    if let Some(live) = environment
        .live
        .as_ref()
        .filter(|_| arguments.policies.is_empty())
    {
        policies.fall_back_on(&live.policies()?);
    }
    for warning in policies.warnings.iter() {
        complain("warning", warning);
    }
    match (policies.policies.is_empty(), arguments.policies.is_empty()) {
        (true, true) => bail!("the cluster has no policy; name some files"),
        (true, false) => bail!("there is no policy in {:?}", arguments.policies),
        (false, _) => {}
    }
    let (set, written) = policies.into_parts();
    let subjects = subjects(arguments, &environment)?;
    environment.learn_namespaces(subjects.iter().map(|(value, _)| value));

    let judge = environment.evaluator(&set);
    let mut accounts = Vec::new();
    for (value, origin) in subjects {
        let (request, origin) = match origin {
            Some(origin) if value.kind() == "AdmissionReview" => {
                captured(value, &origin, &environment)?
            }
            Some(origin) => (
                judge.creation(offline::as_sent(value, &flags.namespace)),
                Some(origin),
            ),
            None => (judge.creation(value), None),
        };
        let mut account = Account::of(request, origin.as_ref(), &judge, &written, &environment);
        let is_named = |name: &str| glob::any_matches(&arguments.only, name);
        account.rules.retain(|it| {
            arguments.only.is_empty()
                || is_named(&it.policy)
                || it
                    .policy
                    .split_once(':')
                    .is_some_and(|(_, name)| is_named(name))
                || set
                    .find(&it.policy)
                    .is_some_and(|policy| is_named(&policy.title()))
                || is_named(&it.rule)
        });
        accounts.push(account);
    }
    ensure!(
        accounts.iter().any(|it| !it.rules.is_empty()),
        "no policy or rule is named {}",
        arguments.only.join(" or ")
    );

    let mut stdout = BufWriter::new(io::stdout().lock());
    match arguments.output_format {
        Format::Json => writeln!(stdout, "{:#}", json!(accounts))?,
        Format::Text => text::write(&mut stdout, &accounts, Colours::of(&io::stdout(), false))?,
    }
    Ok(stdout.flush()?)
}

/// The objects and reviews that are asked about. One from the cluster has no origin.
fn subjects(
    arguments: &Arguments,
    environment: &Environment,
) -> anyhow::Result<Vec<(Value, Option<Origin>)>> {
    let is_file =
        |path: &&PathBuf| environment.live.is_none() || path.as_os_str() == STDIN || path.exists();
    let (files, names): (Vec<_>, Vec<_>) = arguments.resource.iter().partition(is_file);
    let bundle = lintel_manifest::read_objects(&files)?;
    for warning in bundle.warnings.iter() {
        complain("warning", warning);
    }
    let mut subjects: Vec<_> = bundle
        .items
        .into_iter()
        .map(|Item { value, origin }| (value, Some(origin)))
        .collect();
    for (live, name) in environment
        .live
        .iter()
        .flat_map(|live| names.iter().map(move |name| (live, name)))
    {
        subjects.push((live.get(&name.to_string_lossy())?, None));
    }
    ensure!(
        !subjects.is_empty(),
        "there is no object in {:?}",
        arguments.resource
    );
    Ok(subjects)
}

/// The request of an AdmissionReview, and where its object is written.
fn captured(
    mut review: Value,
    origin: &Origin,
    environment: &Environment,
) -> anyhow::Result<(Value, Option<Origin>)> {
    let at = FieldPath::from_keys(&["request"]);
    let mut request = review.remove_at(&[], "request").unwrap_or_default();
    if Request::new(&request).is_none_or(|request| request.subject().is_null()) {
        bail!(origin.error_at_line(&FieldError::new(
            &at,
            "a review needs a `request` with an `operation` and an object"
        )));
    }
    // Rules name a subresource by its parent's kind.
    let [group, version, plural] =
        ["group", "version", "resource"].map(|part| request.text(&["resource", part]));
    let built_in = || Some(kinds::by_plural(group, plural)?.kind.to_owned());
    let parent = environment
        .live
        .as_ref()
        .and_then(|live| live.kind_of(group, version, plural))
        .or_else(built_in);
    let parent = parent.filter(|_| !request.text(&["subResource"]).is_empty());
    let parent = parent.map(|kind| {
        (
            "kind".into(),
            json!({"group": group, "version": version, "kind": kind}),
        )
    });
    let object = if request.at(&["object"]).is_null() {
        "oldObject"
    } else {
        "object"
    };
    let fields = request.map_mut(&[]);
    fields.extend(parent);
    for (key, value) in environment
        .user
        .fields()
        .into_iter()
        .chain([("uid".into(), "".into())])
    {
        fields.entry(key).or_insert(value);
    }
    Ok((request, Some(origin.at(&at.key(object)))))
}
