//! Evaluates a ConfigurationPolicy's rule against an admission request.
//!
//! A rule that patches or denies acts only on the drift that the request introduces, and ignores
//! differences that the old object already had.

use std::borrow::Cow;

use lintel_compare::compliance::{Compliance, Template, repair};
use lintel_compare::{Difference, Disclosure};
use lintel_expr::Error;
use lintel_expr::gotemplate::Trace;
use lintel_object::{Fields, ObjectId, Step};
use serde_json::Value;

use crate::dialect::ocm::render_templates;
use crate::eval::scope::Scope;
use crate::eval::{
    Effects, Failure, PartialErrors, Passed, RuleResult, Skipped, Verdict, matching,
};
use crate::model::ocm::{AdmissionRule, DriftAction, MetadataField, NamedObject, ObjectTemplate};

pub(crate) fn evaluate_admission(
    rule: &AdmissionRule,
    scope: &Scope,
    effects: &mut Effects,
) -> RuleResult {
    let request = &scope.request;
    let object = request.object;
    // Blocking the removal of a finalizer would leave the object, and its namespace, terminating
    // forever.
    if !request.subresource.is_empty() || removes_finalizer(object, request.old_object) {
        return Ok(None);
    }

    let mut detector = DriftDetector {
        rule,
        scope,
        trace: Trace::default(),
    };
    let drift = detector.detect();
    // A denial or a patch would reveal a Secret's content to the requester.
    let is_sensitive = detector.trace.is_sensitive;
    effects.enforces &= !is_sensitive;
    let Some(mut drift) = drift? else {
        return Ok(None);
    };

    if drift.differences.is_empty() {
        let verdict = if drift.has_existing_violation {
            Verdict::Skip(Skipped::ExistingViolation)
        } else {
            Verdict::Pass(Passed::Check)
        };
        return Ok(Some(verdict));
    }
    if rule.repairs() && !is_sensitive {
        effects.patched = Some(repaired(object, &drift.differences));
        return Ok(Some(Verdict::Pass(Passed::Repaired(drift.differences))));
    }

    if drift.is_forbidden || is_sensitive {
        drift.differences.clear();
    }
    let violation = if drift.is_forbidden {
        "must not exist"
    } else {
        "is not as specified"
    };
    let message = format!("{} {violation}", ObjectId::from_object(object));
    // An expected value may come from a lookup that the requester has no permission to make.
    let disclosure = match scope.disclosure() {
        Disclosure::All if !detector.trace.reads.is_empty() => Disclosure::ActualOnly,
        disclosure => disclosure,
    };
    Ok(Some(Verdict::Fail(Failure {
        differences: drift.differences,
        ..Failure::new(message, disclosure)
    })))
}

/// How the request's object deviates from one or more templates.
#[derive(Default)]
struct Drift {
    differences: Vec<Difference>,
    /// Whether the object violates a `mustnothave` template.
    is_forbidden: bool,
    /// Whether differences were left out because the old object had them too.
    has_existing_violation: bool,
}

impl Drift {
    fn merge(&mut self, other: Self) {
        self.differences.extend(other.differences);
        self.is_forbidden |= other.is_forbidden;
        self.has_existing_violation |= other.has_existing_violation;
    }
}

/// The evaluation of one rule against one request.
struct DriftDetector<'a> {
    rule: &'a AdmissionRule,
    scope: &'a Scope<'a>,
    /// Shared by all renderings, so it shows whether any of them read a Secret.
    trace: Trace,
}

