//! CEL mutations, in a MutatingPolicy or a MutatingAdmissionPolicy.
//!
//! Each mutation gives an apply configuration or a JSON Patch, and sees the result of the mutations
//! before it. When autogen applies a policy for Pods to a controller, the controller is presented
//! as a Pod, and the patched parts are put back into its Pod template.

use std::borrow::Cow;
use std::fmt::Display;

use lintel_compare::json_patch::{Operation, Verb};
use lintel_compare::merge::{Schema, apply_configuration};
use lintel_expr::cel::SavedVariables;
use lintel_expr::lookup::Lookup;
use lintel_expr::{Error, within_depth};
use lintel_object::decode::decode;
use lintel_object::kinds::{Gvk, pod_template_path};
use lintel_object::{FieldPath, Fields, json};
use serde_json::{Value, json};

use crate::eval::cel::{self, Inputs, parameters};
use crate::eval::scope::Scope;
use crate::eval::{Effects, Passed, Request, RuleResult, Verdict};
use crate::model::cel::{Mutations, PatchType, Predicate, Program};
use crate::model::{CelEvaluator, Exception};

const POD: Gvk = Gvk {
    group: "",
    version: "v1",
    kind: "Pod",
};

/// The parts of a Pod that a Pod template holds, each as its parent's path and its field name.
const TEMPLATE_PARTS: [(&[&str], &str); 3] = [
    (&[], "spec"),
    (&["metadata"], "labels"),
    (&["metadata"], "annotations"),
];

/// Mutates the request's object, and leaves the result in `effects`. Unlike a classic rule, this
/// passes even if it changes nothing.
pub fn evaluate(
    program: &Program<Mutations>,
    exceptions: &[&Exception],
    scope: &Scope,
    effects: &mut Effects,
) -> RuleResult {
    let mutator = Mutator {
        program,
        conditions: &program.conditions,
        exceptions,
        request: scope.request,
        scope,
    };
    let original = scope.request.object;
    let Some(object) = mutator.mutate(original)? else {
        return Ok(Some(cel::unmatched_verdict(scope)));
    };
    if json::equal(&object, original) {
        return Ok(Some(unchanged_verdict(scope)));
    }
    effects.patched = Some(object);
    Ok(Some(changed_verdict(scope)))
}

pub fn changed_verdict(scope: &Scope) -> Verdict {
    Verdict::Pass(Passed::Mutated(
        scope.policy().semantics().cel.mutated.into(),
    ))
}

pub fn unchanged_verdict(scope: &Scope) -> Verdict {
    Verdict::Pass(Passed::WithMessage(scope.policy().semantics().cel.mutated))
}

/// The mutations of a rule, with the inputs that are the same for each of them.
pub struct Mutator<'a> {
    pub program: &'a Program<Mutations>,
    /// The match conditions of the object that is mutated.
    pub conditions: &'a [Predicate],
    pub exceptions: &'a [&'a Exception],
    /// What expressions see as `request`.
    pub request: Request<'a>,
    pub scope: &'a Scope<'a>,
}

