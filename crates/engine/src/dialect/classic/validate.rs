//! `validate`.

use lintel_compare::pattern::Pattern;
use lintel_compare::pod_security::{Control, Exclusion, Level};
use lintel_expr::assertion::Assertion;
use lintel_expr::variables::Template;
use lintel_object::{Anchor, FieldError, FieldPath, Fields, glob};
use serde_json::Value;

use super::compiler::Compiler;
use super::spec::{DenySpec, PodSecuritySpec, PolicySpec, ValidateLoopSpec, ValidateSpec};
use crate::dialect::{cel, each, refuse_if, unsupported};
use crate::model::{
    ActionOverride, Check, FailureAction, ForEach, PatternSource, PodSecurity, Validation,
};

/// The forms of a check that a rule and a loop share.
type Forms<'a> = (
    &'a Option<Value>,
    &'a Option<Vec<Value>>,
    &'a Option<DenySpec>,
    &'a [ValidateLoopSpec],
);

impl Compiler<'_> {
    pub fn validation(
        &self,
        spec: &ValidateSpec,
        cel_preconditions: &[cel::spec::Named],
        policy: &PolicySpec,
        at: &FieldPath,
    ) -> Result<Validation, FieldError> {
        if spec.manifests.is_some() {
            return Err(unsupported(
                &at.key("manifests"),
                "manifest signatures (`validate.manifests`)",
            ));
        }
        let mut checks = self.checks(
            (&spec.pattern, &spec.any_pattern, &spec.deny, &spec.foreach),
            at,
        )?;
        if let Some(spec) = &spec.pod_security {
            checks.push(Check::PodSecurity(pod_security(
                spec,
                &at.key("podSecurity"),
            )?));
        }
        if let Some(tree) = spec
            .assert
            .as_ref()
            .filter(|tree| tree.entries(&[]).next().is_some())
        {
            checks.push(Check::Assert(Assertion::compile(tree, &at.key("assert"))?));
        }
        if let Some(written) = &spec.cel {
            checks.push(Check::Cel(cel::embedded(
                written,
                cel_preconditions,
                &spec.message,
                at,
            )?));
        }
        refuse_if(
            checks.len() > 1,
            at,
            "only one of pattern, anyPattern, deny, foreach, cel can be specified",
        )?;
        check_overrides(
            &spec.failure_action_overrides,
            &at.key("failureActionOverrides"),
        )?;
        // Where the rule has an action of its own, the policy's overrides can only relax it.
        let inherited = policy.validation_failure_action_overrides.iter();
        let inherited = inherited.map(|it| ActionOverride {
            action: spec
                .failure_action
                .filter(|_| it.action == FailureAction::Enforce)
                .unwrap_or(it.action),
            ..it.clone()
        });
        Ok(Validation {
            check: only(
                checks,
                at,
                "`pattern`, `anyPattern`, `deny`, `foreach`, `podSecurity`, `assert` and `cel`",
            )?,
            // Beside CEL, `{{ }}` stays as it is written.
            message: self.text(
                if spec.cel.is_some() {
                    ""
                } else {
                    &spec.message
                },
                at.key("message"),
            )?,
            action: spec
                .failure_action
                .unwrap_or(policy.validation_failure_action),
            overrides: spec
                .failure_action_overrides
                .iter()
                .cloned()
                .chain(inherited)
                .collect(),
            allows_existing_violations: spec.allow_existing_violations != Some(false)
                && spec.cel.is_none(),
        })
    }

    fn checks(
        &self,
        (pattern, any_pattern, deny, loops): Forms,
        at: &FieldPath,
    ) -> Result<Vec<Check>, FieldError> {
        let shapes =
            |list: &Vec<Value>| each(list, &at.key("anyPattern"), |it, at| self.shape(it, at));
        let loops = (!loops.is_empty()).then(|| {
            each(loops, &at.key("foreach"), |spec, at| {
                self.validate_loop(spec, at)
            })
        });
        let checks = [
            pattern
                .as_ref()
                .map(|it| self.shape(it, &at.key("pattern")).map(Check::Pattern)),
            any_pattern
                .as_ref()
                .map(|list| shapes(list).map(Check::AnyPattern)),
            deny.as_ref().map(|it| {
                self.conditions(&it.conditions, &at.key("deny").key("conditions"))
                    .map(Check::Deny)
            }),
            loops.map(|loops| loops.map(Check::ForEach)),
        ];
        checks.into_iter().flatten().collect()
    }

    fn validate_loop(
        &self,
        spec: &ValidateLoopSpec,
        at: &FieldPath,
    ) -> Result<ForEach<Check>, FieldError> {
        let compiled = self.each_of(
            (&spec.list, &spec.context, &spec.preconditions),
            at,
            |inside| {
                let checks = inside.checks(
                    (&spec.pattern, &spec.any_pattern, &spec.deny, &spec.foreach),
                    at,
                )?;
                only(checks, at, "`pattern`, `anyPattern`, `deny` and `foreach`")
            },
        )?;
        Ok(ForEach {
            element_scope: spec.element_scope,
            ..compiled
        })
    }

    fn shape(&self, written: &Value, at: &FieldPath) -> Result<PatternSource, FieldError> {
        check_anchors(written, at)?;
        check_labels(written, at)?;
        let subject = if self.is_in_loop() {
            "element"
        } else {
            "request.object"
        };
        let template = self.at(at.clone(), |site| {
            Template::compile(written, &site.over(subject))
        })?;
        Ok(template
            .fixed()
            .map(Pattern::compile)
            .map_or(PatternSource::Variable(template), PatternSource::Fixed))
    }
}

