//! Checks the [permissions](crate::permissions) that a policy uses against the cluster's RBAC.
//!
//! The author of a namespaced policy must have them, so that nobody gains lintel's permissions by
//! writing a policy. lintel must have them too. A missing permission to write rejects the policy if
//! its dialect says so, and any other missing permission causes a warning.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use lintel_engine::eval::Request;
use lintel_engine::model::{MissingRbac, Phase, Policy, Rule};
use lintel_object::{FieldError, FieldPath};
use serde_json::Value;

use crate::k8s::access_review::parse_user_info;
use crate::k8s::{Cluster, Error, Locked};
use crate::permissions::{ANY, Permission, Purpose, used_by};

/// A ClusterRole that was applied together with the policy takes a moment to be aggregated.
const AGGREGATION_DELAY: Duration = Duration::from_millis(300);

pub async fn check(
    policy: &Policy,
    request: &Request<'_>,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let author = AccessChecker::new(Subject::User(request.user), cluster);
    let mut lintel = AccessChecker::new(Subject::Lintel, cluster);
    let mut checked = BTreeSet::new();

    for (index, rule) in policy.rules.iter().enumerate() {
        let at = FieldPath::from_keys(&["spec", "rules"]).index(index);
        // A permission is checked and reported only for the first rule that uses it.
        let mut permissions = used_by(policy, rule, &cluster.discovery());
        permissions.retain(|permission| checked.insert(permission.clone()));

        if policy.namespace.is_some() {
            check_author(&author, request.username(), &permissions, &at).await?;
        }
        let missing = missing_for_lintel(&mut lintel, &permissions)
            .await
            .map_err(|error| review_failed(&at, &error))?;
        report_missing(&missing, policy, rule, &at, cluster, warnings)?;
    }
    Ok(())
}

async fn check_author(
    author: &AccessChecker<'_>,
    username: &str,
    permissions: &BTreeSet<Permission>,
    at: &FieldPath,
) -> Result<(), FieldError> {
    let required = permissions
        .iter()
        .filter(|permission| permission.purpose != Purpose::Tracking)
        .collect();
    let missing = author
        .missing(required)
        .await
        .map_err(|error| review_failed(at, &error))?;
    let Some(permission) = missing.first() else {
        return Ok(());
    };
    let verb = permission.verb;
    let message = format!(
        "the rule would {verb} {}, which {username} may not",
        permission.describe_resource()
    );
    Err(FieldError::new(at, message).help("a Policy can do only what its author can"))
}

/// Returns the permissions that lintel lacks. If one is for a write, it waits and asks once more.
async fn missing_for_lintel<'p>(
    lintel: &mut AccessChecker<'_>,
    permissions: &'p BTreeSet<Permission>,
) -> Result<Vec<&'p Permission>, Error> {
    let on_known_resources = permissions
        .iter()
        .filter(|permission| permission.resource != ANY)
        .collect();
    let missing = lintel.missing(on_known_resources).await?;
    if !missing
        .iter()
        .any(|permission| permission.purpose == Purpose::Write)
    {
        return Ok(missing);
    }
    tokio::time::sleep(AGGREGATION_DELAY).await;
    lintel.clear_cache();
    lintel.missing(missing).await
}

/// How a missing permission is treated. Writes sort first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Write,
    Other,
}

/// Turns the permissions that lintel lacks into an error or warnings, one for each resource.
fn report_missing(
    missing: &[&Permission],
    policy: &Policy,
    rule: &Rule,
    at: &FieldPath,
    cluster: &Cluster,
    warnings: &mut Vec<String>,
) -> Result<(), FieldError> {
    let mut verbs_by_resource = BTreeMap::<_, Vec<_>>::new();
    for permission in missing {
        let severity = match permission.purpose {
            Purpose::Write => Severity::Write,
            Purpose::WriteOnceServed | Purpose::Lookup | Purpose::Tracking => Severity::Other,
        };
        let verbs = verbs_by_resource
            .entry((severity, permission.describe_resource()))
            .or_default();
        verbs.push(permission.verb);
    }

    let controller = match rule.phase() {
        Phase::Delete => "cleanup",
        _ => "background",
    };
    let help = format!(
        "grant it with a ClusterRole labelled \
         rbac.kyverno.io/aggregate-to-{controller}-controller=true"
    );
    for ((severity, resource), mut verbs) in verbs_by_resource {
        verbs.dedup();
        let message = requires_permissions(cluster, &verbs, &resource);
        if severity == Severity::Write && policy.semantics().missing_rbac == MissingRbac::Reject {
            return Err(FieldError::new(&at.key(rule.body.rule_type()), message).help(help));
        }
        warnings.push(format!("rule {}: {message}; {help}", rule.name));
    }
    Ok(())
}

