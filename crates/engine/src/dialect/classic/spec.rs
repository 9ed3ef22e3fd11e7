//! The `spec` of the kinds of `kyverno.io` as users write it, including deprecated fields. A field
//! whose name starts with an underscore is validated, and otherwise not read.

use std::collections::BTreeMap;

use lintel_compare::operator::Operator;
use lintel_compare::pod_security::{Exclusion, Level};
use lintel_object::image::access::Provider;
use lintel_object::selector::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::dialect::{cel, documents};
use crate::model::images::IgnoredFields;
use crate::model::{ActionOverride, ExceptedRules, FailureAction, FailurePolicy, Operation};

documents! {
    pub struct PolicySpec {
        /// Still JSON, because autogen rules are made by rewriting it.
        pub rules: Vec<Value>,
        pub admission: Option<bool>,
        pub background: Option<bool>,
        pub apply_rules: ApplyRules,
        pub emit_warning: bool,
        pub webhook_configuration: WebhookSpec,
        pub use_server_side_apply: bool,
        pub validation_failure_action: FailureAction,
        pub validation_failure_action_overrides: Vec<ActionOverride>,
        pub failure_policy: Option<FailurePolicy>,
        pub webhook_timeout_seconds: Option<i64>,
        pub generate_existing: bool,
        pub generate_existing_on_policy_update: Option<bool>,
        pub mutate_existing_on_policy_update: bool,
        /// Kyverno ignores it too.
        pub schema_validation: bool,
    }

    pub struct WebhookSpec {
        pub failure_policy: Option<FailurePolicy>,
        pub timeout_seconds: Option<i64>,
        pub match_conditions: Vec<cel::spec::Named>,
    }

    pub struct RuleSpec {
        pub name: String,
        #[serde(rename = "match")]
        pub matches: MatchSpec,
        pub exclude: MatchSpec,
        pub context: Vec<ContextSpec>,
        pub preconditions: Value,
        pub cel_preconditions: Vec<cel::spec::Named>,
        pub validate: Option<ValidateSpec>,
        pub mutate: Option<MutateSpec>,
        pub generate: Option<GenerateSpec>,
        pub verify_images: Vec<VerifyImagesSpec>,
        pub image_extractors: BTreeMap<String, Vec<ImageExtractorSpec>>,
        pub skip_background_requests: Option<bool>,
        pub report_properties: BTreeMap<String, String>,
    }

    /// `any`, `all`, or in the deprecated form the fields of one filter.
    pub struct MatchSpec {
        pub any: Vec<FilterSpec>,
        pub all: Vec<FilterSpec>,
        pub resources: ResourcesSpec,
        pub subjects: Vec<SubjectSpec>,
        pub roles: Vec<String>,
        pub cluster_roles: Vec<String>,
    }

    pub struct FilterSpec {
        pub resources: ResourcesSpec,
        pub subjects: Vec<SubjectSpec>,
        pub roles: Vec<String>,
        pub cluster_roles: Vec<String>,
    }

    #[derive(Clone)]
    pub struct ResourcesSpec {
        pub kinds: Vec<String>,
        pub operations: Vec<Operation>,
        pub name: String,
        pub names: Vec<String>,
        pub namespaces: Vec<String>,
        pub annotations: BTreeMap<String, String>,
        pub selector: Option<Selector>,
        pub namespace_selector: Option<Selector>,
    }

    #[derive(Clone)]
    pub struct SubjectSpec {
        pub kind: String,
        pub name: String,
        pub namespace: String,
        pub api_group: String,
    }

    pub struct ConditionsSpec {
        pub any: Option<Vec<ConditionSpec>>,
        pub all: Vec<ConditionSpec>,
    }

    pub struct ConditionSpec {
        pub key: Value,
        pub operator: Option<Operator>,
        pub value: Value,
        pub message: String,
    }

    pub struct ContextSpec {
        pub name: String,
        pub variable: Option<VariableSpec>,
        pub config_map: Option<Reference>,
        pub api_call: Option<ApiCallSpec>,
        pub global_reference: Option<GlobalReferenceSpec>,
        pub image_registry: Option<ImageRegistrySpec>,
    }

    pub struct VariableSpec {
        pub value: Value,
        pub jmes_path: String,
        pub default: Value,
    }

    #[derive(PartialEq)]
    pub struct Reference {
        pub namespace: String,
        pub name: String,
    }

    pub struct ApiCallSpec {
        pub url_path: String,
        pub service: Option<ServiceSpec>,
        pub method: Method,
        pub data: Vec<Pair<Value>>,
        pub jmes_path: String,
        pub default: Value,
    }

    pub struct ServiceSpec {
        pub url: String,
        pub ca_bundle: String,
        pub headers: Vec<Pair<String>>,
    }

    pub struct GlobalReferenceSpec {
        pub name: String,
        pub jmes_path: String,
    }

    pub struct ImageRegistrySpec {
        pub reference: String,
        pub jmes_path: String,
        pub image_registry_credentials: CredentialsSpec,
    }

    pub struct CredentialsSpec {
        pub secrets: Vec<String>,
        pub providers: Vec<Provider>,
        pub allow_insecure_registry: bool,
    }

    pub struct VerifyImagesSpec {
        pub image_references: Vec<String>,
        pub skip_image_references: Vec<String>,
        #[serde(rename = "type")]
        pub kind: SignatureType,
        /// Still JSON, because they may hold variables.
        pub attestors: Vec<Value>,
        pub attestations: Vec<AttestationSpec>,
        pub validate: ValidateAttestationsSpec,
        pub mutate_digest: Option<bool>,
        pub verify_digest: Option<bool>,
        pub required: Option<bool>,
        pub use_cache: Option<bool>,
        pub repository: String,
        #[serde(rename = "cosignOCI11")]
        pub cosign_oci11: bool,
        pub image_registry_credentials: CredentialsSpec,
        pub failure_action: Option<FailureAction>,
        pub image: String,
        pub key: String,
        pub issuer: String,
        pub subject: String,
        pub roots: String,
        pub annotations: BTreeMap<String, String>,
        pub additional_extensions: BTreeMap<String, String>,
    }

    pub struct AttestationSpec {
        pub name: String,
        #[serde(rename = "type")]
        pub kind: String,
        pub predicate_type: String,
        pub attestors: Vec<Value>,
        pub conditions: Vec<Value>,
    }

    pub struct ValidateAttestationsSpec {
        pub message: String,
        pub deny: Option<DenySpec>,
    }

    pub struct ManifestsSpec {
        pub attestors: Vec<Value>,
        pub ignore_fields: Vec<IgnoredFields>,
        pub annotation_domain: String,
        pub repository: String,
        pub dry_run: DryRunSpec,
    }

    pub struct DryRunSpec {
        pub enable: bool,
        pub namespace: String,
    }

    pub struct ImageExtractorSpec {
        pub path: String,
        pub name: String,
        pub key: String,
        pub value: String,
        pub jmes_path: String,
    }

    pub struct ValidateSpec {
        pub message: String,
        pub failure_action: Option<FailureAction>,
        pub failure_action_overrides: Vec<ActionOverride>,
        pub allow_existing_violations: Option<bool>,
        pub pattern: Option<Value>,
        pub any_pattern: Option<Vec<Value>>,
        pub deny: Option<DenySpec>,
        pub foreach: Vec<ValidateLoopSpec>,
        pub pod_security: Option<PodSecuritySpec>,
        pub assert: Option<Value>,
        pub cel: Option<cel::spec::RuleSpec>,
        pub manifests: Option<ManifestsSpec>,
    }

    pub struct ValidateLoopSpec {
        pub list: String,
        pub element_scope: Option<bool>,
        pub context: Vec<ContextSpec>,
        pub preconditions: Value,
        pub pattern: Option<Value>,
        pub any_pattern: Option<Vec<Value>>,
        pub deny: Option<DenySpec>,
        pub foreach: Vec<ValidateLoopSpec>,
    }

    pub struct DenySpec {
        pub conditions: Value,
    }

    pub struct PodSecuritySpec {
        pub level: Option<Level>,
        pub version: String,
        pub exclude: Vec<Exclusion>,
    }

    pub struct MutateSpec {
        pub patch_strategic_merge: Option<Value>,
        pub patches_json6902: String,
        pub foreach: Vec<MutateLoopSpec>,
        pub targets: Vec<TargetSpec>,
        pub mutate_existing_on_policy_update: Option<bool>,
    }

    pub struct MutateLoopSpec {
        pub list: String,
        pub order: Option<Order>,
        pub context: Vec<ContextSpec>,
        pub preconditions: Value,
        pub patch_strategic_merge: Option<Value>,
        pub patches_json6902: String,
        pub foreach: Vec<MutateLoopSpec>,
    }

    pub struct TargetSpec {
        pub api_version: String,
        pub kind: String,
        pub namespace: String,
        pub name: String,
        pub uid: String,
        pub selector: Option<Value>,
        pub context: Vec<ContextSpec>,
        pub preconditions: Value,
    }

    /// A `generate` block, or one entry of its `foreach`.
    pub struct GenerateSpec {
        pub api_version: String,
        pub kind: String,
        pub namespace: String,
        pub name: String,
        pub uid: String,
        pub data: Option<Value>,
        pub clone: Reference,
        pub clone_list: CloneListSpec,
        pub synchronize: bool,
        pub generate_existing: Option<bool>,
        pub orphan_downstream_on_policy_delete: Option<bool>,
        pub foreach: Vec<GenerateSpec>,
        pub list: String,
        pub context: Vec<ContextSpec>,
        pub preconditions: Value,
    }

    pub struct CloneListSpec {
        pub namespace: String,
        pub kinds: Vec<String>,
        pub selector: Option<Value>,
    }

    pub struct GlobalSpec {
        pub kubernetes_resource: Option<WatchSpec>,
        pub api_call: Option<PollSpec>,
        pub projections: Vec<ProjectionSpec>,
    }

    pub struct WatchSpec {
        pub group: String,
        pub version: String,
        pub resource: String,
        pub namespace: String,
    }

    pub struct PollSpec {
        pub url_path: String,
        pub service: Option<ServiceSpec>,
        pub method: Method,
        pub data: Vec<Pair<Value>>,
        pub refresh_interval: Option<String>,
        pub retry_limit: Option<i64>,
    }

    pub struct ProjectionSpec {
        pub name: String,
        pub jmes_path: String,
    }

    pub struct ExceptionSpec {
        pub exceptions: Vec<ExceptedRules>,
        #[serde(rename = "match")]
        pub matches: MatchSpec,
        pub conditions: Value,
        pub pod_security: Vec<Exclusion>,
        pub background: Option<bool>,
    }
}

/// An entry of a list of keys and values.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pair<T> {
    pub key: String,
    pub value: T,
}

/// `spec.applyRules`.
#[derive(Default, PartialEq, Deserialize)]
pub enum ApplyRules {
    #[default]
    All,
    One,
}

/// The HTTP method of an `apiCall`.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
}

/// The order in which `mutate.foreach` visits its list.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Order {
    Ascending,
    Descending,
}

/// The `type` of an entry of `verifyImages`.
#[derive(Default, PartialEq, Deserialize)]
pub enum SignatureType {
    #[default]
    Cosign,
    SigstoreBundle,
    Notary,
}