impl Mutator<'_> {
    /// Returns the mutated object, or `None` if the match conditions do not hold.
    pub fn mutate(&self, original: &Value) -> Result<Option<Value>, Error> {
        self.run_mutations(original)
            .and_then(|mutated| mutated.map(within_depth).transpose())
            .map_err(|error| error.during("failed to evaluate policy"))
    }

    fn run_mutations(&self, original: &Value) -> Result<Option<Value>, Error> {
        let Self { program, scope, .. } = *self;
        let Mutations {
            steps, annotations, ..
        } = &program.body;
        // Kyverno evaluates a variable once, and Kubernetes again for each mutation.
        let keeps_variables = scope.policy().semantics().cel.evaluator == CelEvaluator::Kyverno;

        let mut object = Cow::Borrowed(original);
        let mut has_parameters = false;
        let mut has_matched = false;
        for parameter in parameters::resolve(program, scope)? {
            has_parameters = true;
            let saved = SavedVariables::new(&program.variables);
            for (index, (patch_type, expression)) in steps.iter().enumerate() {
                let is_last = index + 1 == steps.len() && annotations.is_empty();
                let patch = {
                    let views = self.views(&object);
                    let inputs = self.inputs(&views, &parameter);
                    let activation = inputs.activate(&program.variables).with_saved(&saved);
                    if index == 0
                        && !cel::match_conditions_hold(self.conditions, &activation, scope)?
                    {
                        break;
                    }
                    let patch = activation.evaluate_json(expression)?;
                    if keeps_variables && !is_last {
                        activation.save_variables()?;
                    }
                    patch
                };
                has_matched = true;
                object = Cow::Owned(self.patched_copy(&object, *patch_type, &patch)?);
            }

            if has_matched && !annotations.is_empty() {
                let views = self.views(&object);
                let inputs = self.inputs(&views, &parameter);
                let activation = inputs.activate(&program.variables).with_saved(&saved);
                cel::record_audit_annotations(annotations, &activation, scope)?;
            }
        }

        if has_parameters && !has_matched {
            return Ok(None);
        }
        Ok(Some(object.into_owned()))
    }

    /// Where the Pod template is, if the mutations were written for a Pod.
    fn template_path(&self) -> Option<&'static [&'static str]> {
        if self.program.body.is_for_template {
            pod_template_path(self.scope.request.object.kind())
        } else {
            None
        }
    }

    fn views<'v>(&'v self, object: &'v Value) -> Views<'v> {
        let uses = &self.program.uses;
        let view = |object: &'v Value, is_read: bool| match self.template_path() {
            Some(path) if is_read && !object.is_null() => Cow::Owned(expression_view(object, path)),
            _ => Cow::Borrowed(object),
        };
        Views {
            object: view(object, true),
            old_object: view(self.scope.request.old_object, uses.old_object),
            request_object: view(self.request.object, uses.request_object),
        }
    }

    fn inputs<'v>(&'v self, views: &'v Views, parameters: &'v Value) -> Inputs<'v> {
        let mut inputs = Inputs::new(self.scope, self.exceptions);
        inputs.object = &views.object;
        inputs.old_object = &views.old_object;
        inputs.parameters = parameters;
        inputs.request = self.request.with_object(&views.request_object);
        if self.program.body.is_for_template {
            inputs.request.old_object = &views.old_object;
        }
        inputs
    }

    fn patched_copy(
        &self,
        object: &Value,
        patch_type: PatchType,
        patch: &Value,
    ) -> Result<Value, Error> {
        // Each mutation replaces the previous copy, so the copies do not add up in memory.
        let runtime = self.scope.runtime();
        runtime.transient(|| runtime.spend_on(object))?;

        match self.template_path() {
            Some(path) if !is_written_for_controller(patch, path) => {
                let pod =
                    self.apply_patch(&template_to_pod(object, path), POD, patch_type, patch)?;
                Ok(pod_to_template(object.clone(), path, pod))
            }
            _ => self.apply_patch(object, Gvk::from_object(object), patch_type, patch),
        }
    }

    fn apply_patch(
        &self,
        original: &Value,
        kind: Gvk,
        patch_type: PatchType,
        patch: &Value,
    ) -> Result<Value, Error> {
        if patch_type == PatchType::JsonPatch {
            return apply_json_patch(original, patch, self.scope);
        }
        let schema = find_schema(kind, self.scope)?;
        let schema = schema.as_ref().copied().map_err(String::as_str);
        let mut object = original.clone();
        apply_configuration(&mut object, patch, schema, self.program.body.atomics)
            .map_err(Error::Invalid)?;
        Ok(object)
    }
}

/// The objects as expressions see them.
struct Views<'v> {
    object: Cow<'v, Value>,
    old_object: Cow<'v, Value>,
    request_object: Cow<'v, Value>,
}

