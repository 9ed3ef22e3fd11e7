//! `generate`.

use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{FieldError, FieldPath, Fields, NULL, kinds};
use serde_json::{Value, json};

use super::autogen;
use super::compiler::Compiler;
use super::filters::check_kind;
use super::spec::{GenerateSpec, PolicySpec, Reference};
use crate::dialect::{each, refuse_if};
use crate::model::{Content, Generation, Output, Outputs};

impl Compiler<'_> {
    pub fn generation(
        &self,
        spec: &GenerateSpec,
        written: &Value,
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<Generation, FieldError> {
        let is_like_loop =
            !spec.list.is_empty() || !spec.context.is_empty() || !spec.preconditions.is_null();
        refuse_if(
            is_like_loop,
            at,
            "`list`, `context` and `preconditions` belong in an entry of `foreach`, or on the rule",
        )?;
        let outputs = if spec.foreach.is_empty() {
            Outputs::One(self.output(spec, at)?)
        } else {
            refuse_if(
                sources(spec) > 0,
                at,
                "with `foreach`, what to generate belongs in its entries",
            )?;
            Outputs::ForEach(each(&spec.foreach, &at.key("foreach"), |spec, at| {
                let is_like_rule = spec.synchronize
                    || spec.generate_existing.is_some()
                    || spec.orphan_downstream_on_policy_delete;
                refuse_if(
                    is_like_rule || !spec.foreach.is_empty(),
                    at,
                    "settings and `foreach` belong directly under `generate`",
                )?;
                self.each_of(
                    (&spec.list, &spec.context, &spec.preconditions),
                    at,
                    |inside| inside.output(spec, at),
                )
            })?)
        };
        Ok(Generation {
            outputs,
            synchronize: spec.synchronize,
            generate_existing: spec.generate_existing.unwrap_or(policy.generate_existing),
            uses_server_side_apply: policy.use_server_side_apply,
            orphan_on_policy_delete: spec.orphan_downstream_on_policy_delete,
            follows_deletion: autogen::filters(written, "match")
                .any(|it| it.list(&["operations"]).is_empty() && it.get("kinds").is_some()),
            target: json!([
                [
                    &spec.api_version,
                    &spec.kind,
                    &spec.namespace,
                    &spec.name,
                    &spec.clone.namespace,
                    &spec.clone.name
                ],
                [
                    json!(spec.clone_list.namespace),
                    json!(spec.clone_list.kinds),
                    json!(spec.clone_list.selector)
                ],
            ])
            .to_string(),
        })
    }

    fn output(&self, spec: &GenerateSpec, at: &FieldPath) -> Result<Output, FieldError> {
        refuse_if(
            sources(spec) > 1,
            at,
            "set only one of `data`, `clone` and `cloneList`",
        )?;
        let content = if !spec.clone_list.kinds.is_empty() {
            refuse_if(
                !spec.name.is_empty() || !spec.kind.is_empty(),
                at,
                "`cloneList` keeps names and kinds, so leave those out",
            )?;
            let list = &spec.clone_list;
            let at = at.key("cloneList");
            self.check_confined(&list.namespace, &at.key("namespace"))?;
            Content::CloneList {
                namespace: self.text(&list.namespace, at.key("namespace"))?,
                kinds: each(&list.kinds, &at.key("kinds"), |kind, at| {
                    self.text(kind, at.clone())
                })?,
                selector: self
                    .optional(list.selector.as_ref().unwrap_or(&NULL), at.key("selector"))?,
            }
        } else if spec.clone != Reference::default() {
            let at = at.key("clone");
            refuse_if(spec.clone.name.is_empty(), &at, "`name` is required")?;
            self.check_confined(&spec.clone.namespace, &at.key("namespace"))?;
            Content::Clone {
                namespace: self.text(&spec.clone.namespace, at.key("namespace"))?,
                name: self.text(&spec.clone.name, at.key("name"))?,
            }
        } else {
            Content::Data(self.template(spec.data.as_ref().unwrap_or(&json!({})), at.key("data"))?)
        };
        if !matches!(content, Content::CloneList { .. }) {
            let is_incomplete = [&spec.api_version, &spec.kind, &spec.name]
                .iter()
                .any(|part| part.is_empty());
            refuse_if(
                is_incomplete,
                at,
                "`apiVersion`, `kind` and `name` are required",
            )?;
            let kind = KindSelector::from_gvk(Gvk::new(&spec.api_version, &spec.kind));
            check_kind(&kind, &at.key("kind"))?;
            refuse_if(
                self.namespace.is_some() && kinds::is_cluster_scoped(&kind),
                &at.key("kind"),
                "a Policy cannot generate outside its namespace",
            )?;
        }
        Ok(Output {
            address: self.address(
                [&spec.api_version, &spec.kind, &spec.namespace, &spec.name],
                at,
            )?,
            content,
        })
    }
}

fn sources(spec: &GenerateSpec) -> usize {
    [
        spec.data.is_some(),
        spec.clone != Reference::default(),
        !spec.clone_list.kinds.is_empty(),
    ]
    .into_iter()
    .filter(|is_set| *is_set)
    .count()
}
