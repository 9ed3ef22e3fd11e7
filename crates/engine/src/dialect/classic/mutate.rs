//! `mutate`, with and without `targets`.

use lintel_compare::json_patch::{Operation, Verb};
use lintel_expr::variables::Template;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, NULL};
use serde_json::Value;

use super::compiler::{Compiler, RawForEach, RawObjectRef};
use super::spec::{MutateLoopSpec, MutateSpec, Order, PolicySpec, TargetSpec};
use super::validate::{check_labels, exactly_one};
use crate::dialect::{each, refuse_if};
use crate::model::{ForEach, MutateExisting, Patch, Target};

/// Replaces each variable while a JSON patch is validated. It starts with `/` so that it passes as
/// a path, and has a character that no policy contains.
const PLACEHOLDER: &str = "/\0";

/// The fields that `mutate` and an entry of its `foreach` share. Exactly one must be set.
struct RawPatch<'a> {
    strategic_merge: Option<&'a Value>,
    json6902: &'a str,
    foreach: &'a [MutateLoopSpec],
}

impl Compiler<'_> {
    pub fn mutation(&self, spec: &MutateSpec, at: &FieldPath) -> Result<Patch, FieldError> {
        let subject = if spec.targets.is_empty() {
            "request.object"
        } else {
            "target"
        };
        let raw = RawPatch {
            strategic_merge: spec.patch_strategic_merge.as_ref(),
            json6902: &spec.patches_json6902,
            foreach: &spec.foreach,
        };
        self.patch(raw, subject, at)
    }

    pub fn mutate_existing(
        &self,
        spec: &MutateSpec,
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<MutateExisting, FieldError> {
        Ok(MutateExisting {
            targets: each(&spec.targets, &at.key("targets"), |target, at| {
                self.target(target, at)
            })?,
            patch: self.mutation(spec, at)?,
            runs_on_policy_update: spec
                .mutate_existing_on_policy_update
                .unwrap_or(policy.mutate_existing_on_policy_update),
        })
    }

    fn target(&self, spec: &TargetSpec, at: &FieldPath) -> Result<Target, FieldError> {
        refuse_if(spec.kind.is_empty(), at, "`kind` is required")?;
        let raw = RawObjectRef {
            api_version: &spec.api_version,
            kind: &spec.kind,
            namespace: &spec.namespace,
            name: &spec.name,
        };
        let selector = spec.selector.as_ref().unwrap_or(&NULL);
        // The fields that find the target cannot read it.
        let without_target = self.without_target();
        Ok(Target {
            address: without_target.object_ref(raw, at)?,
            selector: without_target.optional_template(selector, at.key("selector"))?,
            guard: self.guard(&spec.context, &spec.preconditions, at)?,
        })
    }

    /// `subject` is the variable that holds the patched object, in which `{{ @ }}` is looked up.
    fn patch(&self, raw: RawPatch, subject: &str, at: &FieldPath) -> Result<Patch, FieldError> {
        let mut patches = Vec::new();
        if let Some(merge) = raw.strategic_merge {
            let at = at.key("patchStrategicMerge");
            check_labels(merge, &at)?;
            let template = self.with_site(at, |site| {
                Template::compile(merge, &site.with_subject(subject))
            })?;
            patches.push(Patch::Merge(template));
        }
        if !raw.json6902.is_empty() {
            let at = at.key("patchesJson6902");
            let template = self.with_site(at.clone(), |site| {
                Template::compile_yaml(raw.json6902, &site)
            })?;
            validate_json_patch(&template, &at)?;
            patches.push(Patch::Json(template));
        }
        if !raw.foreach.is_empty() {
            let entries = each(raw.foreach, &at.key("foreach"), |entry, at| {
                self.mutate_foreach(entry, subject, at)
            })?;
            patches.push(Patch::ForEach(entries));
        }
        let choices = "`patchStrategicMerge`, `patchesJson6902` and `foreach`";
        exactly_one(patches, at, choices)
    }

    fn mutate_foreach(
        &self,
        spec: &MutateLoopSpec,
        subject: &str,
        at: &FieldPath,
    ) -> Result<ForEach<Patch>, FieldError> {
        let raw = RawForEach {
            list: &spec.list,
            context: &spec.context,
            preconditions: &spec.preconditions,
        };
        let raw_patch = RawPatch {
            strategic_merge: spec.patch_strategic_merge.as_ref(),
            json6902: &spec.patches_json6902,
            foreach: &spec.foreach,
        };
        let mut entry = self.foreach_entry(raw, at, |inner| inner.patch(raw_patch, subject, at))?;
        entry.is_descending = match spec.order {
            Some(order) => order == Order::Descending,
            // A merge prepends new items, so going backwards leaves them in the list's order.
            None => spec.patch_strategic_merge.is_some(),
        };
        Ok(entry)
    }
}

/// Validates the parts of a JSON patch that do not depend on its variables.
fn validate_json_patch(template: &Template, at: &FieldPath) -> Result<(), FieldError> {
    let patch = template.with_placeholders(PLACEHOLDER);
    refuse_if(
        !patch.is_array() && patch != PLACEHOLDER,
        at,
        "a JSON patch is a list of operations",
    )?;
    each(patch.list(&[]), at, validate_operation)?;
    Ok(())
}

fn validate_operation(raw: &Value, at: &FieldPath) -> Result<(), FieldError> {
    if raw == PLACEHOLDER || raw.text(&["op"]).contains(PLACEHOLDER) {
        return Ok(());
    }
    let operation: Operation = decode(raw, at)?;
    refuse_if(
        !operation.path.starts_with('/'),
        &at.key("path"),
        "a path starts with `/`",
    )?;
    match operation.op {
        Verb::Add | Verb::Replace => {
            refuse_if(raw.get("value").is_none(), at, "`value` is required")
        }
        Verb::Move | Verb::Copy => refuse_if(operation.from.is_empty(), at, "`from` is required"),
        _ => Ok(()),
    }
}
