//! The `spec` of each kind that holds CEL, as users write it. A field whose name starts with an
//! underscore is validated, and otherwise not read.

use std::collections::BTreeMap;

use lintel_object::Fields;
use lintel_object::selector::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::dialect::classic::spec::CredentialsSpec;
use crate::dialect::documents;
use crate::model::cel::{ParameterKind, ParameterReference, PatchType};
use crate::model::constraints::{Constraints, MatchPolicy, ResourceRule};
use crate::model::schedule::Propagation;
use crate::model::{FailurePolicy, PolicyReference};

documents! {
    pub struct ValidatingSpec {
        pub match_constraints: Constraints,
        pub match_conditions: Vec<Named>,
        pub variables: Vec<Named>,
        pub validations: Vec<ValidationSpec>,
        pub validation_actions: Vec<ValidationAction>,
        pub audit_annotations: Vec<AnnotationSpec>,
        pub failure_policy: FailurePolicy,
        pub webhook_configuration: WebhookSpec,
        pub evaluation: ValidatingEvaluation,
        /// `autogen.rs` reads this from the raw JSON.
        #[serde(rename = "autogen")]
        _autogen: ValidatingAutogen,
    }

    pub struct ValidatingEvaluation {
        pub admission: Switch,
        pub background: Switch,
        pub mode: Mode,
    }

    pub struct ValidatingAutogen {
        #[serde(rename = "podControllers")]
        _pod_controllers: Controllers,
        /// lintel generates no native policy, because it enforces this one itself.
        #[serde(rename = "validatingAdmissionPolicy")]
        _native: Switch,
    }

    pub struct ImageValidatingSpec {
        pub match_constraints: Constraints,
        pub match_conditions: Vec<Named>,
        pub match_image_references: Vec<ImageMatchSpec>,
        pub images: Vec<Named>,
        pub validation_configurations: ImageDemandsSpec,
        pub credentials: CredentialsSpec,
        /// `attestors.rs` decodes these.
        pub attestors: Vec<Value>,
        pub attestations: Vec<AttestationSpec>,
        pub variables: Vec<Named>,
        pub validations: Vec<ValidationSpec>,
        pub validation_actions: Vec<ValidationAction>,
        pub audit_annotations: Vec<AnnotationSpec>,
        pub failure_policy: FailurePolicy,
        pub webhook_configuration: WebhookSpec,
        pub evaluation: ValidatingEvaluation,
        #[serde(rename = "autogen")]
        _autogen: ImageValidatingAutogen,
    }

    pub struct ImageValidatingAutogen {
        #[serde(rename = "podControllers")]
        _pod_controllers: Controllers,
    }

    /// An entry of `matchImageReferences`.
    pub struct ImageMatchSpec {
        pub glob: String,
        pub expression: String,
    }

    /// `validationConfigurations`.
    pub struct ImageDemandsSpec {
        pub mutate_digest: Option<bool>,
        pub verify_digest: Option<bool>,
        pub required: Option<bool>,
    }

    pub struct AttestationSpec {
        pub name: String,
        pub intoto: AttestationType,
        pub referrer: AttestationType,
    }

    pub struct AttestationType {
        #[serde(rename = "type")]
        pub kind: String,
    }

    pub struct MutatingSpec {
        pub match_constraints: Constraints,
        pub target_match_constraints: TargetSpec,
        pub match_conditions: Vec<Named>,
        pub target_match_conditions: Vec<Named>,
        pub variables: Vec<Named>,
        pub mutations: Vec<MutationSpec>,
        pub audit_annotations: Vec<AnnotationSpec>,
        pub failure_policy: FailurePolicy,
        pub webhook_configuration: WebhookSpec,
        pub evaluation: MutatingEvaluation,
        #[serde(rename = "autogen")]
        _autogen: MutatingAutogen,
        #[serde(rename = "reinvocationPolicy")]
        _reinvocation: Option<Reinvocation>,
    }

    pub struct MutatingEvaluation {
        pub admission: Switch,
        pub background: Switch,
        pub mode: Mode,
        pub mutate_existing: Switch,
        pub skip_background_requests: Option<bool>,
        pub use_server_side_apply: bool,
    }

    pub struct MutatingAutogen {
        #[serde(rename = "podControllers")]
        _pod_controllers: Controllers,
        #[serde(rename = "mutatingAdmissionPolicy")]
        _native: Switch,
    }

    /// `targetMatchConstraints`.
    pub struct TargetSpec {
        pub expression: String,
        pub resource_rules: Vec<ResourceRule>,
        pub exclude_resource_rules: Vec<ResourceRule>,
        pub namespace_selector: Selector,
        pub object_selector: Selector,
        pub match_policy: Option<MatchPolicy>,
    }

    pub struct GeneratingSpec {
        pub match_constraints: Constraints,
        pub match_conditions: Vec<Named>,
        pub variables: Vec<Named>,
        pub generate: Vec<GenerateSpec>,
        pub audit_annotations: Vec<AnnotationSpec>,
        pub use_server_side_apply: bool,
        pub webhook_configuration: WebhookSpec,
        pub evaluation: GeneratingEvaluation,
    }

    pub struct GeneratingEvaluation {
        pub admission: Switch,
        pub synchronize: Switch,
        pub generate_existing: Switch,
        pub orphan_downstream_on_policy_delete: Switch,
        pub skip_background_requests: Option<bool>,
    }

    /// An entry of `generate`.
    pub struct GenerateSpec {
        pub expression: String,
        pub template: Option<TemplateSpec>,
    }

    pub struct TemplateSpec {
        pub value: String,
        pub interpolate: Interpolation,
    }

    pub struct DeletingSpec {
        pub match_constraints: Constraints,
        pub conditions: Vec<Named>,
        pub variables: Vec<Named>,
        pub schedule: String,
        pub deletion_propagation_policy: Option<Propagation>,
    }

    pub struct ExceptionSpec {
        pub policy_refs: Vec<PolicyReference>,
        pub match_conditions: Vec<Named>,
        pub images: Vec<String>,
        pub allowed_values: Vec<String>,
        pub report_result: ReportResult,
        pub expires_at: Option<String>,
        /// Notes for people.
        #[serde(rename = "properties")]
        _properties: BTreeMap<String, String>,
        /// It names the controller of another product.
        #[serde(rename = "evaluationMode")]
        _evaluation_mode: String,
    }

    /// `validate.cel` of a `kyverno.io` rule.
    pub struct RuleSpec {
        pub expressions: Vec<ValidationSpec>,
        pub variables: Vec<Named>,
        pub audit_annotations: Vec<AnnotationSpec>,
        pub param_kind: Option<ParameterKind>,
        pub param_ref: Option<ParameterReference>,
        #[serde(rename = "generate")]
        _native: bool,
    }

    pub struct NativeValidatingSpec {
        pub match_constraints: Constraints,
        pub match_conditions: Vec<Named>,
        pub variables: Vec<Named>,
        pub validations: Vec<ValidationSpec>,
        pub audit_annotations: Vec<AnnotationSpec>,
        pub failure_policy: FailurePolicy,
        pub param_kind: Option<ParameterKind>,
    }

    pub struct NativeMutatingSpec {
        pub match_constraints: Constraints,
        pub match_conditions: Vec<Named>,
        pub variables: Vec<Named>,
        pub mutations: Vec<MutationSpec>,
        pub failure_policy: FailurePolicy,
        pub param_kind: Option<ParameterKind>,
        #[serde(rename = "reinvocationPolicy")]
        _reinvocation: Option<Reinvocation>,
    }

    #[derive(Clone)]
    pub struct BindingSpec {
        pub policy_name: String,
        pub param_ref: Option<ParameterReference>,
        pub match_resources: Constraints,
        pub validation_actions: Vec<ValidationAction>,
    }

    /// A variable or a match condition.
    pub struct Named {
        pub name: String,
        pub expression: String,
    }

    /// A map with the single field `expression`.
    pub struct Source {
        pub expression: String,
    }

    pub struct ValidationSpec {
        pub expression: String,
        pub message: String,
        pub message_expression: String,
        #[serde(rename = "reason")]
        _reason: String,
    }

    pub struct AnnotationSpec {
        pub key: String,
        pub value_expression: String,
    }

    pub struct MutationSpec {
        pub patch_type: Option<PatchType>,
        pub apply_configuration: Option<Source>,
        pub json_patch: Option<Source>,
    }

    /// A map with the single field `enabled`.
    pub struct Switch {
        pub enabled: Option<bool>,
    }

    pub struct WebhookSpec {
        pub timeout_seconds: Option<i64>,
    }

    pub struct Controllers {
        #[serde(rename = "controllers")]
        _controllers: Option<Vec<String>>,
    }
}

