//! The settings that exempt a request from all policies, by its object or by its user.

use lintel_engine::eval::Request;
use lintel_object::kinds::KindSelector;
use lintel_object::{Fields, glob};
use serde_json::Value;

/// One `[KIND,NAMESPACE,NAME]` entry of `resourceFilters`. Each part may contain wildcards.
#[derive(Clone, Debug)]
struct ResourceFilter {
    kind: KindSelector,
    namespace: String,
    name: String,
}

impl ResourceFilter {
    /// Parses the text between the brackets. Returns `None` if it names no kind.
    fn parse(entry: &str) -> Option<Self> {
        let mut parts = entry.split(',');
        Some(Self {
            kind: KindSelector::parse(parts.next()?)?,
            namespace: parts.next().unwrap_or_default().into(),
            name: parts.next().unwrap_or_default().into(),
        })
    }
}

/// The `resourceFilters` setting.
#[derive(Clone, Debug, Default)]
pub(super) struct ResourceFilters(Vec<ResourceFilter>);

impl ResourceFilters {
    /// Parses the setting. Text outside brackets is ignored, and an invalid entry adds a warning.
    pub fn parse(text: &str, warnings: &mut Vec<String>) -> Self {
        let mut filters = Vec::new();
        for (entry, _) in text.split('[').filter_map(|part| part.split_once(']')) {
            match ResourceFilter::parse(entry) {
                Some(filter) => filters.push(filter),
                None => warnings.push(format!(
                    "resourceFilters: [{entry}] is ignored, as it names no kind"
                )),
            }
        }
        Self(filters)
    }

    /// Whether any filter matches. A Namespace counts as being in itself.
    pub fn matches(&self, request: &Request) -> bool {
        let namespace = if request.is_namespace() {
            request.name()
        } else {
            request.namespace()
        };
        self.0.iter().any(|filter| {
            filter.kind.matches_kind(request.kind)
                && glob::matches(&filter.kind.subresource, request.subresource)
                && glob::matches(&filter.namespace, namespace)
                && glob::matches(&filter.name, request.name())
        })
    }
}

/// The settings `excludeUsernames`, `excludeGroups`, `excludeRoles` and `excludeClusterRoles`.
///
/// A user is excluded if a pattern in any list matches. A match with a pattern that starts with
/// `!`, in any list, overrides that.
#[derive(Clone, Debug, Default)]
pub(super) struct UserExclusions {
    pub usernames: Vec<String>,
    pub groups: Vec<String>,
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

/// What a pattern does to the users that it matches.
#[derive(Clone, Copy, PartialEq)]
enum Effect {
    Exclude,
    Include,
}

impl UserExclusions {
    pub fn needs_roles(&self) -> bool {
        !self.roles.is_empty() || !self.cluster_roles.is_empty()
    }

    /// `roles` is an object with the user's `roles` and `clusterRoles`.
    pub fn excludes(&self, request: &Request, roles: &Value) -> bool {
        if self.usernames.is_empty() && self.groups.is_empty() && !self.needs_roles() {
            return false;
        }
        self.has_match(Effect::Exclude, request, roles)
            && !self.has_match(Effect::Include, request, roles)
    }

    fn has_match(&self, effect: Effect, request: &Request, roles: &Value) -> bool {
        let role_names = |key| roles.list(&[key]).iter().map(|role| role.text(&[]));
        any_matches(&self.usernames, effect, request.username())
            || request
                .groups()
                .any(|group| any_matches(&self.groups, effect, group))
            || role_names("roles").any(|role| any_matches(&self.roles, effect, role))
            || role_names("clusterRoles").any(|role| any_matches(&self.cluster_roles, effect, role))
    }
}

/// Whether one of the patterns with this effect matches `name`.
fn any_matches(patterns: &[String], effect: Effect, name: &str) -> bool {
    patterns.iter().any(|pattern| {
        let is_negated = pattern.starts_with('!');
        is_negated == (effect == Effect::Include)
            && glob::matches(pattern.trim_start_matches('!'), name)
    })
}
