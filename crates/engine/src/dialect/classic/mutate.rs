//! `mutate`, with and without `targets`.

use lintel_compare::json_patch::{Operation, Verb};
use lintel_expr::variables::Template;
use lintel_object::decode::decode;
use lintel_object::{FieldError, FieldPath, Fields, NULL};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{MutateLoopSpec, MutateSpec, Order, PolicySpec, TargetSpec};
use super::validate::{check_labels, only};
use crate::dialect::{each, refuse_if};
use crate::model::{ForEach, MutateExisting, Patch, Target};

type Forms<'a> = (&'a Option<Value>, &'a str, &'a [MutateLoopSpec]);

impl Compiler<'_> {
    pub fn mutation(&self, spec: &MutateSpec, at: &FieldPath) -> Result<Patch, FieldError> {
        let subject = if spec.targets.is_empty() {
            "request.object"
        } else {
            "target"
        };
        self.patch(
            (
                &spec.patch_strategic_merge,
                &spec.patches_json6902,
                &spec.foreach,
            ),
            subject,
            at,
        )
    }

    pub fn mutate_existing(
        &self,
        spec: &MutateSpec,
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<MutateExisting, FieldError> {
        Ok(MutateExisting {
            targets: each(&spec.targets, &at.key("targets"), |spec, at| {
                self.target(spec, at)
            })?,
            patch: self.mutation(spec, at)?,
            runs_on_policy_update: spec
                .mutate_existing_on_policy_update
                .unwrap_or(policy.mutate_existing_on_policy_update),
        })
    }

    fn target(&self, spec: &TargetSpec, at: &FieldPath) -> Result<Target, FieldError> {
        refuse_if(spec.kind.is_empty(), at, "`kind` is required")?;
        let seeking = self.before_targets(true);
        Ok(Target {
            address: seeking.address(
                [&spec.api_version, &spec.kind, &spec.namespace, &spec.name],
                at,
            )?,
            selector: seeking
                .optional(spec.selector.as_ref().unwrap_or(&NULL), at.key("selector"))?,
            guard: self.guard(&spec.context, &spec.preconditions, at)?,
        })
    }

    fn patch(
        &self,
        (merge, json, loops): Forms,
        subject: &str,
        at: &FieldPath,
    ) -> Result<Patch, FieldError> {
        let mut patches = Vec::new();
        if let Some(merge) = merge {
            let at = at.key("patchStrategicMerge");
            check_labels(merge, &at)?;
            patches.push(Patch::Merge(
                self.at(at, |site| Template::compile(merge, &site.over(subject)))?,
            ));
        }
        if !json.is_empty() {
            let at = at.key("patchesJson6902");
            let template = self.at(at.clone(), |site| Template::compile_yaml(json, &site))?;
            check_operations(&template, &at)?;
            patches.push(Patch::Json(template));
        }
        if !loops.is_empty() {
            patches.push(Patch::ForEach(each(
                loops,
                &at.key("foreach"),
                |spec, at| self.mutate_loop(spec, subject, at),
            )?));
        }
        only(
            patches,
            at,
            "`patchStrategicMerge`, `patchesJson6902` and `foreach`",
        )
    }

    fn mutate_loop(
        &self,
        spec: &MutateLoopSpec,
        subject: &str,
        at: &FieldPath,
    ) -> Result<ForEach<Patch>, FieldError> {
        let compiled = self.each_of(
            (&spec.list, &spec.context, &spec.preconditions),
            at,
            |inside| {
                inside.patch(
                    (
                        &spec.patch_strategic_merge,
                        &spec.patches_json6902,
                        &spec.foreach,
                    ),
                    subject,
                    at,
                )
            },
        )?;
        // A merge puts new items first, so going backwards leaves them in the order of the list.
        let is_descending = spec
            .order
            .map_or(spec.patch_strategic_merge.is_some(), |order| {
                order == Order::Descending
            });
        Ok(ForEach {
            is_descending,
            ..compiled
        })
    }
}

/// Checks as much of a JSON patch as does not depend on its variables.
fn check_operations(template: &Template, at: &FieldPath) -> Result<(), FieldError> {
    const UNKNOWN: &str = "/\0";
    let sketch = template.sketch(UNKNOWN);
    refuse_if(
        !sketch.is_array() && sketch != UNKNOWN,
        at,
        "a JSON patch is a list of operations",
    )?;
    let check = |written: &Value, at: &FieldPath| {
        if written == UNKNOWN || written.text(&["op"]).contains(UNKNOWN) {
            return Ok(());
        }
        let operation: Operation = decode(written, at)?;
        refuse_if(
            !operation.path.starts_with('/'),
            &at.key("path"),
            "a path starts with `/`",
        )?;
        refuse_if(
            matches!(operation.op, Verb::Add | Verb::Replace) && written.get("value").is_none(),
            at,
            "`value` is required",
        )?;
        refuse_if(
            matches!(operation.op, Verb::Move | Verb::Copy) && operation.from.is_empty(),
            at,
            "`from` is required",
        )
    };
    each(sketch.list(&[]), at, check).map(drop)
}