impl TargetSpec {
    pub fn constraints(&self) -> Constraints {
        Constraints {
            resource_rules: self.resource_rules.clone(),
            exclude_resource_rules: self.exclude_resource_rules.clone(),
            namespace_selector: self.namespace_selector.clone(),
            object_selector: self.object_selector.clone(),
            match_policy: self.match_policy,
        }
    }
}

impl Switch {
    pub fn is_on(&self) -> bool {
        self.enabled == Some(true)
    }

    pub fn is_off(&self) -> bool {
        self.enabled == Some(false)
    }
}

/// `evaluation.mode`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum Mode {
    #[default]
    Kubernetes,
    #[serde(rename = "JSON")]
    Json,
    Envoy,
    #[serde(rename = "HTTP")]
    Http,
}

impl Mode {
    /// Whether the policy is for Kyverno's authorization server, and not for lintel.
    pub fn is_for_another_server(self) -> bool {
        matches!(self, Self::Envoy | Self::Http)
    }

    /// The mode of a raw `spec`, which may have errors elsewhere.
    pub fn from_spec(spec: &Value) -> Self {
        Self::deserialize(spec.at(&["evaluation", "mode"])).unwrap_or_default()
    }
}

/// Whether a template has placeholders.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Interpolation {
    #[default]
    None,
    Cel,
}

/// An entry of `validationActions`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum ValidationAction {
    Deny,
    Audit,
    Warn,
}

/// `reinvocationPolicy`.
#[derive(Deserialize)]
pub enum Reinvocation {
    Never,
    IfNeeded,
}

/// How a policy that an exception skips is reported.
#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportResult {
    #[default]
    Skip,
    Pass,
}
