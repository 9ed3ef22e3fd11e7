//! Validate rules.

use lintel_compare::pattern::{Outcome, Pattern};
use lintel_compare::{Difference, Disclosure, pattern, pod_security};
use lintel_expr::assertion::Assertion;
use lintel_expr::jmespath::Variables;
use lintel_expr::lookup::Lookup;
use lintel_expr::secrets::{HIDDEN, Tracked};
use lintel_expr::{Error, EvalContext};
use lintel_object::kinds::pod_template_path;
use lintel_object::{FieldPath, Fields, NULL, glob, json};
use serde_json::{Value, json};

use super::context::unless_faulty;
use super::matching::{self, Role};
use super::retained::{MAX_DIFFERENCES, abridge};
use super::scope::{RuleRun, Scope};
use super::{
    Failure, PartialErrors, Passed, Request, RuleResult, Skipped, Verdict, conditions, exceptions,
};
use crate::model::{
    Check, Conditions, Exception, FailureAction, ForEach, ImageVerification, Operation,
    PatternSource, PodSecurity, Validation,
};
use crate::trace::{Site, Topic};

pub fn is_enforced(
    validation: &Validation,
    request: &Request,
    cx: &EvalContext,
) -> Result<bool, Error> {
    for it in &validation.overrides {
        let is_named = match it.namespaces.as_deref() {
            None => true,
            Some([]) => it.namespace_selector.is_some(),
            Some(names) => glob::any_matches(names, request.namespace()),
        };
        if is_named
            && it
                .namespace_selector
                .as_ref()
                .map_or(Ok(true), |selector| {
                    matching::namespace_matches(selector, request, cx)
                })?
        {
            if let Some(tracer) = request.tracer {
                let text = format!(
                    "an override makes it {:?} in namespace {}",
                    it.action,
                    request.namespace()
                );
                tracer.note(Topic::Action, None, Site::Rule, text);
            }
            return Ok(it.action == FailureAction::Enforce);
        }
    }
    Ok(validation.action == FailureAction::Enforce)
}

pub fn run(
    validation: &Validation,
    exceptions: &[&Exception],
    is_enforced: bool,
    scope: &Scope,
) -> RuleResult {
    let validator = Validator {
        validation,
        exceptions,
    };
    let verdict = validator.check(&validation.check, None, scope)?;
    // As in Kyverno, it is the rule's own action that counts here, not an override's.
    let may_be_old = validation.allows_existing_violations
        && validation.action == FailureAction::Enforce
        && is_enforced;
    if may_be_old
        && scope.request.operation == Operation::Update
        && matches!(verdict, Some(Verdict::Fail(_)))
        && validator.failed_before(scope)?
    {
        return Ok(Some(Verdict::Skip(Skipped::ExistingViolation)));
    }
    Ok(verdict)
}

struct Validator<'a> {
    validation: &'a Validation,
    exceptions: &'a [&'a Exception],
}

