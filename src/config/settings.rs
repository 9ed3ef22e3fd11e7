//! The current settings: the flags, the settings ConfigMap in Kyverno's format, and the pause
//! ConfigMap that `lintel recover` and `lintel uninstall` create.

use std::collections::BTreeMap;
use std::sync::Arc;

use lintel_engine::eval::Request;
use lintel_engine::model::{FailurePolicy, Policy};
use lintel_object::Fields;
use serde_json::Value;

use super::data::ConfigMapData;
use super::exclusions::{ResourceFilters, UserExclusions};
pub use super::features::{ConfigurationPolicyOptions, Features, ReportOptions};
use crate::events::SUCCESS_ACTIONS;

/// The `mode` that `lintel uninstall` writes to the pause ConfigMap.
pub const UNINSTALL_MODE: &str = "uninstall";

const DEFAULT_UPDATE_REQUEST_THRESHOLD: usize = 1_000;

/// A way in which lintel is paused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// Requests are evaluated, but none is denied or patched.
    Audit,
    /// The webhook configurations are removed.
    Off,
}

impl Pause {
    /// Reads the pause ConfigMap, which is null if it does not exist.
    ///
    /// An unknown or missing `mode` means [`Pause::Off`]. Someone who creates this ConfigMap during
    /// an outage wants lintel out of the way, even after a typo.
    fn from_config_map(config_map: &Value) -> Option<Self> {
        if config_map.is_null() {
            return None;
        }
        let mode = config_map.text(&["data", "mode"]).trim();
        if mode.eq_ignore_ascii_case("audit") {
            Some(Self::Audit)
        } else {
            Some(Self::Off)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Audit => "audit",
            Self::Off => "off",
        }
    }
}

/// A snapshot of everything that the operator has configured.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub features: Features,
    pub pause: Option<Pause>,
    /// Whether lintel is being uninstalled. It is then paused, and removes its finalizers.
    pub is_uninstalling: bool,
    /// `recordMutations`: whether every policy records its mutations on the mutated objects.
    pub records_mutations: bool,
    resource_filters: ResourceFilters,
    user_exclusions: UserExclusions,
    /// `webhooks`: the `namespaceSelector` and `objectSelector` for the webhooks.
    pub webhook_selectors: BTreeMap<String, Value>,
    pub webhook_annotations: BTreeMap<String, String>,
    pub webhook_labels: BTreeMap<String, String>,
    pub match_conditions: Vec<Value>,
    /// The registry of images that name none. It is `None` if it is not set, and empty if
    /// `enableDefaultRegistryMutation` is false.
    pub default_registry: Option<Arc<str>>,
    /// `generateSuccessEvents`.
    pub generates_success_events: bool,
    /// `successEventActions`. Empty means all.
    success_event_actions: Vec<String>,
    /// `updateRequestThreshold`: the limit on the stored UpdateRequests of each policy.
    pub max_update_requests: usize,
}

impl Settings {
    /// Builds the settings from the two ConfigMaps, each of which is null if it does not exist.
    /// Also returns a warning for each value that is invalid, and therefore left at its default.
    pub fn from_config_maps(
        features: Features,
        config_map: &Value,
        pause: &Value,
    ) -> (Self, Vec<String>) {
        let data = ConfigMapData(config_map.at(&["data"]));
        let mut warnings = Vec::new();

        let resource_filters = ResourceFilters::parse(data.text("resourceFilters"), &mut warnings);
        if !data.text("maxContextSize").is_empty() {
            warnings.push("maxContextSize is not supported".into());
        }
        let settings = Self {
            features,
            pause: Pause::from_config_map(pause),
            is_uninstalling: pause.text(&["data", "mode"]) == UNINSTALL_MODE,
            records_mutations: data.text("recordMutations") == "true",
            resource_filters,
            user_exclusions: UserExclusions {
                usernames: data.list("excludeUsernames"),
                groups: data.list("excludeGroups"),
                roles: data.list("excludeRoles"),
                cluster_roles: data.list("excludeClusterRoles"),
            },
            webhook_selectors: data.json("webhooks", &mut warnings),
            webhook_annotations: data.json("webhookAnnotations", &mut warnings),
            webhook_labels: data.json("webhookLabels", &mut warnings),
            match_conditions: data.json("matchConditions", &mut warnings),
            default_registry: default_registry(&data),
            generates_success_events: data.text("generateSuccessEvents") == "true",
            success_event_actions: success_event_actions(&data, &mut warnings),
            max_update_requests: data
                .json::<Option<usize>>("updateRequestThreshold", &mut warnings)
                .unwrap_or(DEFAULT_UPDATE_REQUEST_THRESHOLD),
        };
        (settings, warnings)
    }

    /// Returns the failure policy that is in effect for `policy`.
    pub fn failure_policy(&self, policy: &Policy) -> FailurePolicy {
        self.effective_failure_policy(policy.webhook.failure_policy)
    }

    /// Returns `Ignore` if a flag or a pause forces it, and otherwise `declared`.
    pub fn effective_failure_policy(&self, declared: FailurePolicy) -> FailurePolicy {
        if self.features.forces_failure_policy_ignore || self.pause.is_some() {
            FailurePolicy::Ignore
        } else {
            declared
        }
    }

