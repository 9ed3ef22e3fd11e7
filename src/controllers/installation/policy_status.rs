//! Writes the status of stored Kyverno policies. Nothing else of these policies is ever written.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use lintel_engine::dialect::cel;
use lintel_engine::dialect::classic::autogen;
use lintel_engine::model::constraints::GroupVersionResource;
use lintel_engine::model::{Policy, PolicyKind, StatusShape};
use lintel_object::Fields;
use serde_json::{Value, json};

use crate::config::settings::Pause;
use crate::controllers::condition::ConditionState;
use crate::controllers::{Context, KyvernoController};
use crate::k8s::Error;
use crate::k8s::access_review::ResourceVerb;
use crate::policies::{Snapshot, Stored};
use crate::webhook_config::LeftOut;

const READ_VERBS: [&str; 3] = ["get", "list", "watch"];

/// Updates the status of each policy in `latest` that is unchanged since `registered`, for which
/// the webhooks were written. A failed write does not stop the others, and the last is returned.
pub async fn write_all(
    latest: &Snapshot,
    registered: &Snapshot,
    left_out: &LeftOut,
    pause: Option<Pause>,
    context: &Context,
) -> Result<(), Error> {
    let cluster = &context.cluster;
    let registered: HashSet<_> = registered.stored.iter().map(version).collect();
    let reports_permissions =
        |stored: &Stored| stored.policy.semantics().status_shape == StatusShape::ConditionStatus;
    let rbac_rules = if latest.stored.iter().any(reports_permissions) {
        cluster.own_rbac_rules().await?
    } else {
        Vec::new()
    };

    let mut result = Ok(());
    for stored in &latest.stored {
        if !registered.contains(&version(stored)) {
            continue;
        }
        let not_ready = not_ready(stored, left_out, pause);
        let update = match stored.policy.semantics().status_shape {
            StatusShape::Conditions => classic_update(&stored.object, not_ready, Timestamp::now()),
            StatusShape::ConditionStatus => {
                let missing = missing_permissions(&stored.policy, &rbac_rules, context).await?;
                cel_update(stored, not_ready, &missing, Timestamp::now())
            }
        };
        // A policy that has changed or is gone causes another reconcile anyway.
        if let Some(status) = update
            && let Err(error) = cluster.merge_patch_status(&stored.object, &status).await
            && !error.is_conflict()
            && !error.is_not_found()
        {
            result = Err(error);
        }
    }
    result
}

fn version(stored: &Stored) -> (&str, u64) {
    (&stored.policy.uid, stored.policy.digest)
}

/// Returns the false condition of a policy that is not in force.
fn not_ready(stored: &Stored, left_out: &LeftOut, pause: Option<Pause>) -> Option<ConditionState> {
    if let Some(error) = &stored.compile_error {
        return Some(ConditionState::failed(error.to_string()));
    }
    if let Some(reason) = left_out.get(&stored.policy.id) {
        return Some(ConditionState::failed(reason.clone()));
    }
    pause.map(|pause| ConditionState {
        is_true: false,
        reason: "Paused",
        message: format!("lintel is paused: {}", pause.name()),
    })
}

/// Returns the read permissions that are missing for the resources that a policy matches, in
/// Kyverno's wording.
///
/// A resource is listed only if lintel itself lacks a verb on it. Its list then also has the verbs
/// that Kyverno's reports controller lacks, as Kyverno's message would.
async fn missing_permissions(
    policy: &Policy,
    rbac_rules: &[Value],
    context: &Context,
) -> Result<Vec<String>, Error> {
    let resources: Vec<_> = policy
        .rules
        .iter()
        .take(1)
        .flat_map(|rule| &rule.constraints)
        .flat_map(|constraints| &constraints.resource_rules)
        .flat_map(|rule| rule.combinations())
        .collect();

    let mut missing = Vec::new();
    for GroupVersionResource {
        group,
        version,
        resource,
    } in resources
    {
        let is_granted = |verb| {
            let permission = ResourceVerb {
                verb,
                group,
                resource,
            };
            rbac_rules
                .iter()
                .any(|rule| permission.is_granted_on_all(rule))
        };
        if resource.contains(['*', '/']) || READ_VERBS.into_iter().all(is_granted) {
            continue;
        }
        for verb in READ_VERBS {
            let permission = ResourceAttributes {
                verb: Some(verb.into()),
                group: Some(group.into()),
                resource: Some(resource.into()),
                ..ResourceAttributes::default()
            };
            if !is_granted(verb)
                || context
                    .kyverno_lacks(KyvernoController::Reports, permission)
                    .await?
            {
                missing.push(format!("{verb} {group}/{version}, Resource={resource}: "));
            }
        }
    }
    Ok(missing)
}

