//! The decisions of the ttl controller, without I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use lintel_object::ObjectId;
use serde_json::Value;

use crate::k8s::access_review::ResourceVerb;
use crate::k8s::{Discovery, Resource};

/// How often permissions and kinds are checked, and the longest that a namespace sleeps.
pub const RECHECK_INTERVAL: Duration = Duration::from_secs(20);

/// What becomes of an expiry after it has been handled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FollowUp {
    Forget,
    RetryLater,
}

/// Whether to send a delete for an expired object.
#[derive(Debug, PartialEq)]
pub enum Precheck<'a> {
    Delete(&'a Resource),
    Skip(FollowUp),
}

fn permission<'a>(verb: &'a str, resource: &'a Resource) -> ResourceVerb<'a> {
    ResourceVerb {
        verb,
        group: &resource.group,
        resource: &resource.plural,
    }
}

/// Returns a watch scope for each kind that lintel may list and watch, and of which it may delete
/// at least some objects. Each kind is in its preferred version.
pub fn deletable_kinds(discovery: &Discovery, rules: &[Value]) -> BTreeSet<ObjectId> {
    let mut scopes = BTreeMap::new();
    for resource in discovery
        .resources
        .iter()
        .filter(|resource| resource.can_watch)
    {
        let may = |verb| {
            rules
                .iter()
                .any(|rule| permission(verb, resource).is_granted_on_all(rule))
        };
        let delete = permission("delete", resource);
        if may("list") && may("watch") && rules.iter().any(|rule| delete.is_granted_on_some(rule)) {
            scopes
                .entry((&resource.group, &resource.kind))
                .or_insert_with(|| resource.scope(""));
        }
    }
    scopes.into_values().collect()
}

/// Returns how long to wait before looking at an expiry again, or `None` to handle it now.
pub fn delay(expires: Timestamp, now: Timestamp, is_paused: bool) -> Option<Duration> {
    if expires <= now && !is_paused {
        return None;
    }
    let remaining = Duration::try_from(expires.duration_since(now)).unwrap_or(RECHECK_INTERVAL);
    Some(remaining.min(RECHECK_INTERVAL))
}

/// `resource` is the object's resource, if that is still served.
pub fn precheck<'a>(
    name: &str,
    is_kind_watched: bool,
    resource: Option<&'a Resource>,
    rules: &[Value],
) -> Precheck<'a> {
    // If the watch is started again, its list reports the object again. A watch that keeps running
    // does not, so in the other cases the expiry must be kept.
    if !is_kind_watched {
        return Precheck::Skip(FollowUp::Forget);
    }
    let Some(resource) = resource else {
        return Precheck::Skip(FollowUp::RetryLater);
    };
    let delete = permission("delete", resource);
    if rules.iter().any(|rule| delete.is_granted_on(rule, name)) {
        Precheck::Delete(resource)
    } else {
        Precheck::Skip(FollowUp::RetryLater)
    }
}

/// After a conflict, the expiry is outdated. If a running watch knows the object, its next event
/// replaces the expiry. Otherwise no event will come, and a retry could only conflict again.
pub fn after_conflict(is_known_to_a_watch: bool) -> FollowUp {
    if is_known_to_a_watch {
        FollowUp::RetryLater
    } else {
        FollowUp::Forget
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::fake::config_maps;

    fn rule(verbs: &[&str], names: &[&str]) -> Value {
        json!({"apiGroups": [""], "resources": ["*"], "verbs": verbs, "resourceNames": names})
    }

    #[test]
    fn a_kind_is_watched_only_with_list_watch_and_some_delete() {
        let discovery = Discovery {
            resources: vec![
                config_maps(),
                Resource {
                    version: "v2".into(),
                    ..config_maps()
                },
                Resource {
                    kind: "Unwatchable".into(),
                    can_watch: false,
                    ..config_maps()
                },
            ],
        };
        let cases = [
            (vec![rule(&["list", "watch", "delete"], &[])], true),
            (
                vec![rule(&["list", "watch"], &[]), rule(&["delete"], &["a"])],
                true,
            ),
            (vec![rule(&["list", "watch"], &[])], false),
            (vec![rule(&["list", "delete"], &[])], false),
            (vec![rule(&["watch", "delete"], &[])], false),
            (vec![rule(&["*"], &["a"])], false),
        ];
        for (rules, is_watched) in cases {
            let expected = is_watched
                .then(|| config_maps().scope(""))
                .into_iter()
                .collect();
            assert_eq!(deletable_kinds(&discovery, &rules), expected, "{rules:?}");
        }
    }

    #[test]
    fn nothing_expires_early_or_during_a_pause() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cases = [
            // expires, is_paused, expected delay in seconds
            (99, false, None),
            (100, false, None),
            (105, false, Some(5)),
            (900, false, Some(20)),
            (99, true, Some(20)),
            (105, true, Some(5)),
        ];
        for (expires, is_paused, expected) in cases {
            let expected = expected.map(Duration::from_secs);
            assert_eq!(
                delay(at(expires), at(100), is_paused),
                expected,
                "{expires}"
            );
        }
    }

    #[test]
    fn a_delete_needs_a_watch_a_served_kind_and_permission_for_the_name() {
        use Precheck::{Delete, Skip};
        let resource = config_maps();
        let rules = [rule(&["delete"], &["allowed"])];
        let cases = [
            ("allowed", true, Some(&resource), Delete(&resource)),
            ("other", true, Some(&resource), Skip(FollowUp::RetryLater)),
            ("allowed", true, None, Skip(FollowUp::RetryLater)),
            ("allowed", false, Some(&resource), Skip(FollowUp::Forget)),
            ("allowed", false, None, Skip(FollowUp::Forget)),
        ];
        for (name, is_watched, resource, expected) in cases {
            assert_eq!(precheck(name, is_watched, resource, &rules), expected);
        }
    }

    #[test]
    fn a_conflict_is_retried_only_while_a_watch_knows_the_object() {
        assert_eq!(after_conflict(true), FollowUp::RetryLater);
        assert_eq!(after_conflict(false), FollowUp::Forget);
    }
}
