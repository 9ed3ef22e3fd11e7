//! Compiled rules. The types follow the fields of a Kyverno rule, with every expression compiled.

use lintel_compare::merge::Extent;
use lintel_compare::operator::Operator;
use lintel_compare::pattern::Pattern;
use lintel_compare::pod_security::{Exclusion, Level};
use lintel_expr::assertion::Assertion;
use lintel_expr::cel::Uses;
use lintel_expr::jmespath::Query;
use lintel_expr::variables::{Expression, Template, Text};
use lintel_object::kinds::KindSelector;
use lintel_object::partial::Selection;
use lintel_object::selector::Selector;
use lintel_object::{FieldError, FieldPath};
use serde::Deserialize;

use super::cel::{Deletion, Generators, Mutations, Program, TargetSource, Validations};
use super::constraints::Constraints;
use super::images::{Credentials, ImageValidations, ImageVerification, ManifestVerification};
use super::ocm::AdmissionRule;
use super::{Filter, Filters, RequestParts};

/// One rule: which requests it matches, and what it does with them.
#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub origin: RuleOrigin,
    pub matches: Filters,
    pub excludes: Filters,
    /// The policy's `matchConstraints`, followed by its binding's `matchResources`. If there are
    /// any, they decide which requests match, and `matches` serves only the index of kinds.
    pub constraints: Vec<Constraints>,
    pub guard: Preconditions,
    pub body: RuleBody,
    /// By kind, where the `images` variable comes from instead of the container lists.
    pub image_extractors: Vec<(String, ImageExtractor)>,
    /// Whether a variable may hold data that lintel fetched with its own permissions, which the
    /// requester might not be allowed to see.
    pub has_lookups: bool,
    pub reads: RequestParts,
    /// The parts of the request's objects that it may read. Only classic validate rules narrow this.
    pub selection: Selection,
    /// The parts of the request's object that it may change. Only classic mutate rules narrow this.
    pub changes: Extent,
    /// Whether lintel's own writes are kept from triggering it.
    pub skip_background_requests: bool,
    /// `reportProperties`.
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

/// When a rule is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    Mutate,
    /// The mutating webhook's last step, in which validate rules that need a registry verify and
    /// pin images. They are evaluated again in the next phase, which sees the final object.
    VerifyImages,
    Validate,
    /// Generate and mutate-existing rules, which a request only triggers.
    Background,
    /// Rules that run on a schedule, over existing objects.
    Delete,
}

