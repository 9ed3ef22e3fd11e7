//! Open Cluster Management's ConfigurationPolicy, as rules for admission: one for each object template.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Body, Envelope, FailurePolicy, Filter, Filters, Guard, Operation, Policy, Report, Rule, Webhook, each, refuse_if,
    unsupported,
};
use crate::compare::compliance::{Compliance, Template};
use crate::object::decode::decode;
use crate::object::kinds::{Gvk, KindSelector};
use crate::object::selector::{Requirement, Selector};
use crate::object::{FieldError, FieldPath, Fields, glob, yaml};

const ADMISSION: &str = "lintel.dev/admission";
const DISABLE_TEMPLATES: &str = "policy.open-cluster-management.io/disable-templates";

#[derive(Debug)]
pub struct Configuration {
    pub template: Template,
    /// Picks the objects if the template names none.
    pub selector: Option<Selector>,
    /// Picks the namespaces if the template names none.
    pub namespaces: Namespaces,
    /// Otherwise it only warns.
    pub enforces: bool,
}

impl Configuration {
    /// `mustonlyhave` needs the server's defaults, and a patch to a Secret would show its values to the requester.
    fn may_act(&self) -> bool {
        self.enforces && !self.template.definition.is_secret()
    }

    pub fn repairs(&self) -> bool {
        self.may_act() && self.template.is_additive()
    }

    pub fn denies(&self) -> bool {
        self.may_act() && self.template.compliance == Compliance::MustNotHave
    }
}

#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
    pub labels: Option<Selector>,
}

impl Namespaces {
    /// Whether the name is selected, if the labels are too. With neither `include` nor labels, none is.
    pub fn allows(&self, name: &str) -> bool {
        let is_in = |globs: &[Regex]| globs.iter().any(|glob| glob.is_match(name));
        (if self.include.is_empty() { self.labels.is_some() } else { is_in(&self.include) }) && !is_in(&self.exclude)
    }
}

