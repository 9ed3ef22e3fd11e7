//! `lintel create`: prints skeletons of the files around a policy, with the flags of
//! `kyverno create`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Context;
use lintel_engine::dialect::EXCEPTION_KIND;
use lintel_object::{Fields, yaml};
use serde_json::{Value, json};

const CLI_API_VERSION: &str = "cli.kyverno.io/v1alpha1";
const RESULT: &str = "POLICY,RULE,RESOURCE,NAMESPACE,KIND[,PATCHED[,GENERATED]]";
const ALL_VERBS: [&str; 6] = ["create", "get", "update", "delete", "list", "watch"];

/// The flags of `lintel create`.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    skeleton: Skeleton,

    /// Write to this file [default: standard output]
    #[arg(short, long, value_name = "FILE", global = true)]
    output: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Skeleton {
    /// A kyverno-test.yaml
    Test(Test),
    /// A Values file
    Values(Values),
    /// A UserInfo file
    UserInfo(UserInfo),
    /// A PolicyException
    Exception(Exception),
    /// A ClusterRole that gives lintel more permissions
    ClusterRole(ClusterRole),
    /// The ConfigMap that filters metrics
    MetricsConfig(MetricsConfig),
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let document = match &arguments.skeleton {
        Skeleton::Test(test) => test.build(),
        Skeleton::Values(values) => values.build()?,
        Skeleton::UserInfo(user) => user.build(),
        Skeleton::Exception(exception) => exception.build()?,
        Skeleton::ClusterRole(role) => role.build(),
        Skeleton::MetricsConfig(config) => config.build(),
    };
    let text = yaml::write(&document);
    match &arguments.output {
        Some(file) => {
            fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
        }
        None => Ok(io::stdout().write_all(text.as_bytes())?),
    }
}

#[derive(clap::Args)]
struct Test {
    /// The name of the test
    #[arg(short, long, default_value = "test-name")]
    name: String,
    /// Policy files
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    policy: Vec<String>,
    /// Manifest files
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    resource: Vec<String>,
    /// A Values file
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Option<String>,
    /// A result that must pass
    #[arg(long, value_name = RESULT)]
    pass: Vec<ExpectedResult>,
    /// A result that must fail
    #[arg(long, value_name = RESULT)]
    fail: Vec<ExpectedResult>,
    /// A result that must be skipped
    #[arg(long, value_name = RESULT)]
    skip: Vec<ExpectedResult>,
}

/// An entry of a test's `results`, without its `result`.
#[derive(Clone)]
struct ExpectedResult(Value);

impl FromStr for ExpectedResult {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split(',').collect();
        let (&[policy, rule, name, namespace, kind], files) = match parts.split_first_chunk() {
            Some((required, files)) if files.len() <= 2 => (required, files),
            _ => return Err(format!("write {RESULT}")),
        };
        let resource = if namespace.is_empty() {
            name.into()
        } else {
            format!("{namespace}/{name}")
        };
        let mut entry = json!({"policy": policy, "resources": [resource], "kind": kind});
        let files = ["patchedResources", "generatedResource"]
            .into_iter()
            .zip(files.iter().copied());
        for (field, text) in files.chain([("rule", rule)]) {
            if !text.is_empty() {
                entry.map_mut(&[]).insert(field.into(), text.into());
            }
        }
        Ok(Self(entry))
    }
}

impl Test {
    fn build(&self) -> Value {
        let mut results = Vec::new();
        for (result, entries) in [
            ("pass", &self.pass),
            ("fail", &self.fail),
            ("skip", &self.skip),
        ] {
            for ExpectedResult(entry) in entries {
                let mut entry = entry.clone();
                entry.map_mut(&[]).insert("result".into(), result.into());
                results.push(entry);
            }
        }
        let mut test = json!({
            "apiVersion": CLI_API_VERSION,
            "kind": "Test",
            "metadata": {"name": self.name},
            "policies": self.policy,
            "resources": self.resource,
            "results": results,
        });
        if let Some(file) = &self.values {
            test.map_mut(&[])
                .insert("variables".into(), file.as_str().into());
        }
        test
    }
}

#[derive(clap::Args)]
struct Values {
    /// A value for all policies
    #[arg(short, long, value_name = "NAME=VALUE", value_delimiter = ',')]
    global: Vec<String>,
    /// The labels of a namespace
    #[arg(short, long, value_name = "NAMESPACE,KEY=VALUE...")]
    ns_selector: Vec<String>,
    /// Values for one rule
    #[arg(long, value_name = "POLICY,RULE,NAME=VALUE...")]
    rule: Vec<String>,
    /// Values for one object
    #[arg(long, value_name = "POLICY,RESOURCE,NAME=VALUE...")]
    resource: Vec<String>,
}

impl Values {
    fn build(&self) -> anyhow::Result<Value> {
        let mut namespaces = Vec::new();
        for text in &self.ns_selector {
            let mut parts = text.split(',');
            namespaces.push(json!({"name": parts.next(), "labels": to_map(parts)?}));
        }
        let mut policies = Vec::new();
        for (field, entries) in [("rules", &self.rule), ("resources", &self.resource)] {
            for text in entries {
                let mut parts = text.split(',');
                let policy = parts.next();
                let name = parts
                    .next()
                    .with_context(|| format!("`{text}` names only a policy"))?;
                policies.push(
                    json!({"name": policy, field: [{"name": name, "values": to_map(parts)?}]}),
                );
            }
        }
        Ok(json!({
            "apiVersion": CLI_API_VERSION,
            "kind": "Values",
            "globalValues": to_map(self.global.iter().map(String::as_str))?,
            "namespaceSelector": namespaces,
            "policies": policies,
        }))
    }
}