impl Phase {
    pub const ALL: [Self; 5] = [
        Self::Mutate,
        Self::VerifyImages,
        Self::Validate,
        Self::Background,
        Self::Delete,
    ];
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
            selection: Selection::Whole,
            changes: Extent::Whole,
            skip_background_requests: false,
            report_properties: Vec::new(),
        }
    }

    /// The phase that gives the rule's final result.
    pub fn phase(&self) -> Phase {
        match &self.body {
            RuleBody::Mutate(_) => Phase::Mutate,
            RuleBody::Configure(configuration) if configuration.repairs() => Phase::Mutate,
            RuleBody::Validate(_) | RuleBody::Configure(_) | RuleBody::Broken(_) => Phase::Validate,
            RuleBody::MutateExisting(_) | RuleBody::Generate(_) => Phase::Background,
            RuleBody::Delete(_) | RuleBody::Cleanup => Phase::Delete,
        }
    }

    pub fn runs_in(&self, phase: Phase) -> bool {
        if phase != Phase::VerifyImages {
            return self.phase() == phase;
        }
        match self.check() {
            Some(Check::Images(entries)) => entries.iter().any(ImageVerification::needs_registry),
            Some(Check::ImagesInCel(program)) => program.body.demands.pins_digest,
            _ => false,
        }
    }

    /// What it checks, if it is a validate rule.
    pub fn check(&self) -> Option<&Check> {
        match &self.body {
            RuleBody::Validate(validation) => Some(&validation.check),
            _ => None,
        }
    }

    /// Whether its failure or error can deny a request, in at least one namespace.
    pub fn may_deny(&self) -> bool {
        match &self.body {
            RuleBody::Validate(validation) => {
                let mut overrides = validation.overrides.iter();
                validation.action == FailureAction::Enforce
                    || overrides.any(|entry| entry.action == FailureAction::Enforce)
            }
            RuleBody::Mutate(_) | RuleBody::Broken(_) => true,
            RuleBody::Configure(configuration) => configuration.denies(),
            RuleBody::Generate(_)
            | RuleBody::MutateExisting(_)
            | RuleBody::Delete(_)
            | RuleBody::Cleanup => false,
        }
    }

    /// The name of the binding that it was compiled for.
    pub fn binding(&self) -> Option<&str> {
        match &self.origin {
            RuleOrigin::Binding(name) => Some(name),
            _ => None,
        }
    }

    /// Whether its expressions read the requester or the old object, which only an admission
    /// request has.
    pub fn reads_request(&self) -> bool {
        self.reads.user || self.reads.old_object
    }

    /// Whether it cannot be evaluated from an existing object alone, because of its expressions or
    /// because it matches by user.
    pub fn needs_request(&self) -> bool {
        self.reads_request() || self.matches.filters.iter().any(Filter::reads_user)
    }

    pub fn generation(&self) -> Option<&Generation> {
        match &self.body {
            RuleBody::Generate(generation) => Some(generation),
            _ => None,
        }
    }

    /// What its CEL expressions may read, if it has any.
    pub fn cel_uses(&self) -> Option<&Uses> {
        match &self.body {
            RuleBody::Validate(Validation {
                check: Check::Cel(program),
                ..
            }) => Some(&program.uses),
            RuleBody::Validate(Validation {
                check: Check::ImagesInCel(program),
                ..
            }) => Some(&program.uses),
            RuleBody::Mutate(Patch::Cel(program))
            | RuleBody::MutateExisting(MutateExisting {
                patch: Patch::Cel(program),
                ..
            }) => Some(&program.uses),
            RuleBody::Generate(Generation {
                outputs: Outputs::Cel(program),
                ..
            }) => Some(&program.uses),
            RuleBody::Delete(program) => Some(&program.uses),
            _ => None,
        }
    }

    /// The kinds whose objects it may change.
    pub(super) fn mutated_kinds(&self) -> Vec<KindSelector> {
        match &self.body {
            RuleBody::MutateExisting(mutation) => mutation.target_kinds(),
            _ if self.phase() == Phase::Mutate => self.matches.kinds().cloned().collect(),
            _ => Vec::new(),
        }
    }
}

/// What a rule does with the requests that it matches.
#[derive(Debug)]
pub enum RuleBody {
    Validate(Validation),
    Mutate(Patch),
    MutateExisting(MutateExisting),
    Generate(Generation),
    /// A ConfigurationPolicy's template, at admission.
    Configure(AdmissionRule),
    /// A cleanup policy. A matching object is deleted if the rule's preconditions hold with that
    /// object as `target`.
    Cleanup,
    /// A DeletingPolicy.
    Delete(Box<Program<Deletion>>),
    /// A rule of a policy that does not compile. It always gives this error.
    Broken(String),
}

impl RuleBody {
    pub fn broken(error: &FieldError) -> Self {
        Self::Broken(format!(
            "the policy does not compile, so mend or delete it: {error}"
        ))
    }

    /// The `rule_type` label of Kyverno's metrics.
    pub fn rule_type(&self) -> &'static str {
        match self {
            Self::Cleanup => "cleanup",
            Self::Validate(Validation {
                check: Check::Images(_),
                ..
            }) => "imageVerify",
            Self::Validate(_) | Self::Broken(_) => "validate",
            Self::Configure(configuration) if !configuration.repairs() => "validate",
            Self::Mutate(_) | Self::MutateExisting(_) | Self::Configure(_) => "mutate",
            Self::Generate(_) => "generate",
            Self::Delete(_) => "delete",
        }
    }
}

/// The `context` and `preconditions` of a rule, a `foreach` entry or a target.
#[derive(Debug, Default)]
pub struct Preconditions {
    pub context: Vec<ContextEntry>,
    pub preconditions: Conditions,
}

/// The `any` and `all` lists of preconditions or of `deny`.
#[derive(Debug, Default)]
pub struct Conditions {
    /// If the list is present, one of its conditions must hold. An empty list therefore never
    /// holds.
    pub any: Option<Vec<Condition>>,
    pub all: Vec<Condition>,
}

/// One comparison of a `key` with a `value`.
#[derive(Debug)]
pub struct Condition {
    /// Its place in the policy's document.
    pub at: FieldPath,
    pub key: Template,
    pub operator: Operator,
    pub value: Template,
    pub message: Text,
}