/// Returns the message for verbs that lintel may not use on a resource.
pub(super) fn requires_permissions(cluster: &Cluster, verbs: &[&str], resource: &str) -> String {
    let verbs = verbs.join(",");
    format!(
        "{} requires permissions {verbs} for resource {resource}",
        cluster.username
    )
}

/// Returns the error for an access review that the API server did not answer.
pub(super) fn review_failed(at: &FieldPath, error: &Error) -> FieldError {
    FieldError::new(at, format!("cannot check rights: {error}"))
}

/// Whose permissions are checked.
enum Subject<'a> {
    Lintel,
    /// The `userInfo` of a request.
    User(&'a Value),
}

/// A client for the access reviews of one subject.
struct AccessChecker<'a> {
    subject: Subject<'a>,
    cluster: &'a Cluster,
    /// Many rules ask the same about a resource, and differ only in the names of their objects.
    cache: Locked<HashMap<AccessQuery, bool>>,
}

/// The attributes of one access review.
#[derive(Clone, PartialEq, Eq, Hash)]
struct AccessQuery {
    verb: &'static str,
    group: String,
    resource: String,
    subresource: String,
    namespace: String,
    /// Empty for all objects.
    name: String,
}

impl AccessQuery {
    fn new(permission: &Permission, name: &str) -> Self {
        let resource = &permission.resource;
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        Self {
            verb: permission.verb,
            group: permission.group.clone(),
            resource: resource.into(),
            subresource: subresource.into(),
            namespace: permission.namespace.clone(),
            name: name.into(),
        }
    }

    fn into_attributes(self) -> ResourceAttributes {
        ResourceAttributes {
            verb: Some(self.verb.into()),
            group: Some(self.group),
            resource: Some(self.resource),
            subresource: Some(self.subresource),
            namespace: Some(self.namespace),
            name: Some(self.name),
            ..ResourceAttributes::default()
        }
    }
}

impl<'a> AccessChecker<'a> {
    fn new(subject: Subject<'a>, cluster: &'a Cluster) -> Self {
        Self {
            subject,
            cluster,
            cache: Locked::default(),
        }
    }

    fn clear_cache(&mut self) {
        self.cache = Locked::default();
    }

    /// Returns the permissions that the subject lacks. They are checked concurrently.
    async fn missing<'p>(
        &self,
        permissions: Vec<&'p Permission>,
    ) -> Result<Vec<&'p Permission>, Error> {
        let checks: Vec<_> = permissions
            .iter()
            .map(|permission| self.has(permission))
            .collect();
        let granted = try_join_all(checks).await?;

        let mut missing = Vec::new();
        for (permission, is_granted) in permissions.iter().zip(granted) {
            if !is_granted {
                missing.push(*permission);
            }
        }
        Ok(missing)
    }

    /// Whether the subject has a permission on all objects, or on each one that it is used on.
    async fn has(&self, permission: &Permission) -> Result<bool, Error> {
        if self.is_allowed(AccessQuery::new(permission, "")).await? {
            return Ok(true);
        }
        if permission.names.is_empty() {
            return Ok(false);
        }
        for name in &permission.names {
            if !self.is_allowed(AccessQuery::new(permission, name)).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn is_allowed(&self, query: AccessQuery) -> Result<bool, Error> {
        if let Some(is_allowed) = self.cache.lock().get(&query) {
            return Ok(*is_allowed);
        }
        let attributes = query.clone().into_attributes();
        let is_allowed = match self.subject {
            Subject::Lintel => self.cluster.can_i(attributes).await?,
            Subject::User(user) => {
                self.cluster
                    .can_user(parse_user_info(user), attributes)
                    .await?
            }
        };
        self.cache.lock().insert(query, is_allowed);
        Ok(is_allowed)
    }
}
