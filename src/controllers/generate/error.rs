//! The errors of the generate controllers.

use lintel_object::ObjectId;

use crate::k8s;
use crate::update_requests::PolicyRef;

/// A failed step of generating, mutating or cleaning up.
///
/// The message includes the cause, because it ends up in events, reports and the status of an
/// UpdateRequest.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request to the API server failed.
    #[error(transparent)]
    Cluster(#[from] k8s::Error),
    /// Adds the policy and the trigger to another error.
    #[error("policy {policy} for {trigger}: {cause}")]
    ForTrigger {
        policy: PolicyRef,
        trigger: Box<ObjectId>,
        cause: Box<Error>,
    },

    #[error("the policy does not compile")]
    BrokenPolicy,
    #[error("the stored request has no operation")]
    MissingOperation,
    /// A rule could not be evaluated, or some of its writes failed.
    #[error("rule {rule}: {message}")]
    Rule { rule: String, message: String },
    /// The errors of all the rules that failed for one UpdateRequest.
    #[error("{}", join_messages(.0))]
    Rules(Vec<Error>),
    #[error("cannot read the {kind} that the labels name: {cause}")]
    ReadOrigin { kind: String, cause: k8s::Error },
    #[error("cannot list the triggers: {0}")]
    ListTriggers(k8s::Error),

    #[error("a Policy cannot generate outside its namespace; use a ClusterPolicy")]
    ClusterScopedDownstream,
    /// The desired object could not be compared with the live one.
    #[error("{0}")]
    Compare(String),
    #[error(
        "something else keeps changing {}, so lintel puts it back ever less often",
        .fields.join(", ")
    )]
    RepairBackoff { fields: Vec<String> },

    #[error("what the rule made for its old target is still being released")]
    OldTargetNotReleased,
    #[error("the rule is stored but not loaded yet")]
    RuleNotLoaded,
}

impl Error {
    pub fn for_trigger(self, policy: &PolicyRef, trigger: &ObjectId) -> Self {
        Self::ForTrigger {
            policy: policy.clone(),
            trigger: Box::new(trigger.clone()),
            cause: Box::new(self),
        }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Cluster(error) if error.is_conflict())
    }
}

fn join_messages(errors: &[Error]) -> String {
    let messages: Vec<_> = errors.iter().map(Error::to_string).collect();
    messages.join("; ")
}