/// The inner error says why the schema is unknown. That only matters to a patch that has a list.
fn find_schema<'a>(kind: Gvk, scope: &Scope<'a>) -> Result<Result<Schema<'a>, String>, Error> {
    if scope.policy().is_for_json_payloads {
        return Ok(Ok(Schema::any_kind()));
    }
    if let Some(schema) = Schema::built_in(kind) {
        return Ok(Ok(schema));
    }
    let lookup = Lookup::Schema {
        api_version: kind.api_version(),
        kind: kind.kind.into(),
    };
    match scope.runtime().look_up(lookup) {
        Ok(reduced) => Ok(Ok(Schema::from_reduced(reduced))),
        Err(need @ Error::Need(_)) => Err(need),
        Err(error) => Ok(Err(error.to_string())),
    }
}

/// If a `test` operation fails, the whole patch is discarded without an error.
fn apply_json_patch(original: &Value, patch: &Value, scope: &Scope) -> Result<Value, Error> {
    let operations: Vec<Operation> = decode(patch, &FieldPath::ROOT).map_err(json_patch_error)?;
    let mut object = original.clone();
    for operation in operations {
        let verb = operation.op;
        // Each `copy` can double the size of the object.
        if verb == Verb::Copy {
            scope.runtime().spend_on(&object)?;
        }
        match operation.apply_like_kustomize(&mut object) {
            Ok(()) => {}
            Err(_) if verb == Verb::Test => return Ok(original.clone()),
            Err(error) => return Err(json_patch_error(error)),
        }
    }
    Ok(object)
}

fn json_patch_error(cause: impl Display) -> Error {
    Error::invalid(format!("JSON Patch: {cause}"))
}

/// A controller as expressions see it. It looks like a Pod, but also keeps its template, for
/// policies that handle each kind themselves.
fn expression_view(controller: &Value, template_path: &[&str]) -> Value {
    let mut pod = template_to_pod(controller, template_path);
    if let [spec, field, ..] = *template_path {
        pod.map_mut(&[spec])
            .insert(field.into(), controller.at(&[spec, field]).clone());
    }
    pod
}

/// Whether a patch addresses the controller's template field, such as `spec.template`. A Pod has no
/// such field, so the patch must be meant for the controller itself.
fn is_written_for_controller(patch: &Value, template_path: &[&str]) -> bool {
    let [spec, field, ..] = *template_path else {
        return false;
    };
    let addresses_template = |operation: &Value| {
        let segments = operation.text(&["path"]).split('/').skip(1);
        segments.take(2).eq([spec, field])
    };
    patch.list(&[]).iter().any(addresses_template) || !patch.at(&[spec, field]).is_null()
}

/// Returns the controller with the spec, labels and annotations of its Pod template in place of its
/// own. Its kind, name and namespace stay.
fn template_to_pod(controller: &Value, template_path: &[&str]) -> Value {
    let mut pod = json!({
        "apiVersion": controller.api_version(),
        "kind": controller.kind(),
        "metadata": controller.at(&["metadata"]),
    });
    for (parent, field) in TEMPLATE_PARTS {
        pod.remove_at(parent, field);
        if let Some(part) = controller.at(template_path).at(parent).get(field) {
            pod.map_mut(parent).insert(field.into(), part.clone());
        }
    }
    pod
}

/// The reverse of [`template_to_pod`]: moves the Pod's parts into the controller's template.
fn pod_to_template(mut controller: Value, template_path: &[&str], mut pod: Value) -> Value {
    for (parent, field) in TEMPLATE_PARTS {
        let parent_in_controller = [template_path, parent].concat();
        match pod.remove_at(parent, field) {
            Some(part) => controller
                .map_mut(&parent_in_controller)
                .insert(field.into(), part),
            None => controller.remove_at(&parent_in_controller, field),
        };
    }
    controller
}
