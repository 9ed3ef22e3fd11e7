//! How the dialects differ once they are compiled.
//!
//! All dialects share one model and one evaluator. Where their upstream engines behave differently,
//! the difference has a name here, and code asks for it by that name. Only the front ends in
//! `dialect/` and code that handles a dialect's documents ask which dialect they have.

/// A family of policy kinds that share a language and an upstream engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `kyverno.io`: rules with patterns and JMESPath.
    Classic,
    /// `policies.kyverno.io`: Kyverno's kinds in CEL.
    Cel,
    /// `admissionregistration.k8s.io`: Kubernetes' own admission policies.
    Native,
    /// `policy.open-cluster-management.io`: ConfigurationPolicy.
    Ocm,
}

impl Dialect {
    pub fn semantics(self) -> &'static Semantics {
        match self {
            Self::Classic => &CLASSIC,
            Self::Cel => &CEL,
            Self::Native => &NATIVE,
            Self::Ocm => &OCM,
        }
    }
}

/// The behaviour of one dialect.
#[derive(Debug)]
pub struct Semantics {
    /// Policies with a lower number are evaluated first.
    pub order: u8,
    /// Whether authors name the rules. If not, they see the policy as one whole, and the names that
    /// lintel gave its rules are not shown.
    pub has_named_rules: bool,
    /// Whether policies select resources by `matchConstraints`, which name plurals and not kinds.
    pub has_match_constraints: bool,
    /// The kind of PolicyException that can name these policies.
    pub exceptions: ExceptionApi,
    pub routing: Routing,
    pub missing_rbac: MissingRbac,
    pub status_shape: StatusShape,
    pub denial_style: DenialStyle,
    pub report_style: ReportStyle,
    pub mutate_existing_reports_on: ReportsOn,
    /// Whether `resourceFilters` leave out the targets of a mutate-existing rule, like its
    /// triggers.
    pub filters_targets: bool,
    /// Whether the background scan also evaluates mutations.
    pub scans_mutations: bool,
    /// Whether a downstream resource is deleted once its policy stops generating it for a trigger
    /// that still matches.
    pub prunes_unrendered: bool,
    /// Whether a generate rule updates exactly the objects that it generated for the trigger. If
    /// not, it overwrites any object with `synchronize`, and none without.
    pub updates_own_downstream: bool,
    /// The domain of the annotation in which a policy records its mutations. It is stored on users'
    /// objects, so it must never change.
    pub mutation_annotation_domain: &'static str,
    /// Where the command line takes the results of lookups from, as the end of a sentence.
    pub offline_lookup_hint: &'static str,
    pub cel: CelSemantics,
}

/// The API group of a PolicyException.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ExceptionApi {
    /// `kyverno.io`.
    Classic,
    /// `policies.kyverno.io`.
    Cel,
}

/// How the API server reaches a policy in a cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Routing {
    /// Through the webhook that all policies with its `failurePolicy` share.
    Shared,
    /// Through a webhook whose path lists the names of its policies.
    ByName,
}

/// What happens when a policy is applied and lintel lacks a permission that the policy needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MissingRbac {
    Reject,
    /// The policy is stored with a warning, and the permission is checked again before it acts.
    Warn,
}

/// Where a policy's status has its conditions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StatusShape {
    /// `status.conditions`.
    Conditions,
    /// `status.conditionStatus`, which also reports missing permissions.
    ConditionStatus,
}

/// How denials and warnings are laid out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DenialStyle {
    /// A YAML map of policies, each with the messages of its rules.
    ByRule,
    /// One sentence for each policy.
    ByPolicy,
}

/// How the `source` and `rule` of a PolicyReport result are filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReportStyle {
    /// `kyverno`, and the rule's name.
    Classic,
    /// Such as `KyvernoValidatingPolicy`, and usually no rule.
    KyvernoKind,
    /// The policy's kind, and the policy's name.
    Kind,
}

/// Which object's report gets the result of a mutate-existing rule.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReportsOn {
    Trigger,
    Targets,
}

/// How a dialect evaluates CEL. Classic policies have CEL in `validate.cel`.
#[derive(Debug)]
pub struct CelSemantics {
    pub evaluator: CelEvaluator,
    /// Whether `failurePolicy` decides what an expression's error means. If not, an error in a
    /// validation counts as a failure.
    pub errors_follow_failure_policy: bool,
    /// The message of a rule whose validations all hold. `None` for one that names the rule.
    pub passed: Option<&'static str>,
    /// The message of a rule whose match conditions do not hold.
    pub unmatched: &'static str,
    /// The message of a mutation that was applied.
    pub mutated: &'static str,
}

/// The upstream code whose inputs, error texts and message fallbacks lintel matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CelEvaluator {
    /// The API server's, which Kyverno also uses for `validate.cel`.
    Kubernetes,
    /// Kyverno's own, for `policies.kyverno.io`.
    Kyverno,
}

const CLASSIC: Semantics = Semantics {
    order: 0,
    has_named_rules: true,
    has_match_constraints: false,
    exceptions: ExceptionApi::Classic,
    routing: Routing::Shared,
    missing_rbac: MissingRbac::Reject,
    status_shape: StatusShape::Conditions,
    denial_style: DenialStyle::ByRule,
    report_style: ReportStyle::Classic,
    mutate_existing_reports_on: ReportsOn::Trigger,
    filters_targets: false,
    scans_mutations: false,
    prunes_unrendered: false,
    updates_own_downstream: false,
    mutation_annotation_domain: "mutations.lintel.dev",
    offline_lookup_hint: "as values",
    cel: CelSemantics {
        evaluator: CelEvaluator::Kubernetes,
        errors_follow_failure_policy: false,
        passed: None,
        unmatched: "cel preconditions not met",
        mutated: "mutation is successfully applied",
    },
};

const CEL: Semantics = Semantics {
    order: 2,
    has_named_rules: false,
    has_match_constraints: true,
    exceptions: ExceptionApi::Cel,
    routing: Routing::ByName,
    missing_rbac: MissingRbac::Warn,
    status_shape: StatusShape::ConditionStatus,
    denial_style: DenialStyle::ByPolicy,
    report_style: ReportStyle::KyvernoKind,
    mutate_existing_reports_on: ReportsOn::Targets,
    filters_targets: true,
    scans_mutations: true,
    prunes_unrendered: true,
    updates_own_downstream: true,
    mutation_annotation_domain: "cel-mutations.lintel.dev",
    offline_lookup_hint: "in a Context file",
    cel: CelSemantics {
        evaluator: CelEvaluator::Kyverno,
        errors_follow_failure_policy: true,
        passed: Some("success"),
        unmatched: "skip",
        mutated: "success",
    },
};

const NATIVE: Semantics = Semantics {
    order: 1,
    routing: Routing::Shared,
    report_style: ReportStyle::Kind,
    scans_mutations: false,
    cel: CelSemantics {
        evaluator: CelEvaluator::Kubernetes,
        errors_follow_failure_policy: true,
        passed: Some(""),
        unmatched: "match conditions aren't met",
        mutated: "mutation is successfully applied",
    },
    ..CEL
};

const OCM: Semantics = Semantics {
    mutation_annotation_domain: "repairs.lintel.dev",
    ..CLASSIC
};