pub fn only<T>(mut forms: Vec<T>, at: &FieldPath, choices: &str) -> Result<T, FieldError> {
    forms
        .pop()
        .filter(|_| forms.is_empty())
        .ok_or_else(|| FieldError::new(at, format!("set exactly one of {choices}")))
}

fn check_anchors(pattern: &Value, at: &FieldPath) -> Result<(), FieldError> {
    each(pattern.list(&[]), at, check_anchors)?;
    pattern.entries(&[]).try_for_each(|(key, value)| {
        let anchor = Anchor::split(key).0;
        let at = at.key(key);
        refuse_if(
            anchor == Some(Anchor::AddIfAbsent),
            &at,
            "`+()` adds a field, so it belongs in a `mutate` rule",
        )?;
        refuse_if(
            anchor == Some(Anchor::Existence) && value.list(&[]).is_empty(),
            &at,
            "`^()` needs a list of patterns",
        )?;
        check_anchors(value, &at)
    })
}

/// The API server takes only strings there, so `true` or `1` could never match or be stored.
pub fn check_labels(object: &Value, at: &FieldPath) -> Result<(), FieldError> {
    for (field, (key, value)) in ["labels", "annotations"].into_iter().flat_map(|it| {
        object
            .entries(&["metadata", it])
            .map(move |entry| (it, entry))
    }) {
        if value.is_boolean() || value.is_number() {
            let at = at.key("metadata").key(field).key(key);
            return Err(
                FieldError::new(&at, format!("the values of {field} are strings"))
                    .help("put it in quotes"),
            );
        }
    }
    Ok(())
}

pub fn check_overrides(overrides: &[ActionOverride], at: &FieldPath) -> Result<(), FieldError> {
    for (index, this) in overrides.iter().enumerate() {
        this.namespace_selector.iter().try_for_each(|selector| {
            selector.validate(&at.index(index).key("namespaceSelector"))
        })?;
        let overlaps = |other: &ActionOverride| {
            let names = other.namespaces.as_deref().unwrap_or_default();
            let shares = |name: &String| {
                glob::any_matches(names, name) || names.iter().any(|it| glob::matches(name, it))
            };
            other.action != this.action
                && other.namespace_selector == this.namespace_selector
                && this.namespaces.iter().flatten().any(shares)
        };
        refuse_if(
            overrides.iter().take(index).any(overlaps),
            &at.index(index),
            "an earlier override gives these namespaces another action",
        )?;
    }
    Ok(())
}

fn pod_security(spec: &PodSecuritySpec, at: &FieldPath) -> Result<PodSecurity, FieldError> {
    let level = spec
        .level
        .ok_or_else(|| FieldError::new(at, "`level` is required"))?;
    let minor_version = match spec.version.as_str() {
        "" | "latest" => Some(u32::MAX),
        version => version
            .strip_prefix("v1.")
            .and_then(|minor| minor.parse().ok())
            .filter(|minor| *minor >= 19),
    };
    check_exclusions(&spec.exclude, level, &at.key("exclude"))?;
    Ok(PodSecurity {
        level,
        minor_version: minor_version.ok_or_else(|| {
            FieldError::new(
                &at.key("version"),
                "use `latest`, or a version from `v1.19` on",
            )
        })?,
        label: format!("{}:{}", format!("{level:?}").to_lowercase(), spec.version),
        exclusions: spec.exclude.clone(),
    })
}

pub fn check_exclusions(
    exclusions: &[Exclusion],
    level: Level,
    at: &FieldPath,
) -> Result<(), FieldError> {
    use Control::*;
    let check = |it: &Exclusion, at: &FieldPath| {
        let is_for_pods = matches!(
            it.control_name,
            HostNamespaces | HostPathVolumes | Sysctls | VolumeTypes
        );
        let is_for_containers = matches!(
            it.control_name,
            Capabilities | PrivilegedContainers | HostPorts | ProcMountType | PrivilegeEscalation
        );
        let is_restricted = matches!(
            it.control_name,
            VolumeTypes | PrivilegeEscalation | RunningAsNonRoot | RunningAsNonRootUser
        );
        refuse_if(
            is_for_pods && !it.images.is_empty(),
            &at.key("images"),
            "this control is about the whole Pod, so it takes no images",
        )?;
        refuse_if(
            is_for_containers && it.images.is_empty(),
            at,
            "this control is about containers, so it needs `images`",
        )?;
        refuse_if(
            is_restricted && level == Level::Baseline,
            &at.key("controlName"),
            "the baseline level does not have this control",
        )?;
        let lacking = if it.values.is_empty() {
            "values"
        } else {
            "restrictedField"
        };
        refuse_if(
            it.restricted_field.is_empty() != it.values.is_empty(),
            &at.key(lacking),
            "`restrictedField` and `values` go together",
        )
    };
    each(exclusions, at, check).map(drop)
}
