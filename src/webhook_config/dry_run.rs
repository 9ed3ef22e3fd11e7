//! Which policies have a webhook that the API server refuses. One such webhook would hold up its
//! whole configuration, so after a refusal each policy's webhooks are tried by themselves, in a dry
//! run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use lintel_engine::model::{Dialect, Phase, Policy};
use lintel_object::{ObjectId, json};
use serde_json::{Value, json};

use super::Wanted;
use crate::k8s::{Cluster, Error, WriteOperation};

/// What the API server takes can change, with its version or with the cluster's own admission
/// policies.
const LIFETIME: Duration = Duration::from_secs(600);
const AT_ONCE: usize = 8;

#[derive(Clone, Debug)]
pub enum DryRun {
    Accepted,
    /// The terms of a policy in CEL were refused. It is called for more, and lintel checks the
    /// terms itself.
    NeedsWideRules,
    Refused(String),
}

/// By a policy's kind, key and digest.
#[derive(Default)]
pub struct DryRuns(HashMap<(String, String, u64), (DryRun, Instant)>);

fn key(policy: &Policy) -> (String, String, u64) {
    (policy.kind.clone(), policy.key.clone(), policy.digest)
}

/// Whether an error is about what was sent. An API server that is starting also answers 403.
pub fn is_refusal(error: &Error) -> bool {
    error.is_bad_request()
        || error.is_invalid()
        || error.is_forbidden() && error.to_string().contains("denied")
}

impl DryRuns {
    pub fn of(&self, policy: &Policy) -> Option<&DryRun> {
        self.0.get(&key(policy)).map(|(trial, _)| trial)
    }

    pub fn record(&mut self, policy: &Policy, trial: DryRun) {
        self.0.insert(key(policy), (trial, Instant::now()));
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, (_, when)| when.elapsed() < LIFETIME);
    }

    /// Tries the policies that have not been tried.
    pub async fn run(&mut self, wanted: &Wanted<'_>, cluster: &Cluster) -> Result<(), Error> {
        // If the fault is in the settings, no policy is to blame, and the stored configuration must
        // stay.
        dry_run(vec![wanted.without_policies()], cluster).await?;
        let mut untried = Vec::new();
        for policy in wanted.policies().filter(|policy| self.of(policy).is_none()) {
            untried.push(async move {
                Ok::<_, Error>((policy, try_policy(policy, wanted, cluster).await?))
            });
        }
        let mut tried = stream::iter(untried).buffer_unordered(AT_ONCE);
        while let Some((policy, trial)) = tried.try_next().await? {
            self.record(policy, trial);
        }
        Ok(())
    }
}

async fn try_policy<'a>(
    policy: &'a Policy,
    wanted: &Wanted<'a>,
    cluster: &Cluster,
) -> Result<DryRun, Error> {
    let mut trial = try_as(DryRun::Accepted, policy, wanted, cluster).await?;
    if matches!(trial, DryRun::Refused(_)) && policy.dialect == Dialect::Cel {
        trial = try_as(DryRun::NeedsWideRules, policy, wanted, cluster).await?;
    }
    Ok(trial)
}

/// Gives `form`, unless the policy's webhooks are refused in that form.
async fn try_as<'a>(
    form: DryRun,
    policy: &'a Policy,
    wanted: &Wanted<'a>,
    cluster: &Cluster,
) -> Result<DryRun, Error> {
    let mut assumed = DryRuns::default();
    assumed.record(policy, form.clone());
    let mut webhooks = Vec::new();
    for phase in [Phase::Validate, Phase::Mutate] {
        webhooks.extend(
            wanted
                .requests(phase, &[policy], &assumed)
                .into_iter()
                .map(|demand| demand.webhook),
        );
    }
    match dry_run(webhooks, cluster).await {
        Err(error) if is_refusal(&error) || error.has_code(http::StatusCode::PAYLOAD_TOO_LARGE) => {
            Ok(DryRun::Refused(reason(&error)))
        }
        tried => tried.map(|()| form),
    }
}

/// Without the random name of the trial, and short enough for a condition.
pub fn reason(error: &Error) -> String {
    let message = error.to_string();
    let about_webhook = message
        .split_once("webhooks[")
        .and_then(|(_, rest)| rest.split_once("]."));
    format!(
        "{:.1000}",
        about_webhook.map_or(message.as_str(), |(_, why)| why)
    )
}

/// Asks the API server whether it would take a webhook with these fields.
pub async fn try_webhook(fields: &Value, cluster: &Cluster) -> Result<(), Error> {
    let mut webhook = json!({
        "name": "trial.lintel.dev",
        "clientConfig": {"service": {"namespace": "default", "name": "trial"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    json::overlay(&mut webhook, fields);
    dry_run(vec![webhook], cluster).await
}

async fn dry_run(webhooks: Vec<Value>, cluster: &Cluster) -> Result<(), Error> {
    let trial = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"generateName": "lintel-trial-"},
        "webhooks": webhooks,
    });
    cluster
        .put(
            WriteOperation::Create,
            &ObjectId::from_object(&trial),
            &trial,
            true,
        )
        .await
        .map(drop)
}