fn to_map<'a>(
    assignments: impl Iterator<Item = &'a str>,
) -> anyhow::Result<BTreeMap<&'a str, &'a str>> {
    assignments.map(split_assignment).collect()
}

fn split_assignment(text: &str) -> anyhow::Result<(&str, &str)> {
    text.split_once('=')
        .with_context(|| format!("write `{text}` as NAME=VALUE"))
}

#[derive(clap::Args)]
struct UserInfo {
    /// The name of the user
    #[arg(short, long, value_name = "NAME", default_value = "")]
    username: String,
    /// The user's groups
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    group: Vec<String>,
    /// The user's Roles
    #[arg(short, long, value_name = "NAMESPACE:NAME", value_delimiter = ',')]
    role: Vec<String>,
    /// The user's ClusterRoles
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    cluster_role: Vec<String>,
}

impl UserInfo {
    fn build(&self) -> Value {
        json!({
            "apiVersion": CLI_API_VERSION,
            "kind": "UserInfo",
            "clusterRoles": self.cluster_role,
            "roles": self.role,
            "userInfo": {"username": self.username, "groups": self.group},
        })
    }
}

#[derive(clap::Args)]
struct Exception {
    name: String,
    /// The namespace of the exception
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// A policy, and its rules that do not apply
    #[arg(long, value_name = "POLICY,RULE...", required = true)]
    policy_rules: Vec<String>,
    /// A filter of which one must match, with the keys kind, name, namespace and operation
    #[arg(long, value_name = "KEY=VALUE,...")]
    any: Vec<String>,
    /// A filter that must match
    #[arg(long, value_name = "KEY=VALUE,...")]
    all: Vec<String>,
    /// Whether background scans honour the exception
    #[arg(short, long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    background: bool,
}

impl Exception {
    fn build(&self) -> anyhow::Result<Value> {
        let mut exceptions = Vec::new();
        for text in &self.policy_rules {
            let mut parts = text.split(',');
            exceptions
                .push(json!({"policyName": parts.next(), "ruleNames": parts.collect::<Vec<_>>()}));
        }
        let mut document = json!({
            "apiVersion": "kyverno.io/v2",
            "kind": EXCEPTION_KIND,
            "metadata": {"name": self.name},
            "spec": {"background": self.background, "exceptions": exceptions, "match": {}},
        });
        if let Some(namespace) = &self.namespace {
            document
                .map_mut(&["metadata"])
                .insert("namespace".into(), namespace.as_str().into());
        }
        for (field, filters) in [("any", &self.any), ("all", &self.all)] {
            if !filters.is_empty() {
                let filters: anyhow::Result<Value> =
                    filters.iter().map(|text| parse_filter(text)).collect();
                document
                    .map_mut(&["spec", "match"])
                    .insert(field.into(), filters?);
            }
        }
        Ok(document)
    }
}

fn parse_filter(text: &str) -> anyhow::Result<Value> {
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for term in text.split(',') {
        let (key, value) = split_assignment(term)?;
        anyhow::ensure!(
            matches!(key, "kind" | "name" | "namespace" | "operation"),
            "a filter has the keys kind, name, namespace and operation, not `{key}`"
        );
        resources.entry(format!("{key}s")).or_default().push(value);
    }
    Ok(json!({"resources": resources}))
}

#[derive(clap::Args)]
struct ClusterRole {
    name: String,
    /// The API group of the resources, which is "" for the core group
    #[arg(short = 'g', long, value_name = "GROUP")]
    api_groups: String,
    /// The plural names of the resources
    #[arg(long, value_name = "NAME", value_delimiter = ',', required = true)]
    resources: Vec<String>,
    /// The verbs, or `all`
    #[arg(long, value_name = "VERB", value_delimiter = ',', required = true)]
    verbs: Vec<String>,
    /// The controllers of Kyverno whose labels the role gets. lintel honours each of them
    #[arg(long, value_name = "NAME", default_value = "background-controller")]
    controllers: Vec<String>,
}

impl ClusterRole {
    fn build(&self) -> Value {
        let label = |controller| (format!("rbac.kyverno.io/aggregate-to-{controller}"), "true");
        let labels: Value = self.controllers.iter().map(label).collect();
        let verbs = if self.verbs == ["all"] {
            json!(ALL_VERBS)
        } else {
            json!(self.verbs)
        };
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": format!("kyverno-{}-permission", self.name), "labels": labels},
            "rules": [{"apiGroups": [self.api_groups], "resources": self.resources, "verbs": verbs}],
        })
    }
}

#[derive(clap::Args)]
struct MetricsConfig {
    /// The name of the ConfigMap
    #[arg(short, long, default_value = "lintel-metrics")]
    name: String,
    /// The namespace in which lintel runs
    #[arg(long, value_name = "NAME", default_value = "lintel")]
    namespace: String,
    /// The only namespaces to count
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    include: Vec<String>,
    /// Namespaces not to count
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    exclude: Vec<String>,
}

impl MetricsConfig {
    fn build(&self) -> Value {
        let namespaces = json!({"include": self.include, "exclude": self.exclude});
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "data": {"namespaces": namespaces.to_string()},
        })
    }
}
