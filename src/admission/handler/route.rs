//! What a request's path asks for, and which policies run for it.
//!
//! Each registered webhook has its own path. The paths divide the policies among them, so that no
//! policy runs twice for one request.

use lintel_engine::model::{FailurePolicy, Phase, Policy, Routing};
use lintel_object::Fields;
use lintel_object::kinds::Gvk;

use super::Admission;
use crate::admission::policy_sync;
use crate::webhook_config::{cel, matches_exact_version};

/// The job that a path stands for.
#[derive(Clone, Copy)]
pub enum Handler {
    /// Evaluates policies against the object.
    Evaluate(Phase, PolicyFilter),
    /// Checks a policy that is being applied.
    ValidatePolicy,
    /// Checks a TTL label.
    ValidateTtl,
    /// Denies changes to generated resources.
    Protect,
}

/// The policies that a path evaluates.
#[derive(Clone, Copy)]
pub enum PolicyFilter {
    All,
    /// The policies that share the webhook for this `failurePolicy`.
    Shared(FailurePolicy),
    /// Like `Shared`, for a request that the API server converted to another version.
    Converted(FailurePolicy),
    /// The policies of this route's kind that the path lists.
    Named(&'static cel::Route),
}

/// The handler of a request, and the policies that its path names.
pub struct Route {
    pub handler: Handler,
    /// The end of the path. For [`PolicyFilter::Named`], it lists names, separated by slashes.
    /// After `/finegrained/`, it is the storage key of one policy, and overrides the filter.
    policy_names: Option<String>,
}

impl Route {
    pub fn new(handler: Handler, path: &str) -> Self {
        let path = policy_sync::without_prefix(path);
        let policy_names = match handler {
            Handler::Evaluate(_, PolicyFilter::Named(route)) => path.strip_prefix(&route.prefix),
            _ => path.split_once("/finegrained/").map(|(_, key)| key),
        };
        let policy_names = policy_names.map(str::to_owned);
        Self {
            handler,
            policy_names,
        }
    }
}

impl Admission {
    /// Whether a policy runs on the route of this request.
    pub(super) fn is_on_route(&self, policy: &Policy) -> bool {
        let Handler::Evaluate(phase, filter) = self.route.handler else {
            return false;
        };
        if !policy.admission {
            return false;
        }

        if let Some(names) = &self.route.policy_names {
            return match filter {
                PolicyFilter::Named(route) => {
                    policy.id.kind() == route.kind && cel::path_names_policy(names, policy)
                }
                _ => policy.id.storage_key() == names,
            };
        }
        let is_routed_by_name = policy.semantics().routing == Routing::ByName;
        match filter {
            PolicyFilter::All | PolicyFilter::Named(_) => true,
            // In a cluster, a policy that is routed by name has a webhook of its own.
            PolicyFilter::Shared(_) if is_routed_by_name && self.webhook.services.is_some() => {
                false
            }
            PolicyFilter::Shared(webhook) => self.is_on_shared_webhook(policy, webhook),
            PolicyFilter::Converted(webhook) => {
                !is_routed_by_name
                    && self.is_on_shared_webhook(policy, webhook)
                    && !self.matches_original_version(policy, phase)
            }
        }
    }

    fn is_on_shared_webhook(&self, policy: &Policy, webhook: FailurePolicy) -> bool {
        self.route_transitions
            .runs_on(policy, webhook, self.arrived_at)
    }

    /// Whether a policy names the version in which the client sent the request. Such a policy gets
    /// the unconverted request from another webhook.
    fn matches_original_version(&self, policy: &Policy, phase: Phase) -> bool {
        let Ok(request) = self.request() else {
            return false;
        };
        let original = Gvk {
            group: self.raw_request.text(&["requestResource", "group"]),
            version: self.raw_request.text(&["requestResource", "version"]),
            ..request.kind
        };
        matches_exact_version(
            policy,
            phase,
            original,
            request.subresource,
            request.operation,
        )
    }
}
