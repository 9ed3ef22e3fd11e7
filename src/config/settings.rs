//! What the operator has set: flags, Kyverno's settings ConfigMap, and the switch for a bad day.

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_engine::eval::Request;
use lintel_engine::model::{FailurePolicy, Policy};
use lintel_object::kinds::KindSelector;
use lintel_object::{Fields, glob};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The mode of the switch that `lintel uninstall` sets.
pub const UNINSTALLING: &str = "uninstall";

/// What the flags decide.
#[derive(Clone, Debug, Default)]
pub struct Features {
    /// Takes Kyverno's label and the exact text of its denials.
    pub is_in_kyvernos_place: bool,
    /// Judges requests beside another engine: it allows and patches as if it were not there, and
    /// does no other work.
    pub is_shadow: bool,
    pub forces_ignore: bool,
    pub protects_generated: bool,
    /// A namespace, or `*`. Without one, stored exceptions do not count.
    pub exception_namespace: Option<String>,
    pub confines_exceptions: bool,
    pub lets_policies_call: bool,
    pub omitted_events: Vec<String>,
    /// Whether objects go when their `cleanup.kyverno.io/ttl` says so.
    pub expires: bool,
    pub configurations: Configurations,
    pub reports: Reports,
}

/// For ConfigurationPolicies.
#[derive(Clone, Debug, Default)]
pub struct Configurations {
    /// Where stored ones count. `*` stands for all.
    pub namespaces: Vec<String>,
    /// What `lintel.dev/admission` is for a stored one that does not say.
    pub admission: String,
    /// Their objects are in another cluster, so they have no part in this one's admission.
    pub are_remote: bool,
    pub drops_terminating: bool,
    pub denied_functions: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Reports {
    /// Whether there are any.
    pub are_written: bool,
    /// Whether what only a request could tell goes into them.
    pub cover_admission: bool,
    /// `None` if there is no scan.
    pub scan_interval: Option<std::time::Duration>,
    /// Whether a scan obeys `resourceFilters`.
    pub are_filtered: bool,
    /// They are of `openreports.io`.
    pub are_open: bool,
    pub writes_per_second: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// Requests are judged, but none is denied or patched.
    Audit,
    /// The webhooks are removed.
    Off,
}

impl Pause {
    pub fn name(self) -> &'static str {
        if self == Self::Audit { "audit" } else { "off" }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub features: Features,
    pub pause: Option<Pause>,
    /// It is paused for good, and lets go of its finalizers.
    pub is_uninstalling: bool,
    /// Whether every policy notes its mutations on the objects.
    pub records_mutations: bool,
    filters: Vec<(KindSelector, String, String)>,
    /// Users, groups, roles and cluster roles. A `!` before one brings it back.
    excluded: [Vec<String>; 4],
    /// `namespaceSelector` and `objectSelector`.
    pub selectors: BTreeMap<String, Value>,
    pub webhook_annotations: BTreeMap<String, String>,
    pub webhook_labels: BTreeMap<String, String>,
    pub match_conditions: Vec<Value>,
    pub default_registry: Option<Arc<str>>,
    pub reports_success: bool,
    /// Of stored UpdateRequests, for each policy.
    pub most_requests: usize,
}

impl Settings {
    /// A value that cannot be read is left at its default, and named in the second result.
    pub fn read(features: Features, config_map: &Value, pause: &Value) -> (Self, Vec<String>) {
        fn json<T: DeserializeOwned + Default>(
            config_map: &Value,
            key: &str,
            faults: &mut Vec<String>,
        ) -> T {
            let text = Some(config_map.text(&["data", key])).filter(|text| !text.trim().is_empty());
            let parsed = text.map(|text| {
                serde_json::from_str(text)
                    .map_err(|error| faults.push(format!("{key} is ignored: {error}")))
            });
            parsed.and_then(Result::ok).unwrap_or_default()
        }
        let text = |key: &str| config_map.text(&["data", key]).trim();
        let mut faults = Vec::new();
        let list = |key| {
            text(key)
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(str::to_owned)
                .collect()
        };
        let mut filters = Vec::new();
        for (written, _) in text("resourceFilters")
            .split('[')
            .filter_map(|part| part.split_once(']'))
        {
            let mut parts = written.split(',').map(str::to_owned);
            match parts.next().and_then(|kind| KindSelector::parse(&kind)) {
                Some(kind) => filters.push((
                    kind,
                    parts.next().unwrap_or_default(),
                    parts.next().unwrap_or_default(),
                )),
                None => faults.push(format!(
                    "resourceFilters: [{written}] is ignored, as it names no kind"
                )),
            }
        }
        faults.extend(
            (!text("maxContextSize").is_empty()).then(|| "maxContextSize is not supported".into()),
        );
        let registry = Some(text("defaultRegistry")).filter(|it| !it.is_empty());
        let settings = Self {
            features,
            // Whoever makes it in a hurry wants lintel out of the way, so any other word does that.
            pause: (!pause.is_null()).then(|| {
                if pause
                    .text(&["data", "mode"])
                    .trim()
                    .eq_ignore_ascii_case("audit")
                {
                    Pause::Audit
                } else {
                    Pause::Off
                }
            }),
            is_uninstalling: pause.text(&["data", "mode"]) == UNINSTALLING,
            records_mutations: text("recordMutations") == "true",
            filters,
            excluded: [
                "excludeUsernames",
                "excludeGroups",
                "excludeRoles",
                "excludeClusterRoles",
            ]
            .map(list),
            selectors: json(config_map, "webhooks", &mut faults),
            webhook_annotations: json(config_map, "webhookAnnotations", &mut faults),
            webhook_labels: json(config_map, "webhookLabels", &mut faults),
            match_conditions: json(config_map, "matchConditions", &mut faults),
            default_registry: if text("enableDefaultRegistryMutation") == "false" {
                Some("")
            } else {
                registry
            }
            .map(Arc::from),
            reports_success: text("generateSuccessEvents") == "true",
            most_requests: json::<Option<_>>(config_map, "updateRequestThreshold", &mut faults)
                .unwrap_or(1_000),
        };
        (settings, faults)
    }