/// Builds the conditions of one policy from its stored ones.
struct Conditions<'a> {
    policy: &'a Value,
    stored: &'a [Value],
    now: Timestamp,
}

impl Conditions<'_> {
    /// A condition keeps its `lastTransitionTime` for as long as it keeps its status.
    fn build(&self, condition_type: &str, state: ConditionState) -> Value {
        let unchanged = self.stored.iter().find(|stored| {
            stored.text(&["type"]) == condition_type && stored.text(&["status"]) == state.status()
        });
        let since = unchanged.and_then(|stored| stored.get("lastTransitionTime").cloned());
        let generation = self.policy.at(&["metadata", "generation"]).as_i64();
        state.into_json(condition_type, generation, since, self.now)
    }
}

/// Returns the status patch for a `policies.kyverno.io` policy, or `None` if its conditions are up
/// to date.
fn cel_update(
    stored: &Stored,
    not_ready: Option<ConditionState>,
    missing_permissions: &[String],
    now: Timestamp,
) -> Option<Value> {
    let builder = Conditions {
        policy: &stored.object,
        stored: stored
            .object
            .list(&["status", "conditionStatus", "conditions"]),
        now,
    };
    let mut conditions = Vec::new();
    if stored.policy.admission || not_ready.is_some() {
        let webhook = not_ready.unwrap_or_else(|| ConditionState::succeeded("Webhook configured."));
        conditions.push(builder.build("WebhookConfigured", webhook));
    }
    let permissions = if missing_permissions.is_empty() {
        ConditionState::succeeded("Policy is ready for reporting.")
    } else {
        ConditionState::failed(format!(
            "Policy is not ready for reporting, missing permissions: {}.",
            missing_permissions.join("; ")
        ))
    };
    conditions.push(builder.build("RBACPermissionsGranted", permissions));
    if builder.stored == conditions {
        return None;
    }

    let first_failure = conditions
        .iter()
        .find(|condition| condition.text(&["status"]) == "False");
    let mut status = json!({
        "conditionStatus": {
            "ready": first_failure.is_none(),
            "message": first_failure.map_or("", |condition| condition.text(&["message"])),
            "conditions": conditions,
        },
    });
    if has_cel_autogen(stored.policy.id.kind()) {
        let fields = status.map_mut(&[]);
        fields.insert(
            "autogen".into(),
            json!({"configs": cel_autogen_patch(&stored.object)}),
        );
        // Kyverno's CRD for this kind has no such field, so the status would never equal the patch.
        if !matches!(stored.policy.id.kind(), PolicyKind::ImageValidating(_)) {
            fields.insert("generated".into(), false.into());
        }
    }
    Some(status)
}

fn has_cel_autogen(kind: PolicyKind) -> bool {
    match kind {
        PolicyKind::Validating(_) | PolicyKind::ImageValidating(_) | PolicyKind::Mutating(_) => {
            true
        }
        PolicyKind::Classic(_)
        | PolicyKind::Cleanup(_)
        | PolicyKind::Generating(_)
        | PolicyKind::Deleting(_)
        | PolicyKind::NativeValidating(_)
        | PolicyKind::NativeMutating(_)
        | PolicyKind::Configuration(_) => false,
    }
}

/// Returns the merge patch for `status.autogen.configs`. A merge keeps the entries that it does not
/// name, so outdated ones are set to null.
fn cel_autogen_patch(policy: &Value) -> Value {
    let mut configs = cel::autogen::configs(policy);
    if configs.entries(&[]).all(|(_, config)| config.is_null()) {
        return Value::Null;
    }
    for (name, _) in policy.entries(&["status", "autogen", "configs"]) {
        configs.map_mut(&[]).entry(name).or_insert(Value::Null);
    }
    configs
}

