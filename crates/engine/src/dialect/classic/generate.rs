//! `generate`.

use lintel_object::kinds::{Gvk, KindSelector};
use lintel_object::{FieldError, FieldPath, Fields, NULL, kinds};
use serde_json::{Value, json};

use super::autogen;
use super::compiler::{Compiler, RawForEach, RawObjectRef};
use super::filters::check_kind;
use super::spec::{GenerateSpec, PolicySpec, Reference};
use crate::dialect::{each, refuse_if};
use crate::model::{Content, ForEach, Generation, OnRuleDelete, Output, Outputs};

impl Compiler<'_> {
    pub fn generation(
        &self,
        spec: &GenerateSpec,
        raw_rule: &Value,
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<Generation, FieldError> {
        refuse_if(
            !spec.list.is_empty() || !spec.context.is_empty() || !spec.preconditions.is_null(),
            at,
            "`list`, `context` and `preconditions` belong in an entry of `foreach`, or on the rule",
        )?;
        let outputs = if spec.foreach.is_empty() {
            Outputs::One(self.output(spec, at)?)
        } else {
            refuse_if(
                spec.count_sources() > 0,
                at,
                "with `foreach`, what to generate belongs in its entries",
            )?;
            Outputs::ForEach(each(&spec.foreach, &at.key("foreach"), |entry, at| {
                self.generate_foreach(entry, at)
            })?)
        };

        // A rule that lists its operations is not triggered by a deletion that it did not list.
        let follows_deletion = autogen::filters(raw_rule, "match").any(|resources| {
            resources.list(&["operations"]).is_empty() && resources.get("kinds").is_some()
        });
        Ok(Generation {
            outputs,
            synchronize: spec.synchronize,
            generate_existing: spec.generate_existing.unwrap_or(policy.generate_existing),
            uses_server_side_apply: policy.use_server_side_apply,
            on_rule_delete: match spec.orphan_downstream_on_policy_delete {
                Some(true) => OnRuleDelete::Orphan,
                // Before Kyverno 1.19 clones always stayed, so only a written `false` deletes them.
                None => OnRuleDelete::DeleteAllButClones,
                Some(false) => OnRuleDelete::DeleteAll,
            },
            follows_deletion,
            target: spec.target_text(),
        })
    }

    fn generate_foreach(
        &self,
        entry: &GenerateSpec,
        at: &FieldPath,
    ) -> Result<ForEach<Output>, FieldError> {
        let has_settings = entry.synchronize
            || entry.generate_existing.is_some()
            || entry.orphan_downstream_on_policy_delete == Some(true);
        refuse_if(
            has_settings || !entry.foreach.is_empty(),
            at,
            "settings and `foreach` belong directly under `generate`",
        )?;
        let raw = RawForEach {
            list: &entry.list,
            context: &entry.context,
            preconditions: &entry.preconditions,
        };
        self.foreach_entry(raw, at, |inner| inner.output(entry, at))
    }

    fn output(&self, spec: &GenerateSpec, at: &FieldPath) -> Result<Output, FieldError> {
        refuse_if(
            spec.count_sources() > 1,
            at,
            "set only one of `data`, `clone` and `cloneList`",
        )?;
        let content = if spec.has_clone_list() {
            self.clone_list(spec, at)?
        } else {
            let content = self.data_or_clone(spec, at)?;
            self.validate_downstream_kind(spec, at)?;
            content
        };
        let raw = RawObjectRef {
            api_version: &spec.api_version,
            kind: &spec.kind,
            namespace: &spec.namespace,
            name: &spec.name,
        };
        Ok(Output {
            address: self.object_ref(raw, at)?,
            content,
        })
    }

    fn clone_list(&self, spec: &GenerateSpec, at: &FieldPath) -> Result<Content, FieldError> {
        refuse_if(
            !spec.name.is_empty() || !spec.kind.is_empty(),
            at,
            "`cloneList` keeps names and kinds, so leave those out",
        )?;
        let list = &spec.clone_list;
        let at = at.key("cloneList");
        self.check_confined(&list.namespace, &at.key("namespace"))?;
        let selector = list.selector.as_ref().unwrap_or(&NULL);
        Ok(Content::CloneList {
            namespace: self.text(&list.namespace, at.key("namespace"))?,
            kinds: each(&list.kinds, &at.key("kinds"), |kind, at| {
                self.text(kind, at.clone())
            })?,
            selector: self.optional_template(selector, at.key("selector"))?,
        })
    }

    fn data_or_clone(&self, spec: &GenerateSpec, at: &FieldPath) -> Result<Content, FieldError> {
        if !spec.has_clone() {
            let empty = json!({});
            let data = spec.data.as_ref().unwrap_or(&empty);
            return self.template(data, at.key("data")).map(Content::Data);
        }
        let at = at.key("clone");
        refuse_if(spec.clone.name.is_empty(), &at, "`name` is required")?;
        self.check_confined(&spec.clone.namespace, &at.key("namespace"))?;
        Ok(Content::Clone {
            namespace: self.text(&spec.clone.namespace, at.key("namespace"))?,
            name: self.text(&spec.clone.name, at.key("name"))?,
        })
    }

    fn validate_downstream_kind(
        &self,
        spec: &GenerateSpec,
        at: &FieldPath,
    ) -> Result<(), FieldError> {
        refuse_if(
            spec.api_version.is_empty() || spec.kind.is_empty() || spec.name.is_empty(),
            at,
            "`apiVersion`, `kind` and `name` are required",
        )?;
        let kind = KindSelector::from_gvk(Gvk::new(&spec.api_version, &spec.kind));
        check_kind(&kind, &at.key("kind"))?;
        refuse_if(
            self.namespace.is_some() && kinds::is_cluster_scoped(&kind),
            &at.key("kind"),
            "a Policy cannot generate outside its namespace",
        )
    }
}

impl GenerateSpec {
    fn has_clone(&self) -> bool {
        self.clone != Reference::default()
    }

    fn has_clone_list(&self) -> bool {
        !self.clone_list.kinds.is_empty()
    }

    /// How many of `data`, `clone` and `cloneList` are set.
    fn count_sources(&self) -> usize {
        usize::from(self.data.is_some())
            + usize::from(self.has_clone())
            + usize::from(self.has_clone_list())
    }

    /// See [`Generation::target`]. The ledger stores this text, so its form must never change.
    fn target_text(&self) -> String {
        let single = json!([
            self.api_version,
            self.kind,
            self.namespace,
            self.name,
            self.clone.namespace,
            self.clone.name,
        ]);
        let list = &self.clone_list;
        json!([single, [list.namespace, list.kinds, list.selector]]).to_string()
    }
}