impl Validator<'_> {
    /// Whether the old object would have been refused. If that cannot be told, the new failure
    /// stands.
    fn failed_before(&self, scope: &Scope) -> Result<bool, Error> {
        let RuleRun { policy, rule, .. } = scope.run;
        let request = scope.request.creating_old_object();
        let cx = scope.cx();
        let run = RuleRun::new(policy, rule, cx);
        let scope = Scope::root(&run, request, &rule.guard.context);
        let failed = || -> Result<bool, Error> {
            Ok(matching::holds(&rule.matches, Role::Match, &request, cx)?
                && !matching::holds(&rule.excludes, Role::Exclude, &request, cx)?
                && conditions::hold(&rule.guard.preconditions, &scope)?
                && matches!(
                    self.check(&self.validation.check, None, &scope)?,
                    Some(Verdict::Fail(_))
                ))
        };
        Ok(unless_faulty(failed())? == Some(true))
    }

    /// Patterns apply to `element`, or else to the object.
    fn check(&self, check: &Check, element: Option<&Value>, scope: &Scope) -> RuleResult {
        let object = scope.request.object;
        let is_deletion = scope.is_deletion();
        match check {
            Check::Deny(conditions) => self.deny(conditions, scope).map(Some),
            Check::ForEach(loops) => self.loops(loops, element, scope),
            Check::Assert(assertion) => assert(assertion, scope).map(Some),
            Check::Cel(program) => {
                super::cel::validate::run(program, self.exceptions, scope).map(Some)
            }
            _ if is_deletion && element.is_none() => Ok(None),
            Check::Images(demands) => images(demands, scope),
            Check::Pattern(shape) => self
                .patterns(
                    std::slice::from_ref(shape),
                    false,
                    element.unwrap_or(object),
                    scope,
                )
                .map(Some),
            Check::AnyPattern(shapes) => self
                .patterns(shapes, true, element.unwrap_or(object), scope)
                .map(Some),
            Check::PodSecurity(standard) => self.pod_security(standard, scope).map(Some),
        }
    }

    fn patterns(
        &self,
        shapes: &[PatternSource],
        are_alternatives: bool,
        found: &Value,
        scope: &Scope,
    ) -> Result<Verdict, Error> {
        // Every variable is filled in before any pattern is tried, so a broken one is always an
        // error.
        let variable = shapes.iter().filter_map(|shape| {
            if let PatternSource::Variable(template) = shape {
                Some(template)
            } else {
                None
            }
        });
        let compiled =
            variable.map(|template| Ok(Pattern::compile(&template.render_owned(scope)?)));
        let Tracked { value, is_secret } = scope
            .runtime()
            .secrets
            .track(|| compiled.collect::<Result<Vec<_>, Error>>());
        let compiled = value.map_err(|error| error.during("variable substitution failed"))?;
        let patterns = || {
            let mut compiled = compiled.iter();
            shapes.iter().filter_map(move |shape| {
                if let PatternSource::Fixed(pattern) = shape {
                    Some(pattern)
                } else {
                    compiled.next()
                }
            })
        };
        if let Some(tracer) = scope.tracer() {
            for pattern in patterns() {
                tracer.note_anchors(located(pattern.unmet_anchors(found), found, scope))
            }
        }
        if let Some(index) = patterns().position(|pattern| pattern.check(found) == Outcome::Pass) {
            return Ok(Verdict::Pass(if are_alternatives {
                Passed::Alternative(index)
            } else {
                Passed::Check
            }));
        }
        // A path is made of the pattern's keys and the element's names.
        let is_path_secret = is_secret || scope.is_element_secret();
        let mut places = Vec::new();
        // Of several alternatives, the nearest is the one worth spelling out.
        let mut nearest = None::<Vec<Difference>>;
        for (index, pattern) in patterns().enumerate() {
            let differences = pattern.differences(found);
            if differences.is_empty() {
                continue;
            }
            let which = if are_alternatives {
                format!("[{index}]")
            } else {
                String::new()
            };
            let path = if is_path_secret {
                HIDDEN.into()
            } else {
                pattern::failure_path(&differences)
            };
            scope.runtime().spend_on_text(path.len())?;
            places.push(format!(
                "rule {}{which} failed at path {path}",
                scope.run.rule.name
            ));
            if nearest
                .as_ref()
                .is_none_or(|nearest| differences.len() < nearest.len())
            {
                nearest = Some(differences);
            }
        }
        let places = places.join(" ");
        let Some(mut differences) = nearest else {
            let unmet = patterns()
                .filter(|_| scope.disclosure() == Disclosure::All)
                .flat_map(|it| it.unmet_anchors(found));
            return Ok(Verdict::Skip(Skipped::Anchor(
                unmet.take(MAX_DIFFERENCES).map(abridge).collect(),
            )));
        };
        if is_path_secret {
            differences.clear();
        }
        let message = match self.validation.message.render_message(scope) {
            Ok(message) if message.is_empty() => places,
            Ok(message) => format!(
                "{message}{} {places}",
                if message.ends_with('.') { "" } else { "." }
            ),
            Err(error) if error.is_local() => {
                format!(
                    "variables substitution error in rule {} execution error: {places}",
                    scope.run.rule.name
                )
            }
            Err(error) => return Err(error),
        };
        Ok(failure(
            format!("validation error: {message}"),
            located(differences, found, scope),
            scope,
        ))
    }

    fn deny(&self, conditions: &Conditions, scope: &Scope) -> Result<Verdict, Error> {
        if !conditions::hold(conditions, scope)
            .map_err(|error| error.during("failed to check deny conditions"))?
        {
            return Ok(Verdict::Pass(Passed::Check));
        }
        let (mut messages, differences) = conditions::explain(conditions, scope)?;
        messages.splice(
            ..0,
            unless_faulty(self.validation.message.render_message(scope))?
                .filter(|message| !message.is_empty()),
        );
        let message = if messages.is_empty() {
            format!("validation error: rule {} failed", scope.run.rule.name)
        } else {
            messages.join("; ")
        };
        let element = scope.get("element");
        Ok(failure(
            message,
            located(
                differences,
                element.as_ref().and_then(|it| it.json()).unwrap_or(&NULL),
                scope,
            ),
            scope,
        ))
    }

    /// The first failing element gives the message. The rest are still tried, so that one denial
    /// names them all.
    fn loops(&self, loops: &[ForEach<Check>], outer: Option<&Value>, scope: &Scope) -> RuleResult {
        let mut failed = None::<Failure>;
        let mut has_passed = false;
        let mut errors = PartialErrors::default();
        for each in loops {
            let elements = match conditions::elements(each, scope) {
                // Policies name optional lists, such as `initContainers`, without a fallback.
                Err(Error::NotFound(_)) => continue,
                found => errors
                    .note(found.map_err(|error| conditions::list_failed(each, error)))?
                    .unwrap_or_default(),
            };
            for (index, element) in &elements {
                if failed
                    .as_ref()
                    .is_some_and(|failure| failure.differences.len() >= MAX_DIFFERENCES)
                {
                    break;
                }
                let verdict = scope
                    .runtime()
                    .transient(|| self.element(each, (*index, element), outer, scope))
                    .map_err(|error| error.during("validation failure"));
                match (errors.note(verdict)?.flatten(), &mut failed) {
                    (Some(Verdict::Fail(more)), Some(first)) => {
                        first.differences.extend(more.differences)
                    }
                    (Some(Verdict::Fail(first)), None) => failed = Some(first),
                    (verdict, _) => has_passed |= matches!(verdict, Some(Verdict::Pass(_))),
                }
            }
        }
        match (errors.finish(), failed) {
            (Err(need @ Error::Need(_)), _) | (Err(need), None) => Err(need),
            (_, Some(mut failure)) => {
                for message in failure.messages.iter_mut() {
                    message.insert_str(0, "validation failure: ");
                }
                Ok(Some(Verdict::Fail(failure)))
            }
            (Ok(()), None) => Ok(has_passed.then_some(Verdict::Pass(Passed::EveryElement))),
        }
    }

    fn element(
        &self,
        each: &ForEach<Check>,
        (index, element): (usize, &Value),
        outer: Option<&Value>,
        scope: &Scope,
    ) -> RuleResult {
        let subject = match each.element_scope {
            Some(true) if !element.is_object() => {
                return Err(Error::invalid(format!(
                    "`elementScope: true` needs maps, but an element is {}",
                    json::type_name(element)
                )));
            }
            Some(false) => outer,
            _ => Some(element)
                .filter(|element| element.is_object())
                .or(outer),
        };
        conditions::with_element(each, (index, element), scope, |inner| {
            self.check(&each.body, subject, inner)
        })
        .map(Option::flatten)
    }

    fn pod_security(&self, standard: &PodSecurity, scope: &Scope) -> Result<Verdict, Error> {
        let object = scope.request.object;
        let template = pod_template_path(object.kind());
        let template = template.ok_or_else(|| {
            Error::invalid(format!(
                "`podSecurity` is for Pods and their controllers, not {}",
                object.kind()
            ))
        })?;
        let pod = object.at(template);
        scope.runtime().walk(pod.at(&["spec"]))?;
        let mut breaches = pod_security::failed_checks(pod, standard.level, standard.minor_version);
        pod_security::apply_exclusions(&mut breaches, &standard.exclusions);
        if breaches.is_empty() {
            return Ok(Verdict::Pass(Passed::PodSecurity));
        }
        for exception in self.exceptions.iter() {
            pod_security::apply_exclusions(&mut breaches, &exception.pod_security);
        }
        if breaches.is_empty() {
            return Ok(exceptions::skip(self.exceptions));
        }
        let details: String = breaches
            .iter()
            .map(|breach| breach.message(template))
            .collect();
        let message = format!(
            "Validation rule '{}' failed. It violates PodSecurity {:?}: {details}",
            scope.run.rule.name, standard.label
        );
        let differences = breaches
            .iter()
            .flat_map(|breach| breach.differences(pod, template));
        Ok(Verdict::Fail(Failure {
            messages: vec![message],
            differences: differences.take(MAX_DIFFERENCES).collect(),
            disclosure: scope.disclosure(),
            properties: pod_security::report_properties(
                &breaches,
                &standard.label,
                scope.cx().config.default_registry.as_deref(),
            ),
        }))
    }
}