/// The fields that only a controller reads are checked for their names alone.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    remediation_action: Remediation,
    severity: String,
    namespace_selector: NamespaceSelector,
    #[serde(rename = "object-templates")]
    object_templates: Option<Vec<ObjectTemplate>>,
    #[serde(rename = "object-templates-raw")]
    object_templates_raw: Option<String>,
    evaluation_interval: Value,
    prune_object_behavior: Value,
    custom_message: Value,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Remediation {
    #[default]
    #[serde(alias = "Inform")]
    Inform,
    #[serde(alias = "Enforce")]
    Enforce,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Admission {
    /// Unquoted, YAML reads `off` as false.
    #[serde(alias = "false")]
    Off,
    #[default]
    Warn,
    Enforce,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct NamespaceSelector {
    include: Vec<String>,
    exclude: Vec<String>,
    match_labels: Option<BTreeMap<String, String>>,
    match_expressions: Option<Vec<Requirement>>,
    terminating_inclusion: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ObjectTemplate {
    compliance_type: Compliance,
    metadata_compliance_type: Option<Compliance>,
    object_definition: Value,
    object_selector: Option<Selector>,
    #[serde(rename = "recreateOption")]
    _recreate_option: Option<Value>,
    #[serde(rename = "recordDiff")]
    _record_diff: Option<Value>,
}

pub fn compile(document: &Value) -> Result<Policy, FieldError> {
    let Envelope::<Spec> { metadata, mut spec, .. } = decode(document, &FieldPath::ROOT)?;
    let annotation = |key| crate::object::json::printed(document.at(&["metadata", "annotations", key]));
    let admission: Admission = match &*annotation(ADMISSION) {
        "<nil>" => Admission::default(),
        word => decode(&word.into(), &FieldPath::of(&["metadata", "annotations", ADMISSION]))?,
    };
    let is_literal = ["1", "t", "T", "true", "TRUE", "True"].contains(&&*annotation(DISABLE_TEMPLATES));
    let field = if spec.object_templates_raw.is_some() { "object-templates-raw" } else { "object-templates" };
    let at = FieldPath::of(&["spec", field]);
    let text = document.at(&["spec", field]).to_string();
    if !is_literal && (text.contains("{{") || text.contains("$ocm_encrypted:")) {
        return Err(unsupported(&at, "Go templates or encrypted values in a ConfigurationPolicy"));
    }
    let templates = match (spec.object_templates.take(), &spec.object_templates_raw) {
        (Some(templates), None) => templates,
        (None, Some(raw)) => {
            let parsed = yaml::parse(raw)
                .map_err(|error| FieldError::new(&at, format!("not YAML, at its line {}: {error}", error.line)))?;
            decode::<Option<_>>(&parsed, &at)?.unwrap_or_default()
        }
        _ => {
            return Err(FieldError::new(
                &at.parent(),
                "set exactly one of `object-templates` and `object-templates-raw`",
            ));
        }
    };
    let namespaces = spec.namespace_selector.compile(&FieldPath::of(&["spec", "namespaceSelector"]))?;
    let enforces = admission == Admission::Enforce && spec.remediation_action == Remediation::Enforce;
    let configurations = each(&templates, &at, |template, at| template.compile(&namespaces, enforces, at))?;
    Ok(Policy {
        key: if metadata.namespace.is_empty() {
            metadata.name.clone()
        } else {
            format!("{}/{}", metadata.namespace, metadata.name)
        },
        name: metadata.name,
        namespace: None,
        uid: document.uid().into(),
        is_broken: false,
        digest: super::digest(document),
        rules: configurations
            .into_iter()
            .enumerate()
            .filter_map(|(index, configuration)| rule(index, configuration))
            .collect(),
        admission: admission != Admission::Off,
        background: false,
        applies_one_rule: false,
        emits_warnings: true,
        // Drift that gets past is for a controller to repair, so a webhook that is down need not block anyone.
        webhook: Webhook { failure_policy: FailurePolicy::Ignore, ..Webhook::default() },
        report: Report { severity: spec.severity.to_lowercase(), ..Report::default() },
    })
}

impl NamespaceSelector {
    fn compile(self, at: &FieldPath) -> Result<Namespaces, FieldError> {
        let globs = |globs: &[String], field| {
            each(globs, &at.key(field), |glob, at| {
                glob::with_classes(glob).ok_or_else(|| FieldError::new(at, "syntax error in pattern"))
            })
        };
        let has_labels = self.match_labels.is_some() || self.match_expressions.is_some();
        let labels = Selector {
            match_labels: self.match_labels.unwrap_or_default(),
            match_expressions: self.match_expressions.unwrap_or_default(),
        };
        labels.check(at)?;
        Ok(Namespaces {
            include: globs(&self.include, "include")?,
            exclude: globs(&self.exclude, "exclude")?,
            labels: has_labels.then_some(labels),
        })
    }
}

impl ObjectTemplate {
    fn compile(&self, namespaces: &Namespaces, enforces: bool, at: &FieldPath) -> Result<Configuration, FieldError> {
        let (definition, here) = (self.object_definition.clone(), at.key("objectDefinition"));
        refuse_if(
            definition.api_version().is_empty() || definition.kind().is_empty(),
            &here,
            "`apiVersion` and `kind` are required",
        )?;
        super::kyverno::check_kind(&KindSelector::exactly(Gvk::of(&definition)), &here.key("kind"))?;
        super::kyverno::check_labels(&definition, &here)?;
        self.object_selector.iter().try_for_each(|selector| selector.check(&at.key("objectSelector")))?;
        let metadata_compliance = self.metadata_compliance_type.unwrap_or(self.compliance_type);
        let template = Template { definition, compliance: self.compliance_type, metadata_compliance };
        Ok(Configuration { template, selector: self.object_selector.clone(), namespaces: namespaces.clone(), enforces })
    }
}

/// A template with neither a name nor a selector asks that some object exists, which no single request decides.
fn rule(index: usize, configuration: Configuration) -> Option<Rule> {
    let definition = &configuration.template.definition;
    if definition.name().trim().is_empty() && configuration.selector.is_none() {
        return None;
    }
    let kinds = vec![KindSelector::exactly(Gvk::new(definition.api_version(), definition.kind().trim()))];
    let filter = Filter { kinds, operations: vec![Operation::Create, Operation::Update], ..Filter::default() };
    Some(Rule {
        name: format!("object-template-{index}"),
        matches: Filters { filters: vec![filter], needs_all: false },
        excludes: Filters::default(),
        guard: Guard::default(),
        body: Body::Configure(configuration),
        image_extractors: Vec::new(),
        has_lookups: false,
        reads_old_object: true,
        reads_user: false,
        skips_own_writes: true,
        report_properties: Vec::new(),
    })
}