/// An entry of `context`, which defines one variable.
#[derive(Debug)]
pub struct ContextEntry {
    pub name: String,
    pub source: ContextSource,
    /// Applied to the value from `source`.
    pub jmes_path: Option<Expression>,
    pub default: Option<Template>,
}

/// Where a context entry's value comes from.
#[derive(Debug)]
pub enum ContextSource {
    /// `variable`. Without a `value`, the entry's `jmesPath` reads the other variables.
    Variable(Option<Template>),
    ConfigMap {
        namespace: Text,
        name: Text,
    },
    /// `apiCall` with a `urlPath`.
    Api {
        path: Text,
        body: Option<Template>,
    },
    /// `apiCall` with a `service`.
    Service {
        url: Text,
        body: Option<Template>,
        headers: Vec<(String, Text)>,
        ca_bundle: Text,
    },
    /// `globalReference`.
    Global(Text),
    ImageRegistry {
        reference: Text,
        credentials: Credentials,
    },
}

/// An entry of `imageExtractors`.
#[derive(Debug)]
pub struct ImageExtractor {
    /// The key under `images`.
    pub name: String,
    /// The keys that lead to the map which holds the image. `*` stands for every item of a list.
    pub path: Vec<String>,
    /// The field of that map which names the image. If it is empty, the JSON pointer is the name.
    pub key: String,
    /// The field of that map which holds the image.
    pub value: String,
    /// Applied to that field.
    pub jmes_path: Option<Query>,
}

/// An entry of `foreach`, whose body is a `B`.
#[derive(Debug)]
pub struct ForEach<B> {
    pub list: Query,
    pub guard: Preconditions,
    pub body: B,
    /// Whether patterns apply to the element instead of the object. By default they do if the
    /// element is a map.
    pub element_scope: Option<bool>,
    pub is_descending: bool,
}

/// The body of a validate rule.
#[derive(Debug)]
pub struct Validation {
    pub check: Check,
    pub message: Text,
    pub action: FailureAction,
    /// The first override that matches the namespace replaces `action`.
    pub overrides: Vec<ActionOverride>,
    pub allows_existing_violations: bool,
}

/// Whether a failed validation denies the request, or is only reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum FailureAction {
    #[default]
    #[serde(alias = "audit")]
    Audit,
    #[serde(alias = "enforce")]
    Enforce,
}

/// An entry of `failureActionOverrides`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ActionOverride {
    pub action: FailureAction,
    /// `None` matches every namespace. An empty list, which a chart may render, matches none.
    pub namespaces: Option<Vec<String>>,
    pub namespace_selector: Option<Selector>,
}

/// What a validate rule checks.
#[derive(Debug)]
pub enum Check {
    Pattern(PatternSource),
    AnyPattern(Vec<PatternSource>),
    Deny(Conditions),
    ForEach(Vec<ForEach<Check>>),
    PodSecurity(PodSecurity),
    Assert(Assertion),
    Cel(Box<Program<Validations>>),
    /// `verifyImages`.
    Images(Vec<ImageVerification>),
    /// An ImageValidatingPolicy.
    ImagesInCel(Box<Program<ImageValidations>>),
    Manifests(Box<ManifestVerification>),
}

/// A validation pattern.
#[derive(Debug)]
pub enum PatternSource {
    /// It has no variables, so it was compiled with the policy.
    Fixed(Pattern),
    /// It is compiled for each request, after its variables are substituted.
    Variable(Template),
}

/// `validate.podSecurity`.
#[derive(Debug)]
pub struct PodSecurity {
    pub level: Level,
    pub minor_version: u32,
    /// `level:version` as the policy spells them, for messages.
    pub label: String,
    pub exclusions: Vec<Exclusion>,
}

/// How a mutate rule changes an object.
#[derive(Debug)]
pub enum Patch {
    /// `patchStrategicMerge`.
    Merge(Template),
    /// `patchesJson6902`.
    Json(Template),
    ForEach(Vec<ForEach<Patch>>),
    Cel(Box<Program<Mutations>>),
}

/// The body of a rule that patches existing objects instead of the request's.
#[derive(Debug)]
pub struct MutateExisting {
    /// Empty for a patch in CEL, whose program has the targets.
    pub targets: Vec<Target>,
    pub patch: Patch,
    pub runs_on_policy_update: bool,
}