fn failure(message: String, differences: Vec<Difference>, scope: &Scope) -> Verdict {
    Verdict::Fail(Failure {
        messages: vec![message],
        differences: differences.into_iter().map(abridge).collect(),
        disclosure: scope.disclosure(),
        properties: Vec::new(),
    })
}

/// Gives differences within an element their place in the object, if the element is part of it.
fn located(mut differences: Vec<Difference>, element: &Value, scope: &Scope) -> Vec<Difference> {
    if let Some(base) =
        FieldPath::find(scope.request.subject(), element).filter(|base| !base.is_root())
    {
        for difference in differences.iter_mut() {
            difference.path = base.join(&difference.path);
        }
    }
    differences
}

/// A rule has nothing to say of an object without any of its images.
fn images(demands: &[ImageVerification], scope: &Scope) -> RuleResult {
    let found = super::images::of(scope.request.object, scope.run.rule, scope.runtime())?;
    let mut verdict = None;
    for (_, image) in found
        .iter()
        .flat_map(|found| found.entries(&[]))
        .flat_map(|(_, list)| list.entries(&[]))
    {
        let reference = image.text(&["reference"]);
        let names = |it: &&ImageVerification| {
            glob::any_matches(&it.references, reference)
                && !glob::any_matches(&it.skipped, reference)
        };
        for demand in demands.iter().filter(names) {
            let fault = if demand.needs_digest && image.get("digest").is_none() {
                "missing digest for"
            } else if demand.needs_signature {
                "unverified image"
            } else {
                verdict = Some(Verdict::Pass(Passed::Said("image verified")));
                continue;
            };
            let reference = if scope.request.object.is_secret() {
                HIDDEN
            } else {
                reference
            };
            return Ok(Some(failure(
                format!("{fault} {reference}"),
                Vec::new(),
                scope,
            )));
        }
    }
    Ok(verdict)
}