/// Returns the status patch for a ClusterPolicy or a Policy, or `None` if its status is up to date.
fn classic_update(
    policy: &Value,
    not_ready: Option<ConditionState>,
    now: Timestamp,
) -> Option<Value> {
    let builder = Conditions {
        policy,
        stored: policy.list(&["status", "conditions"]),
        now,
    };
    let ready = not_ready.unwrap_or_else(|| ConditionState::succeeded("Ready"));
    let condition = builder.build("Ready", ready);

    let rules = policy.list(&["spec", "rules"]);
    let controllers = autogen::controllers(policy).unwrap_or_default();
    let autogen_rules: Vec<_> = autogen::autogen_rules(rules, controllers)
        .into_iter()
        .map(|(_, rule)| with_schema_defaults(autogen::with_full_kinds(rule)))
        .collect();

    // The condition has the generation, which covers all that follows from the spec. The autogen
    // kinds also depend on an annotation, and a change of that does not change the generation.
    let stored_autogen_rules = policy.list(&["status", "autogen", "rules"]);
    if builder.stored.contains(&condition)
        && matched_kinds(&autogen_rules) == matched_kinds(stored_autogen_rules)
    {
        return None;
    }

    let count = |field: &str| {
        rules
            .iter()
            .filter(|rule| !rule.at(&[field]).is_null())
            .count()
    };
    Some(json!({
        "conditions": [condition],
        "autogen": {"rules": (!autogen_rules.is_empty()).then_some(autogen_rules)},
        "rulecount": {
            "validate": count("validate"),
            "mutate": count("mutate"),
            "generate": count("generate"),
            "verifyimages": count("verifyImages"),
        },
    }))
}

fn matched_kinds(rules: &[Value]) -> Vec<&str> {
    rules
        .iter()
        .flat_map(|rule| autogen::filters(rule, "match"))
        .flat_map(autogen::kinds)
        .collect()
}

/// Adds the defaults that Kyverno's schema gives every rule. Tools that read the autogen rules
/// expect them.
fn with_schema_defaults(mut rule: Value) -> Value {
    rule.map_mut(&[])
        .entry("skipBackgroundRequests")
        .or_insert(true.into());
    rule.map_mut(&["match"])
        .entry("resources")
        .or_insert(json!({}));
    if let Some(Value::Object(validate)) = rule.get_mut("validate") {
        validate
            .entry("allowExistingViolations")
            .or_insert(true.into());
    }
    rule
}

#[cfg(test)]
mod tests {
    use lintel_engine::dialect;
    use lintel_object::{FieldError, FieldPath, yaml};

    use super::*;

    const EARLIER: Timestamp = Timestamp::constant(1, 900_000_000);
    const NOW: Timestamp = Timestamp::constant(60, 0);
    const CLASSIC_POLICY: &str = r"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: p
  generation: 3
spec:
  rules:
    - name: r
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        deny: {}
";
    const CEL_POLICY: &str = r"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: p
  generation: 3
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  validations:
    - expression: 'true'
";

    fn stored(object: Value) -> Stored {
        let policy = dialect::compile_kyverno_policy(&object).unwrap();
        Stored {
            object: object.into(),
            policy: policy.into(),
            compile_error: None,
            compiled_at: 0,
        }
    }

    /// Returns [`CLASSIC_POLICY`] with the status that it was given at [`EARLIER`].
    fn ready_classic_policy() -> Value {
        let mut policy = yaml::parse(CLASSIC_POLICY).unwrap();
        policy["status"] = classic_update(&policy, None, EARLIER).unwrap();
        policy
    }

    #[test]
    fn a_compile_error_comes_before_a_missing_webhook_and_that_before_a_pause() {
        let valid = stored(yaml::parse(CLASSIC_POLICY).unwrap());
        let error = FieldError::new(&FieldPath::ROOT, "invalid");
        let broken = Stored {
            compile_error: Some(error.clone()),
            ..valid.clone()
        };
        let none = LeftOut::new();
        let left_out = LeftOut::from([(valid.policy.id.clone(), "no room".into())]);
        let pause = Some(Pause::Audit);
        let summary = |stored, left_out, pause| {
            not_ready(stored, left_out, pause).map(|state| (state.reason, state.message))
        };

        assert_eq!(
            summary(&broken, &left_out, pause),
            Some(("Failed", error.to_string()))
        );
        assert_eq!(
            summary(&valid, &left_out, pause),
            Some(("Failed", "no room".into()))
        );
        assert_eq!(
            summary(&valid, &none, pause),
            Some(("Paused", "lintel is paused: audit".into()))
        );
        assert_eq!(summary(&valid, &none, None), None);
    }