impl DriftDetector<'_> {
    /// Returns the drift from all of the rule's templates, or `None` if none targets the object.
    fn detect(&mut self) -> Result<Option<Drift>, Error> {
        let rule = self.rule;
        let policy = &rule.policy;
        let request = self.scope.request;
        if let Some(error) = &policy.error {
            return Err(Error::invalid(&error.message));
        }

        let rendered = render_templates(&policy.templates, self.scope.runtime(), &mut self.trace);
        let all_templates = match rendered {
            Ok(templates) => templates,
            // Raw text always has a rule that warns, and that rule reports the error.
            Err(error) if error.is_local() && rule.action != DriftAction::Warn => return Ok(None),
            Err(error) => return Err(self.redact(error)),
        };
        let templates: Vec<_> = match rule.template_index {
            Some(index) => all_templates.get(index).into_iter().collect(),
            None => all_templates
                .iter()
                .filter(|template| template.gvk() == request.kind)
                .filter(|template| policy.drift_action(template) == rule.action)
                .collect(),
        };

        let mut total: Option<Drift> = None;
        let mut errors = PartialErrors::default();
        let mut object = Cow::Borrowed(request.object);
        for template in templates {
            let result = self.introduced_drift(template, &object);
            let Some(drift) = errors.record(result)?.flatten() else {
                continue;
            };
            // The list indexes in the next template's differences must count the items that this
            // template's patch adds.
            if rule.repairs() && rule.template_index.is_none() {
                object = Cow::Owned(repaired(&object, &drift.differences));
            }
            total.get_or_insert_default().merge(drift);
        }
        errors.finish()?;
        Ok(total)
    }

    /// Returns the drift from one template, or `None` if it does not target `object`. Unless the
    /// rule only warns, differences that the old object had too are left out.
    fn introduced_drift(
        &mut self,
        template: &ObjectTemplate,
        object: &Value,
    ) -> Result<Option<Drift>, Error> {
        let Some(mut differences) = self.differences(template, object)? else {
            return Ok(None);
        };

        let old_object = self.scope.request.old_object;
        let total_count = differences.len();
        if total_count > 0 && self.rule.action != DriftAction::Warn && !old_object.is_null() {
            let old_differences = match self.differences(template, old_object) {
                Ok(old_differences) => old_differences.unwrap_or_default(),
                // If the template cannot be rendered for the old object, then the old object did
                // not comply either.
                Err(error) if error.is_local() => differences.clone(),
                Err(error) => return Err(error),
            };
            differences.retain(|new| !old_differences.iter().any(|old| is_same_drift(old, new)));
        }

        let is_must_not_have = template.source.compliance == Compliance::MustNotHave;
        Ok(Some(Drift {
            is_forbidden: is_must_not_have && !differences.is_empty(),
            has_existing_violation: differences.len() < total_count,
            differences,
        }))
    }

    /// Compares `object` with a template. Returns `None` if the template does not target it.
    fn differences(
        &mut self,
        template: &ObjectTemplate,
        object: &Value,
    ) -> Result<Option<Vec<Difference>>, Error> {
        let Some(desired) = self.render_for(template, object)? else {
            return Ok(None);
        };

        // A `mustnothave` with a templated name forbids the object whatever its body is, so the
        // object is compared with itself.
        let forbids_by_name = desired.compliance == Compliance::MustNotHave
            && template.name == MetadataField::Templated;
        let differences = if forbids_by_name {
            let same_as_object = Template {
                definition: object.clone(),
                ..*desired
            };
            same_as_object.differences(object)
        } else {
            desired.differences(object)
        };
        match differences {
            Ok(differences) => Ok(Some(differences)),
            Err(message) => Err(self.redact(Error::Invalid(message))),
        }
    }

    /// Renders a template for `object`. Returns `None` if the template does not target it.
    fn render_for<'t>(
        &mut self,
        template: &'t ObjectTemplate,
        object: &Value,
    ) -> Result<Option<Cow<'t, Template>>, Error> {
        if !may_target(template, object) {
            return Ok(None);
        }

        let request = &self.scope.request;
        let request_namespace = request.namespace();
        let is_namespaced = !request_namespace.is_empty() && !request.is_namespace();
        // Without a `namespaceSelector`, only rendering shows which namespace is targeted.
        let renders_namespace = template.namespace == MetadataField::Templated
            && matches!(&self.rule.policy.namespaces, Ok(filter) if filter.is_empty());
        let mut selected_namespace = None;
        if is_namespaced && !renders_namespace {
            if !self.targets_namespace(template, request_namespace)? {
                return Ok(None);
            }
            selected_namespace = Some(request_namespace);
        }

        let runtime = self.scope.runtime();
        runtime.walk(object)?;
        let selects_object = template.name.as_literal().is_some() || template.selector.is_some();
        let selected_object = selects_object.then(|| NamedObject::from_object(object));
        self.trace.is_skipped = false;
        let rendered = template.render(
            selected_namespace,
            selected_object,
            runtime,
            &mut self.trace,
        );
        let Some(desired) = rendered.map_err(|error| self.redact(error))? else {
            return Ok(None);
        };

        // The rendered definition may omit a name or namespace that was selected beforehand.
        let name = desired.definition.name().trim();
        let name_matches = name == object.name() || (selects_object && name.is_empty());
        let namespace = desired.definition.namespace().trim();
        let namespace_matches = !is_namespaced
            || namespace == request_namespace
            || (selected_namespace.is_some() && namespace.is_empty());
        Ok((name_matches && namespace_matches).then_some(desired))
    }

    fn targets_namespace(&self, template: &ObjectTemplate, namespace: &str) -> Result<bool, Error> {
        if let Some(literal) = template.namespace.as_literal() {
            return Ok(literal == namespace);
        }
        let Ok(filter) = &self.rule.policy.namespaces else {
            return Ok(false);
        };
        if !filter.matches_name(namespace) {
            return Ok(false);
        }
        match &filter.labels {
            Some(labels) => {
                matching::namespace_matches(labels, &self.scope.request, self.scope.cx())
            }
            None => Ok(true),
        }
    }

    /// Hides the cause of a template's error. The cause quotes the policy and the results of its
    /// lookups, which the requester may have no permission to read.
    fn redact(&self, error: Error) -> Error {
        if error.is_local() && !self.scope.cx().offline {
            return Error::invalid(
                "the object template cannot be evaluated; `lintel dryrun --from-cluster` shows why",
            );
        }
        error
    }
}

/// Whether the template's name or selector allows `object`, as far as is known before rendering.
fn may_target(template: &ObjectTemplate, object: &Value) -> bool {
    match (&template.name, &template.selector) {
        (MetadataField::Literal(name), _) => name == object.name(),
        (_, Some(Ok(selector))) => selector.matches(object.labels()),
        (_, Some(Err(_))) => false,
        (name, None) => *name == MetadataField::Templated,
    }
}

/// Returns a copy of `object` with each difference corrected.
fn repaired(object: &Value, differences: &[Difference]) -> Value {
    let mut repaired = object.clone();
    for difference in differences {
        repair(&mut repaired, difference);
    }
    repaired
}

fn removes_finalizer(object: &Value, old_object: &Value) -> bool {
    let path = ["metadata", "finalizers"];
    old_object
        .list(&path)
        .iter()
        .any(|finalizer| !object.list(&path).contains(finalizer))
}

/// Whether two differences are equal apart from list indexes. A request may move list items without
/// changing them.
fn is_same_drift(old: &Difference, new: &Difference) -> bool {
    let old_steps = old.path.steps();
    let new_steps = new.path.steps();
    old.expected == new.expected
        && old.actual == new.actual
        && old_steps.len() == new_steps.len()
        && std::iter::zip(old_steps, new_steps).all(|(old, new)| is_same_step(old, new))
}

fn is_same_step(old: &Step, new: &Step) -> bool {
    match (old, new) {
        (Step::Item { name: old, .. }, Step::Item { name: new, .. }) => old == new,
        _ => old == new,
    }
}