fn assert(assertion: &Assertion, scope: &Scope) -> Result<Verdict, Error> {
    let request = &scope.request;
    let runtime = scope.runtime();
    let is_read = |field: &str| assertion.reads(&[field]);
    let labels = match request.namespace() {
        namespace
            if namespace.is_empty() || request.is_namespace() || !is_read("namespaceLabels") =>
        {
            &NULL
        }
        namespace => runtime.look_up(Lookup::NamespaceLabels(namespace.into()))?,
    };
    let mut admission_info = if is_read("admissionInfo") {
        matching::roles(request, scope.cx())?.clone()
    } else {
        Value::Null
    };
    admission_info
        .map_mut(&[])
        .insert("userInfo".into(), request.user.clone());
    [request.object, request.old_object]
        .into_iter()
        .try_for_each(|object| runtime.spend_on(object))?;
    let payload = json!({
        "object": request.object,
        "oldObject": request.old_object,
        "operation": request.operation.name(),
        "admissionInfo": admission_info,
        "namespaceLabels": labels,
    });
    let messages = assertion.mismatches(&payload, scope.disclosure() == Disclosure::All, scope);
    // Its expressions are not analysed, so any Secret within its reach counts as read.
    runtime.secrets.note_if(runtime.secrets.is_in_reach());
    let mut messages = messages?;
    messages.truncate(MAX_DIFFERENCES);
    Ok(if messages.is_empty() {
        Verdict::Pass(Passed::Check)
    } else {
        Verdict::Fail(Failure {
            messages,
            differences: Vec::new(),
            disclosure: scope.disclosure(),
            properties: Vec::new(),
        })
    })
}
