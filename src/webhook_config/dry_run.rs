//! Finds the policies whose webhooks the API server refuses.
//!
//! One invalid webhook makes the API server refuse its whole configuration. So after a refusal,
//! each policy's webhooks are sent by themselves in a dry run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use k8s_openapi::api::admissionregistration::v1::{
    ServiceReference, ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use lintel_engine::model::{Phase, Policy, PolicyId, Routing};
use lintel_object::{Fields, ObjectId, json};
use serde_json::{Value, json};

use super::ConfigBuilder;
use crate::k8s::{Cluster, Error, WriteMode, WriteOperation};

/// How long a result is kept. What the API server accepts can change with its version, or with the
/// cluster's own admission policies.
const RESULT_LIFETIME: Duration = Duration::from_secs(600);
const MAX_CONCURRENT_DRY_RUNS: usize = 8;

/// The result of a dry run of one policy's webhooks.
#[derive(Clone, Debug)]
pub enum DryRun {
    Accepted,
    /// The API server refused the rules, selectors or match conditions of a CEL policy, but accepts
    /// plain rules for its kinds. lintel then gets more requests, and filters them itself.
    NeedsWideRules,
    /// The API server refused the webhooks, with this message.
    Refused(String),
}

/// Recent results with their times, by the ID and the digest of the policy.
#[derive(Default)]
pub struct DryRuns(HashMap<(PolicyId, u64), (DryRun, Instant)>);

/// Whether the API server refused the content of a request. A 403 alone does not show that, because
/// an API server that is starting also returns it.
pub fn is_refusal(error: &Error) -> bool {
    error.is_bad_request()
        || error.is_invalid()
        || (error.is_forbidden() && error.to_string().contains("denied"))
}

impl DryRuns {
    pub fn get(&self, policy: &Policy) -> Option<&DryRun> {
        let (result, _) = self.0.get(&(policy.id.clone(), policy.digest))?;
        Some(result)
    }

    pub fn record(&mut self, policy: &Policy, result: DryRun) {
        self.0
            .insert((policy.id.clone(), policy.digest), (result, Instant::now()));
    }

    pub fn forget_expired(&mut self) {
        self.0
            .retain(|_, (_, recorded_at)| recorded_at.elapsed() < RESULT_LIFETIME);
    }

    /// Makes a dry run for each policy that has no result yet.
    pub async fn run(
        &mut self,
        builder: &ConfigBuilder<'_>,
        cluster: &Cluster,
    ) -> Result<(), Error> {
        // If the settings are invalid, every policy would be refused and left out. Failing here
        // keeps the stored configuration instead.
        dry_run(vec![builder.settings_only_webhook()], cluster).await?;

        let mut pending = Vec::new();
        for policy in builder
            .policies()
            .filter(|policy| self.get(policy).is_none())
        {
            pending.push(async move {
                let result = try_policy(policy, builder, cluster).await?;
                Ok::<_, Error>((policy, result))
            });
        }
        let mut results = stream::iter(pending).buffer_unordered(MAX_CONCURRENT_DRY_RUNS);
        while let Some((policy, result)) = results.try_next().await? {
            self.record(policy, result);
        }
        Ok(())
    }
}

async fn try_policy<'a>(
    policy: &'a Policy,
    builder: &ConfigBuilder<'a>,
    cluster: &Cluster,
) -> Result<DryRun, Error> {
    let result = try_assuming(DryRun::Accepted, policy, builder, cluster).await?;
    if matches!(result, DryRun::Refused(_)) && policy.semantics().routing == Routing::ByName {
        return try_assuming(DryRun::NeedsWideRules, policy, builder, cluster).await;
    }
    Ok(result)
}

/// Sends the webhooks that the policy would get with the result `assumed`. Returns that result if
/// the API server accepts them.
async fn try_assuming<'a>(
    assumed: DryRun,
    policy: &'a Policy,
    builder: &ConfigBuilder<'a>,
    cluster: &Cluster,
) -> Result<DryRun, Error> {
    let mut dry_runs = DryRuns::default();
    dry_runs.record(policy, assumed.clone());
    let webhooks = [Phase::Validate, Phase::Mutate]
        .into_iter()
        .flat_map(|phase| builder.candidates(phase, &[policy], &dry_runs))
        .map(|candidate| candidate.webhook)
        .collect();

    match dry_run(webhooks, cluster).await {
        Ok(()) => Ok(assumed),
        Err(error) if is_refusal(&error) || error.has_code(StatusCode::PAYLOAD_TOO_LARGE) => {
            Ok(DryRun::Refused(refusal_message(&error)))
        }
        Err(error) => Err(error),
    }
}

/// Returns the message of a refusal without the random name of the dry run's object, and short
/// enough for a status condition.
pub fn refusal_message(error: &Error) -> String {
    let message = error.to_string();
    let about_webhook = message
        .split_once("webhooks[")
        .and_then(|(_, rest)| rest.split_once("]."))
        .map(|(_index, detail)| detail);
    format!("{:.1000}", about_webhook.unwrap_or(&message))
}

/// Asks the API server whether it would accept a webhook with these fields.
pub async fn try_webhook(fields: &Value, cluster: &Cluster) -> Result<(), Error> {
    let mut webhook = json!(ValidatingWebhook {
        name: "trial.lintel.dev".into(),
        client_config: WebhookClientConfig {
            service: Some(ServiceReference {
                namespace: "default".into(),
                name: "trial".into(),
                ..ServiceReference::default()
            }),
            ..WebhookClientConfig::default()
        },
        side_effects: "None".into(),
        admission_review_versions: vec!["v1".into()],
        ..ValidatingWebhook::default()
    });
    json::overlay(&mut webhook, fields);
    dry_run(vec![webhook], cluster).await
}

async fn dry_run(webhooks: Vec<Value>, cluster: &Cluster) -> Result<(), Error> {
    let mut configuration = json!(ValidatingWebhookConfiguration {
        metadata: ObjectMeta {
            generate_name: Some("lintel-trial-".into()),
            ..ObjectMeta::default()
        },
        webhooks: None,
    });
    configuration
        .map_mut(&[])
        .insert("webhooks".into(), webhooks.into());

    let id = ObjectId::from_object(&configuration);
    cluster
        .write(
            WriteOperation::Create,
            &id,
            &configuration,
            WriteMode::DryRun,
        )
        .await?;
    Ok(())
}