    /// Whether `resourceFilters` exempts a request from all policies.
    pub fn filters_out(&self, request: &Request) -> bool {
        self.resource_filters.matches(request)
    }

    /// Whether [`Self::excludes_user`] needs the user's roles.
    pub fn excludes_by_role(&self) -> bool {
        self.user_exclusions.needs_roles()
    }

    /// Whether the `exclude*` settings exempt the user of a request from all policies. `roles` is
    /// an object with the user's `roles` and `clusterRoles`.
    pub fn excludes_user(&self, request: &Request, roles: &Value) -> bool {
        self.user_exclusions.excludes(request, roles)
    }

    /// Whether a `PolicyApplied` event with this action is recorded.
    pub fn records_success(&self, action: &str) -> bool {
        let actions = &self.success_event_actions;
        self.generates_success_events
            && (actions.is_empty() || actions.iter().any(|listed| listed == action))
    }

    /// Returns Kyverno's warning if a PolicyException that is stored in `namespace` is ignored.
    pub fn ignored_exception_warning(&self, namespace: &str) -> Option<&'static str> {
        match self.features.exception_namespace.as_deref() {
            None => Some("PolicyException resources would not be processed until it is enabled."),
            Some(allowed) if allowed == "*" || allowed == namespace => None,
            Some(_) => Some("PolicyException resource namespace must match the defined namespace."),
        }
    }
}

fn default_registry(data: &ConfigMapData) -> Option<Arc<str>> {
    if data.text("enableDefaultRegistryMutation") == "false" {
        return Some("".into());
    }
    match data.text("defaultRegistry") {
        "" => None,
        registry => Some(registry.into()),
    }
}

fn success_event_actions(data: &ConfigMapData, warnings: &mut Vec<String>) -> Vec<String> {
    let actions = data.list("successEventActions");
    for action in &actions {
        if !SUCCESS_ACTIONS.contains(&action.as_str()) {
            warnings.push(format!(
                "successEventActions has {action:?}, which is none of: {}",
                SUCCESS_ACTIONS.join(", ")
            ));
        }
    }
    actions
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn settings(data: Value) -> (Settings, Vec<String>) {
        Settings::from_config_maps(Features::default(), &json!({"data": data}), &Value::Null)
    }

    #[test]
    fn resource_filters_match_by_kind_namespace_and_name() {
        let filters = "[*/*,system,*] [Secret,*,tls-*]\n[Node,*,*]";
        let (settings, _) = settings(json!({"resourceFilters": filters}));
        let is_filtered = |kind: &str, namespace: &str, name: &str, subresource: &str| {
            let request = json!({
                "operation": "CREATE",
                "subResource": subresource,
                "object": {
                    "apiVersion": "v1",
                    "kind": kind,
                    "metadata": {"namespace": namespace, "name": name},
                },
            });
            settings.filters_out(&Request::new(&request).unwrap())
        };

        assert!(is_filtered("Pod", "system", "a", "exec"));
        assert!(is_filtered("Namespace", "", "system", ""));
        assert!(is_filtered("Secret", "shop", "tls-1", ""));
        assert!(is_filtered("Node", "", "a", ""));
        assert!(!is_filtered("Secret", "shop", "db", ""));
        assert!(!is_filtered("Node", "", "a", "status"));
    }

    #[test]
    fn a_negated_pattern_in_any_list_overrides_all_exclusions() {
        let (settings, _) = settings(json!({
            "excludeGroups": "system:*",
            "excludeUsernames": "!ada",
            "excludeClusterRoles": "view",
        }));
        let is_excluded = |user: &str, group: &str, role: &str| {
            let request = json!({
                "operation": "CREATE",
                "userInfo": {"username": user, "groups": [group]},
            });
            let roles = json!({"clusterRoles": [role]});
            settings.excludes_user(&Request::new(&request).unwrap(), &roles)
        };

        assert!(is_excluded("bob", "system:nodes", ""));
        assert!(is_excluded("bob", "devs", "view"));
        assert!(!is_excluded("ada", "system:nodes", "view"));
        assert!(!is_excluded("bob", "devs", "edit"));
    }

    #[test]
    fn success_events_can_be_limited_to_some_actions() {
        let read = |is_enabled: &str, actions: &str| {
            let data = json!({"generateSuccessEvents": is_enabled, "successEventActions": actions});
            let (settings, warnings) = settings(data);
            let recorded = SUCCESS_ACTIONS.map(|action| settings.records_success(action));
            (recorded, warnings.len())
        };

        assert_eq!(read("true", ""), ([true; 4], 0));
        assert_eq!(read("false", "Resource Mutated"), ([false; 4], 0));
        assert_eq!(
            read("true", "Resource Mutated, Resource Cleaned Up"),
            ([true, false, false, true], 0)
        );
        assert_eq!(read("true", "Mutated"), ([false; 4], 1));
    }

    #[test]
    fn an_invalid_value_gives_a_warning_and_does_not_affect_the_others() {
        let data = json!({"webhooks": "[", "generateSuccessEvents": "true"});
        let (settings, warnings) = settings(data);
        assert!(settings.generates_success_events);
        assert!(settings.webhook_selectors.is_empty());
        assert!(
            warnings[0].starts_with("webhooks is ignored"),
            "{warnings:?}"
        );
    }
}