    pub fn failure_policy(&self, policy: &Policy) -> FailurePolicy {
        self.failure_policy_or(policy.webhook.failure_policy)
    }

    pub fn failure_policy_or(&self, own: FailurePolicy) -> FailurePolicy {
        if self.features.forces_ignore || self.pause.is_some() {
            FailurePolicy::Ignore
        } else {
            own
        }
    }

    /// Whether `resourceFilters` keep a request from all policies. A Namespace counts as being in
    /// itself.
    pub fn filters_out(&self, request: &Request) -> bool {
        let namespace = if request.is_namespace() {
            request.name()
        } else {
            request.namespace()
        };
        self.filters.iter().any(|(kind, namespaces, names)| {
            kind.names_kind(request.kind)
                && glob::matches(&kind.subresource, request.subresource)
                && glob::matches(namespaces, namespace)
                && glob::matches(names, request.name())
        })
    }

    pub fn excludes_by_role(&self) -> bool {
        self.excluded.iter().skip(2).any(|list| !list.is_empty())
    }

    /// `roles` is `{roles, clusterRoles}`.
    pub fn excludes_user(&self, request: &Request, roles: &Value) -> bool {
        if self.excluded.iter().all(Vec::is_empty) {
            return false;
        }
        let names = |key| {
            roles
                .list(&[key])
                .iter()
                .map(|role| role.text(&[]))
                .collect()
        };
        let held: [Vec<&str>; 4] = [
            vec![request.username()],
            request.groups().collect(),
            names("roles"),
            names("clusterRoles"),
        ];
        let is_listed = |is_exception: bool| {
            let fits = |written: &String, name| {
                written.starts_with('!') == is_exception
                    && glob::matches(written.trim_start_matches('!'), name)
            };
            self.excluded.iter().zip(&held).any(|(list, names)| {
                list.iter()
                    .any(|written| names.iter().any(|name| fits(written, name)))
            })
        };
        is_listed(false) && !is_listed(true)
    }

    /// Why a stored exception in `namespace` does not count, in Kyverno's words.
    pub fn objection_to_exception(&self, namespace: &str) -> Option<&'static str> {
        match self.features.exception_namespace.as_deref() {
            None => Some("PolicyException resources would not be processed until it is enabled."),
            Some(allowed) if allowed == "*" || allowed == namespace => None,
            Some(_) => Some("PolicyException resource namespace must match the defined namespace."),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(data: Value) -> (Settings, Vec<String>) {
        Settings::read(Features::default(), &json!({"data": data}), &Value::Null)
    }

    #[test]
    fn filters_go_by_kind_namespace_and_name() {
        let (settings, _) =
            settings(json!({"resourceFilters": "[*/*,system,*] [Secret,*,tls-*]\n[Node,*,*]"}));
        let is_filtered = |kind: &str, namespace: &str, name: &str, subresource: &str| {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}});
            settings.filters_out(
                &Request::new(
                    &json!({"operation": "CREATE", "object": object, "subResource": subresource}),
                )
                .unwrap(),
            )
        };
        assert!(
            is_filtered("Pod", "system", "a", "exec") && is_filtered("Namespace", "", "system", "")
        );
        assert!(is_filtered("Secret", "shop", "tls-1", "") && is_filtered("Node", "", "a", ""));
        assert!(
            !is_filtered("Secret", "shop", "db", "") && !is_filtered("Node", "", "a", "status")
        );
    }

    #[test]
    fn an_exception_in_any_list_beats_all_exclusions() {
        let (settings, _) = settings(
            json!({"excludeGroups": "system:*", "excludeUsernames": "!ada", "excludeClusterRoles": "view"}),
        );
        let is_excluded = |user: &str, group: &str, role: &str| {
            let written =
                json!({"operation": "CREATE", "userInfo": {"username": user, "groups": [group]}});
            settings.excludes_user(
                &Request::new(&written).unwrap(),
                &json!({"clusterRoles": [role]}),
            )
        };
        assert!(is_excluded("bob", "system:nodes", "") && is_excluded("bob", "devs", "view"));
        assert!(!is_excluded("ada", "system:nodes", "view") && !is_excluded("bob", "devs", "edit"));
    }

    #[test]
    fn a_bad_value_is_named_and_spoils_no_other() {
        let (settings, faults) =
            settings(json!({"webhooks": "[", "generateSuccessEvents": "true"}));
        assert!(settings.reports_success && settings.selectors.is_empty());
        assert!(faults[0].starts_with("webhooks is ignored"), "{faults:?}");
    }
}