impl MutateExisting {
    /// Whether `targetMatchConstraints.expression` gives its targets.
    pub fn has_target_expression(&self) -> bool {
        let Patch::Cel(program) = &self.patch else {
            return false;
        };
        let source = program.body.targets.as_ref().map(|targets| &targets.source);
        matches!(source, Some(TargetSource::Expression(_)))
    }

    /// The kinds of its targets. Where an expression decides the kind, it may be any.
    fn target_kinds(&self) -> Vec<KindSelector> {
        if let Patch::Cel(program) = &self.patch {
            return match &program.body.targets {
                Some(targets) if !matches!(targets.source, TargetSource::Expression(_)) => {
                    targets.constraints.filters().kinds().cloned().collect()
                }
                _ => KindSelector::parse("*").into_iter().collect(),
            };
        }
        let mut kinds = Vec::new();
        for target in &self.targets {
            let api_version = target.address.api_version.with_placeholders("*");
            let kind = target.address.kind.with_placeholders("*");
            kinds.extend(KindSelector::parse(&format!("{api_version}/{kind}")));
        }
        kinds
    }
}

/// An entry of `mutate.targets`.
#[derive(Debug)]
pub struct Target {
    pub address: ObjectRef,
    pub selector: Option<Template>,
    pub guard: Preconditions,
}

/// A reference to an object, in which each field may contain variables.
#[derive(Debug)]
pub struct ObjectRef {
    pub api_version: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

/// The body of a generate rule.
#[derive(Debug)]
pub struct Generation {
    pub outputs: Outputs,
    pub synchronize: bool,
    pub generate_existing: bool,
    pub uses_server_side_apply: bool,
    pub on_rule_delete: OnRuleDelete,
    /// Whether downstream resources are deleted with their trigger. As in Kyverno, that depends on
    /// the operations that the rule matches.
    pub follows_deletion: bool,
    /// The raw text of what the rule generates and clones. When it changes, the resources that were
    /// generated earlier stop belonging to the rule.
    pub target: String,
}

/// What happens to synchronized downstream resources when their rule or policy is deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnRuleDelete {
    Orphan,
    DeleteAllButClones,
    DeleteAll,
}

impl Generation {
    /// The outputs that the rule's text names. A rule in CEL has none.
    pub fn static_outputs(&self) -> Vec<&Output> {
        match &self.outputs {
            Outputs::One(output) => vec![output],
            Outputs::ForEach(entries) => entries.iter().map(|entry| &entry.body).collect(),
            Outputs::Cel(_) => Vec::new(),
        }
    }
}

/// What a generate rule generates.
#[derive(Debug)]
pub enum Outputs {
    One(Output),
    ForEach(Vec<ForEach<Output>>),
    /// Expressions and templates. What they generate is known only by evaluating them.
    Cel(Box<Program<Generators>>),
}

/// A downstream resource, or for `cloneList` a set of them.
#[derive(Debug)]
pub struct Output {
    pub address: ObjectRef,
    pub content: Content,
}

impl Output {
    /// The `apiVersion` and `kind` of each kind that it generates, with `*` for a variable.
    pub fn kinds(&self) -> Vec<(String, String)> {
        let Content::CloneList { kinds, .. } = &self.content else {
            let api_version = self.address.api_version.with_placeholders("*");
            return vec![(api_version, self.address.kind.with_placeholders("*"))];
        };
        let mut pairs = Vec::new();
        for entry in kinds {
            let entry = entry.with_placeholders("*");
            let (api_version, kind) = entry.rsplit_once('/').unwrap_or(("", &entry));
            pairs.push((api_version.to_owned(), kind.to_owned()));
        }
        pairs
    }

    /// The namespace that it clones from.
    pub fn source_namespace(&self) -> Option<&Text> {
        match &self.content {
            Content::Data(_) => None,
            Content::Clone { namespace, .. } | Content::CloneList { namespace, .. } => {
                Some(namespace)
            }
        }
    }
}

/// Where the content of a downstream resource comes from.
#[derive(Debug)]
pub enum Content {
    Data(Template),
    Clone {
        namespace: Text,
        name: Text,
    },
    CloneList {
        namespace: Text,
        /// Each is `apiVersion/Kind`.
        kinds: Vec<Text>,
        selector: Option<Template>,
    },
}