    #[test]
    fn a_classic_status_has_a_condition_rule_counts_and_autogen_rules() {
        let status = &ready_classic_policy()["status"];
        let condition = json!({
            "type": "Ready",
            "status": "True",
            "reason": "Succeeded",
            "message": "Ready",
            "observedGeneration": 3,
            "lastTransitionTime": "1970-01-01T00:00:01Z",
        });
        assert_eq!(status["conditions"], json!([condition]));
        assert_eq!(status["rulecount"]["validate"], 1);
        assert_eq!(
            status["autogen"]["rules"][0]["skipBackgroundRequests"],
            true
        );
    }

    #[test]
    fn a_classic_status_is_written_only_when_it_changes() {
        let unchanged = ready_classic_policy();
        let mut edited = ready_classic_policy();
        edited["metadata"]["generation"] = json!(4);
        let mut annotated = ready_classic_policy();
        annotated["metadata"]["annotations"] =
            json!({"pod-policies.kyverno.io/autogen-controllers": "none"});
        let failed = Some(ConditionState::failed("no".into()));

        let cases = [
            // policy, not ready, lastTransitionTime of the update
            (&unchanged, None, None),
            (&edited, None, Some("1970-01-01T00:00:01Z")),
            (&annotated, None, Some("1970-01-01T00:00:01Z")),
            (&unchanged, failed, Some("1970-01-01T00:01:00Z")),
        ];
        for (policy, not_ready, expected) in cases {
            let update = classic_update(policy, not_ready, NOW);
            let time = update
                .as_ref()
                .map(|status| &status["conditions"][0]["lastTransitionTime"]);
            assert_eq!(time.and_then(Value::as_str), expected);
        }
    }

    #[test]
    fn a_cel_policy_is_ready_only_if_all_its_conditions_are_true() {
        let policy = stored(yaml::parse(CEL_POLICY).unwrap());
        let failed = || Some(ConditionState::failed("no webhook".into()));
        let missing = ["a".to_owned(), "b".to_owned()];
        let about_rbac = "Policy is not ready for reporting, missing permissions: a; b.";
        let cases = [
            (None, &[][..], ""),
            (None, &missing, about_rbac),
            (failed(), &[], "no webhook"),
            (failed(), &missing, "no webhook"),
        ];
        for (not_ready, missing, message) in cases {
            let status = cel_update(&policy, not_ready, missing, NOW).unwrap();
            assert_eq!(status["conditionStatus"]["message"], message);
            assert_eq!(status["conditionStatus"]["ready"], message.is_empty());
            assert_eq!(status["generated"], false);
        }
    }

    #[test]
    fn a_cel_status_is_not_written_twice() {
        let mut policy = yaml::parse(CEL_POLICY).unwrap();
        policy["status"] = cel_update(&stored(policy.clone()), None, &[], EARLIER).unwrap();
        assert_eq!(cel_update(&stored(policy), None, &[], NOW), None);
    }

    #[test]
    fn a_cel_policy_without_admission_has_a_webhook_condition_only_if_it_is_not_ready() {
        let mut policy = yaml::parse(CEL_POLICY).unwrap();
        policy["spec"]["evaluation"] = json!({"admission": {"enabled": false}});
        let policy = stored(policy);
        let count = |not_ready| {
            let status = cel_update(&policy, not_ready, &[], NOW).unwrap();
            status.list(&["conditionStatus", "conditions"]).len()
        };
        assert_eq!(count(None), 1);
        assert_eq!(count(Some(ConditionState::failed("no".into()))), 2);
    }

    #[test]
    fn outdated_autogen_configs_are_removed() {
        let mut policy = yaml::parse(CEL_POLICY).unwrap();
        policy["status"] = json!({"autogen": {"configs": {"old": {}}}});
        assert_eq!(cel_autogen_patch(&policy).get("old"), Some(&Value::Null));

        policy["spec"]["matchConstraints"]["resourceRules"][0]["resources"] = json!(["secrets"]);
        assert_eq!(cel_autogen_patch(&policy), Value::Null);
    }
}
