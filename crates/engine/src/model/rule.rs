//! Compiled rules. They cannot be malformed, and hold nothing that depends on a request.

use lintel_compare::operator::Operator;
use lintel_compare::pattern::Pattern;
use lintel_compare::pod_security::{Exclusion, Level};
use lintel_expr::assertion::Assertion;
use lintel_expr::jmespath::Query;
use lintel_expr::variables::{Expression, Template, Text};
use lintel_object::selector::Selector;
use serde::Deserialize;

use super::{Filter, Filters, RequestParts};
use crate::dialect::cel::{Constraints, Deletion, Mutations, Predicate, Program, Validations};
use crate::dialect::ocm::Configuration;

#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub origin: RuleOrigin,
    pub matches: Filters,
    pub excludes: Filters,
    /// If there are any, they decide which requests count, and `matches` only says which kinds may.
    pub constraints: Vec<Constraints>,
    pub guard: Preconditions,
    pub body: RuleBody,
    /// Where `images` come from, by kind, in place of the container lists.
    pub image_extractors: Vec<(String, ImageExtractor)>,
    /// Whether some variable holds what lintel looked up with its own rights.
    pub has_lookups: bool,
    pub reads: RequestParts,
    /// lintel's own writes do not trigger it.
    pub skip_background_requests: bool,
    /// Extra properties for its results in a report.
    pub report_properties: Vec<(String, Text)>,
}

/// The part of a policy's document from which a rule was compiled.
#[derive(Clone, Debug, PartialEq)]
pub enum RuleOrigin {
    /// The whole `spec`, in a dialect without named rules, or all of `object-templates-raw`.
    Spec,
    /// An entry of `spec.rules`.
    Authored { index: usize },
    /// A copy for Pod controllers of the entry at this index of `spec.rules`. In a dialect without
    /// named rules, the index is 0.
    Autogen { of: usize },
    /// A native policy's `spec`, together with the binding of this name.
    Binding(String),
    /// An entry of `spec.object-templates`.
    Template { index: usize },
}

impl Rule {
    /// A rule that matches nothing yet, and has no preconditions.
    pub(crate) fn new(name: String, origin: RuleOrigin, body: RuleBody) -> Self {
        Self {
            name,
            origin,
            matches: Filters::default(),
            excludes: Filters::default(),
            constraints: Vec::new(),
            guard: Preconditions::default(),
            body,
            image_extractors: Vec::new(),
            has_lookups: false,
            reads: RequestParts::default(),
            skip_background_requests: false,
            report_properties: Vec::new(),
        }
    }

    /// The name of the binding that it was compiled for.
    pub fn binding(&self) -> Option<&str> {
        match &self.origin {
            RuleOrigin::Binding(name) => Some(name),
            _ => None,
        }
    }

    /// Whether its variables need more than the stored object can tell.
    pub fn reads_request(&self) -> bool {
        self.reads.user || self.reads.old_object
    }

    /// Whether only the request can tell that an object was a trigger, or what it called for.
    pub fn needs_request(&self) -> bool {
        self.reads_request() || self.matches.filters.iter().any(Filter::reads_user)
    }

    pub fn generation(&self) -> Option<&Generation> {
        if let RuleBody::Generate(generation) = &self.body {
            Some(generation)
        } else {
            None
        }
    }
}

#[derive(Debug)]
pub enum RuleBody {
    Validate(Validation),
    Mutate(Patch),
    MutateExisting(MutateExisting),
    Generate(Generation),
    Configure(Configuration),
    /// What it matches is deleted, if its preconditions hold for that as `target`.
    Cleanup,
    Delete(Box<Program<Deletion>>),
    /// Always this error.
    Broken(String),
}

impl RuleBody {
    pub fn broken(fault: &lintel_object::FieldError) -> Self {
        Self::Broken(format!(
            "the policy does not compile, so mend or delete it: {fault}"
        ))
    }

    /// Kyverno's word, for metrics.
    pub fn rule_type(&self) -> &'static str {
        match self {
            Self::Cleanup => "cleanup",
            Self::Validate(_) | Self::Broken(_) => "validate",
            Self::Configure(configuration) if !configuration.repairs() => "validate",
            Self::Mutate(_) | Self::MutateExisting(_) | Self::Configure(_) => "mutate",
            Self::Generate(_) => "generate",
            Self::Delete(_) => "delete",
        }
    }
}

/// The variables that a rule, a loop or a target brings, and the conditions for going on.
#[derive(Debug, Default)]
pub struct Preconditions {
    pub context: Vec<ContextEntry>,
    pub preconditions: Conditions,
}

#[derive(Debug, Default)]
pub struct Conditions {
    /// If there is a list, one must hold. So an empty one never does.
    pub any: Option<Vec<Condition>>,
    pub all: Vec<Condition>,
}

#[derive(Debug)]
pub struct Condition {
    /// Its place in its document.
    pub at: lintel_object::FieldPath,
    pub key: Template,
    pub operator: Operator,
    pub value: Template,
    pub message: Text,
}

#[derive(Debug)]
pub struct ContextEntry {
    pub name: String,
    pub source: ContextSource,
    /// `jmesPath`.
    pub then: Option<Expression>,
    pub default: Option<Template>,
}

