//! ImageValidatingPolicy and NamespacedImageValidatingPolicy.

use std::collections::BTreeMap;

use lintel_expr::cel::{Environment, Input, Libraries};
use lintel_expr::variables::Text;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, glob};
use serde_json::Value;

use super::builder::Builder;
use super::spec::{AttestationSpec, ImageMatchSpec, ImageValidatingSpec, Mode, ValidationAction};
use super::{
    ADMISSION_INPUTS, PAYLOAD_INPUTS, attestors, autogen, builder_for, constrained_rule,
    validate_body, webhook_settings,
};
use crate::dialect::classic::spec::CredentialsSpec;
use crate::dialect::{each, refuse_if, spec_of};
use crate::model::images::{Credentials, Demands, ImageMatcher, ImageValidations, keys};
use crate::model::{Check, Policy, Rule, RuleOrigin};

pub(super) const RULE_NAME: &str = "verify-images";

pub fn compile(policy: &mut Policy, document: &Value) -> Result<(), FieldError> {
    let spec: ImageValidatingSpec = spec_of(document)?;
    let at = &FieldPath::from_keys(&["spec"]);
    let mode = spec.evaluation.mode;
    refuse_if(
        mode.is_for_another_server(),
        &at.key("evaluation").key("mode"),
        "images are verified in the modes Kubernetes and JSON",
    )?;

    let is_for_kubernetes = mode == Mode::Kubernetes;
    if is_for_kubernetes {
        spec.match_constraints
            .require(&at.key("matchConstraints"))?;
    }
    policy.is_for_json_payloads = !is_for_kubernetes;
    policy.admission = is_for_kubernetes && !spec.evaluation.admission.is_off();
    policy.background = is_for_kubernetes && !spec.evaluation.background.is_off();
    policy.emits_warnings = spec.validation_actions.contains(&ValidationAction::Warn);
    policy.webhook = webhook_settings(&spec.webhook_configuration, spec.failure_policy, at)?;

    let rule = compile_rule(policy, RULE_NAME.into(), RuleOrigin::Spec, spec, at)?;
    policy.rules.push(rule);

    let raw_spec = document.at(&["spec"]);
    for group in autogen::controller_groups(raw_spec) {
        let spec = decode(&group.validating_spec(raw_spec), at)?;
        let name = group.rule_name(RULE_NAME);
        let rule = compile_rule(policy, name, autogen::ORIGIN, spec, at)?;
        policy.rules.push(rule);
    }
    Ok(())
}

fn compile_rule(
    policy: &Policy,
    name: String,
    origin: RuleOrigin,
    mut spec: ImageValidatingSpec,
    at: &FieldPath,
) -> Result<Rule, FieldError> {
    let (inputs, constraints) = if policy.is_for_json_payloads {
        (PAYLOAD_INPUTS, Vec::new())
    } else {
        let constraints = std::mem::take(&mut spec.match_constraints);
        (ADMISSION_INPUTS, vec![constraints])
    };

    // These decide which images there are, so they cannot use the images or the variables.
    let mut builder = builder_for(policy, inputs, at);
    builder.add_conditions(&spec.match_conditions, &at.key("matchConditions"))?;
    let mut extractors = Vec::new();
    for (index, extractor) in spec.images.iter().enumerate() {
        let at = at.key("images").index(index);
        refuse_if(extractor.name.is_empty(), &at, "`name` is required")?;
        let expression = builder.compile(&extractor.expression, &at.key("expression"))?;
        extractors.push((extractor.name.clone(), expression));
    }

    builder.environment.add_image_verification();
    builder.add_variables(&spec.variables)?;
    let body = compile_body(&mut builder, policy, &spec, at)?;
    let program = builder.finish(ImageValidations { extractors, ..body });
    let body = validate_body(Check::ImagesInCel(program), &spec.validation_actions);
    Ok(constrained_rule(name, origin, constraints, body))
}

/// Compiles all but the extractors.
fn compile_body(
    builder: &mut Builder,
    policy: &Policy,
    spec: &ImageValidatingSpec,
    at: &FieldPath,
) -> Result<ImageValidations, FieldError> {
    let namespace = policy.namespace.as_deref();
    let demands = &spec.validation_configurations;
    let matchers_at = at.key("matchImageReferences");
    Ok(ImageValidations {
        attestors: attestors::compile(builder, &spec.attestors, namespace, &at.key("attestors"))?,
        validations: builder.compile_validations(
            "validations",
            &spec.validations,
            &spec.audit_annotations,
        )?,
        matchers: each(&spec.match_image_references, &matchers_at, matcher)?,
        extractors: Vec::new(),
        demands: Demands::new(
            demands.mutate_digest,
            demands.verify_digest,
            demands.required,
        ),
        credentials: credentials(&spec.credentials, namespace, &at.key("credentials"))?,
        attestations: attestations(&spec.attestations, &at.key("attestations"))?,
    })
}

fn matcher(spec: &ImageMatchSpec, at: &FieldPath) -> Result<ImageMatcher, FieldError> {
    match (spec.glob.as_str(), spec.expression.as_str()) {
        ("", source) if !source.is_empty() => {
            let mut environment = Environment::new(&[Input::Reference], Libraries::Kyverno);
            let expression = environment.compile(source, &at.key("expression"))?;
            Ok(ImageMatcher::Expression(expression))
        }
        (pattern, "") if !pattern.is_empty() => glob::compile_with_alternatives(pattern)
            .map(ImageMatcher::Glob)
            .ok_or_else(|| FieldError::new(&at.key("glob"), "a `[` or a `{` is not closed")),
        _ => Err(FieldError::new(
            at,
            "set exactly one of `glob` and `expression`",
        )),
    }
}

fn credentials(
    spec: &CredentialsSpec,
    namespace: Option<&str>,
    at: &FieldPath,
) -> Result<Credentials, FieldError> {
    refuse_if(
        namespace.is_some() && !spec.providers.is_empty(),
        &at.key("providers"),
        keys::NO_PROVIDERS,
    )?;
    let secrets = each(&spec.secrets, &at.key("secrets"), |name, at| {
        keys::secret_name(name, namespace).map_err(|message| FieldError::new(at, message))?;
        Ok(Text::literal(name))
    })?;
    Ok(Credentials {
        secrets,
        providers: spec.providers.clone(),
        allows_insecure: spec.allow_insecure_registry,
    })
}

fn attestations(
    specs: &[AttestationSpec],
    at: &FieldPath,
) -> Result<BTreeMap<String, String>, FieldError> {
    let mut types = BTreeMap::new();
    for (index, spec) in specs.iter().enumerate() {
        let at = at.index(index);
        let kind = match (spec.intoto.kind.as_str(), spec.referrer.kind.as_str()) {
            (kind, "") | ("", kind) if !kind.is_empty() => kind,
            _ => {
                let message = "set exactly one of `intoto.type` and `referrer.type`";
                return Err(FieldError::new(&at, message));
            }
        };
        refuse_if(spec.name.is_empty(), &at, "`name` is required")?;
        refuse_if(
            types.insert(spec.name.clone(), kind.to_owned()).is_some(),
            &at.key("name"),
            "an earlier attestation has this name",
        )?;
    }
    Ok(types)
}