#[derive(Debug)]
pub enum ContextSource {
    /// Without a value, `then` reads the other variables.
    Variable(Option<Template>),
    ConfigMap {
        namespace: Text,
        name: Text,
    },
    Api {
        path: Text,
        body: Option<Template>,
    },
    Service {
        url: Text,
        body: Option<Template>,
        headers: Vec<(String, Text)>,
        ca_bundle: Text,
    },
    Global(Text),
    /// Only a test's values can answer for it.
    ImageRegistry,
}

#[derive(Debug)]
pub struct ImageExtractor {
    /// The key under `images`.
    pub name: String,
    /// Keys, and `*` for every item, down to the map that holds the image.
    pub path: Vec<String>,
    /// The field of that map that names the image. Without one, its JSON pointer does.
    pub key: String,
    pub value: String,
    pub then: Option<Query>,
}

/// One entry of a `foreach`.
#[derive(Debug)]
pub struct ForEach<B> {
    pub list: Query,
    pub guard: Preconditions,
    pub body: B,
    /// Whether patterns apply to the element. By default they do if it is a map.
    pub element_scope: Option<bool>,
    pub is_descending: bool,
}

#[derive(Debug)]
pub struct Validation {
    pub check: Check,
    pub message: Text,
    pub action: FailureAction,
    /// The first that applies to the namespace wins over `action`.
    pub overrides: Vec<ActionOverride>,
    pub allows_existing_violations: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum FailureAction {
    #[default]
    #[serde(alias = "audit")]
    Audit,
    #[serde(alias = "enforce")]
    Enforce,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ActionOverride {
    pub action: FailureAction,
    /// Left out, it stands for every namespace. An empty list, as a chart may render, names none.
    pub namespaces: Option<Vec<String>>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Debug)]
pub enum Check {
    Pattern(PatternSource),
    AnyPattern(Vec<PatternSource>),
    Deny(Conditions),
    ForEach(Vec<ForEach<Check>>),
    PodSecurity(PodSecurity),
    Assert(Assertion),
    Cel(Box<Program<Validations>>),
    Images(Vec<ImageVerification>),
}

/// An entry of `verifyImages` that has no attestors.
#[derive(Debug)]
pub struct ImageVerification {
    pub references: Vec<String>,
    pub skipped: Vec<String>,
    pub needs_digest: bool,
    /// With nobody to vouch for it, no image can meet this.
    pub needs_signature: bool,
}

#[derive(Debug)]
pub enum PatternSource {
    Fixed(Pattern),
    /// Compiled for each request, once its variables are filled in.
    Variable(Template),
}

#[derive(Debug)]
pub struct PodSecurity {
    pub level: Level,
    pub minor_version: u32,
    /// `level:version`, as written.
    pub label: String,
    pub exclusions: Vec<Exclusion>,
}

#[derive(Debug)]
pub enum Patch {
    Merge(Template),
    Json(Template),
    ForEach(Vec<ForEach<Patch>>),
    Cel(Box<Program<Mutations>>),
}

#[derive(Debug)]
pub struct MutateExisting {
    pub targets: Vec<Target>,
    pub patch: Patch,
    pub runs_on_policy_update: bool,
}

#[derive(Debug)]
pub struct Target {
    pub address: ObjectRef,
    pub selector: Option<Template>,
    pub guard: Preconditions,
}

/// An object's id, with variables.
#[derive(Debug)]
pub struct ObjectRef {
    pub api_version: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

#[derive(Debug)]
pub struct Generation {
    pub outputs: Outputs,
    pub synchronize: bool,
    pub generate_existing: bool,
    pub uses_server_side_apply: bool,
    /// What it made stays when the rule goes.
    pub orphan_on_policy_delete: bool,
    /// What it made goes with its trigger. A rule that lists operations hears of no others.
    pub follows_deletion: bool,
    /// Where it writes and what it clones, as written. Objects from before a change of this are no
    /// longer its own.
    pub target: String,
}

impl Generation {
    pub fn each_output(&self) -> Vec<&Output> {
        match &self.outputs {
            Outputs::One(output) => vec![output],
            Outputs::ForEach(loops) => loops.iter().map(|each| &each.body).collect(),
            Outputs::Cel(_) => Vec::new(),
        }
    }
}

impl Output {
    /// The `apiVersion` and `kind` of what it makes, with `*` for a variable.
    pub fn kinds(&self) -> Vec<(String, String)> {
        let Content::CloneList { kinds, .. } = &self.content else {
            return vec![(
                self.address.api_version.sketch("*"),
                self.address.kind.sketch("*"),
            )];
        };
        let split = |written: String| {
            written
                .rsplit_once('/')
                .map_or((String::new(), written.clone()), |it| {
                    (it.0.into(), it.1.into())
                })
        };
        kinds.iter().map(|kind| split(kind.sketch("*"))).collect()
    }

    pub fn source_namespace(&self) -> Option<&Text> {
        match &self.content {
            Content::Data(_) => None,
            Content::Clone { namespace, .. } | Content::CloneList { namespace, .. } => {
                Some(namespace)
            }
        }
    }
}

#[derive(Debug)]
pub enum Outputs {
    One(Output),
    ForEach(Vec<ForEach<Output>>),
    /// Only evaluation tells what these make.
    Cel(Box<Program<Vec<Predicate>>>),
}

#[derive(Debug)]
pub struct Output {
    pub address: ObjectRef,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Data(Template),
    Clone {
        namespace: Text,
        name: Text,
    },
    /// Each kind is `apiVersion/Kind`.
    CloneList {
        namespace: Text,
        kinds: Vec<Text>,
        selector: Option<Template>,
    },
}
