//! Parses a review within its tenant's share of the memory and the threads.
//!
//! Only the parts of its objects that the rules for its kind can read are parsed.
//!
//! A small review is parsed at once. A larger one, or one whose tenant is short of memory, first
//! waits for the memory that it will need.

use std::time::{Duration, Instant};

use lintel_engine::model::{Phase, PolicySet};
use lintel_expr::memory::{MAP_BYTES, Reservation, Tenant};
use lintel_expr::{Budget, EvalContext};
use lintel_object::partial::{ChooseDetail, Detail};
use lintel_object::{Fields, json};
use serde_json::Value;

use super::Handler;
use crate::admission::head::{Head, MAX_INLINE_BODY_BYTES};
use crate::admission::limits::body::BufferedBody;
use crate::admission::review::{DecodeError, Limit};
use crate::admission::{Webhook, review};
use crate::lookups::{Busy, Ticket, deadline, resize_when_available, run_blocking};
use crate::telemetry::RequestScope;

/// A review up to this size is parsed before its memory is reserved.
const MAX_SMALL_BODY_BYTES: usize = 64 << 10;

/// A parsed AdmissionRequest, and the context for evaluating it.
pub struct Parsed {
    pub request: Value,
    pub cx: EvalContext,
    /// Accounts for the memory of `request`.
    pub reservation: Reservation,
}

/// Why a review was not parsed.
pub enum ParseError {
    /// The memory or a slow lane would not be available in time.
    Busy,
    Decode(DecodeError),
}

impl From<Busy> for ParseError {
    fn from(_: Busy) -> Self {
        Self::Busy
    }
}

impl From<DecodeError> for ParseError {
    fn from(error: DecodeError) -> Self {
        Self::Decode(error)
    }
}

impl Webhook {
    /// How much of a request's objects a handler reads, given the fields that come before them.
    pub(super) fn needed_detail<'s>(
        &self,
        handler: Handler,
        set: &'s PolicySet,
        raw_request: &Value,
    ) -> Detail<'s> {
        let [first, second] = match handler {
            Handler::Evaluate(Phase::Mutate, _) => [Phase::Mutate, Phase::VerifyImages],
            Handler::Evaluate(..) => [Phase::Validate, Phase::Background],
            _ => return Detail::Whole,
        };
        // The rules for a subresource are found under a kind that only discovery knows.
        let kind = raw_request.text(&["kind", "kind"]);
        if kind.is_empty() || !raw_request.text(&["subResource"]).is_empty() {
            return Detail::Whole;
        }

        match set
            .needed_detail(first, kind)
            .union(set.needed_detail(second, kind))
        {
            // Such results wait until the stored object has the content of the request's.
            Detail::Selected(_) if self.reports_from_requests(set, first, kind) => {
                Detail::WithoutManagedFields
            }
            detail => detail,
        }
    }

    fn reports_from_requests(&self, set: &PolicySet, phase: Phase, kind: &str) -> bool {
        let Some(reporter) = self.services.as_ref().and_then(|it| it.reporter.as_ref()) else {
            return false;
        };
        set.candidates(phase, kind).any(|(policy, mut rules)| {
            rules.any(|rule| reporter.reports_from_requests(policy, rule))
        })
    }

    /// `choose` says how much of the request's objects is needed.
    pub(super) async fn parse(
        &self,
        body: BufferedBody,
        choose: ChooseDetail<'_>,
        arrived_at: Instant,
        timeout: Duration,
    ) -> Result<Parsed, ParseError> {
        if body.bytes.len() <= MAX_SMALL_BODY_BYTES {
            let request = review::decode(&body.bytes, choose)
                .inspect_err(|_| Head::read(&body.bytes).identify())?;
            RequestScope::identify(&request);
            let username = request.text(&["userInfo", "username"]);
            let tenant = tenant(request.text(&["namespace"]), username);
            let account = self.resolver.budget.account(tenant);
            if let Ok(reservation) = account.reserve(quick_size_estimate(&body.bytes)) {
                return Ok(Parsed {
                    request,
                    cx: self.resolver.eval_context_for(account, arrived_at, timeout),
                    reservation,
                });
            }
        }
        self.reserve_and_parse(body, choose, arrived_at, timeout)
            .await
    }

    /// Waits for memory before parsing, so a waiting review takes only the memory of its text.
    async fn reserve_and_parse(
        &self,
        body: BufferedBody,
        choose: ChooseDetail<'_>,
        arrived_at: Instant,
        timeout: Duration,
    ) -> Result<Parsed, ParseError> {
        let deadline = deadline(arrived_at, timeout);
        let is_large = body.bytes.len() > MAX_INLINE_BODY_BYTES;
        let head = Head::read(&body.bytes);
        head.identify();
        let tenant = tenant(&head.namespace, head.username());
        let account = self.resolver.budget.account(tenant);
        let max_bytes = account.budget.largest_share();
        let memory_limit = Limit::Memory { max_bytes };
        if body.bytes.len() > max_bytes {
            return Err(DecodeError::over_limit(memory_limit, &body.bytes).into());
        }

        // Move the text from the shared body budget to the tenant's account.
        let ticket = self
            .resolver
            .enqueue_slow(&account.tenant, Some(deadline))?;
        let text_reservation = account.reserve(body.bytes.len()).map_err(|_| Busy)?;
        let text = body.into_bytes();

        let parsed_bytes = process(&text, &ticket, deadline, json::estimate_parsed_bytes).await;
        if parsed_bytes + text.len() > max_bytes {
            return Err(DecodeError::over_limit(memory_limit, &text).into());
        }
        let mut reservation = account.empty_reservation();
        resize_when_available(&mut reservation, parsed_bytes, deadline)
            .await
            .map_err(|_| Busy)?;
        let decode = |text: &[u8]| review::decode(text, choose);
        let request = process(&text, &ticket, deadline, decode).await?;
        drop(text_reservation);

        let mut cx = self.resolver.eval_context_for(account, arrived_at, timeout);
        if is_large {
            cx.budget = Budget::Full;
        }
        Ok(Parsed {
            request,
            cx,
            reservation,
        })
    }
}

/// Runs `step` on the text of a review: in a slow lane if the text is large, and otherwise inline.
async fn process<T>(
    text: &[u8],
    ticket: &Ticket<'_>,
    deadline: Instant,
    step: impl Fn(&[u8]) -> T,
) -> T {
    if text.len() > MAX_INLINE_BODY_BYTES {
        run_blocking(ticket, Some(deadline), || step(text)).await
    } else {
        step(text)
    }
}

/// The tenant of a request is its namespace or, for a cluster-scoped object, its user.
fn tenant(namespace: &str, username: &str) -> Tenant {
    if namespace.is_empty() {
        Tenant::User(username.into())
    } else {
        Tenant::Namespace(namespace.into())
    }
}

/// Overestimates the memory of an ordinary parsed review. It is much faster than
/// [`json::estimate_parsed_bytes`].
fn quick_size_estimate(body: &[u8]) -> usize {
    let maps = memchr::memchr_iter(b'{', body).count();
    16 * body.len() + MAP_BYTES * maps
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::FutureExt;
    use http::HeaderMap;
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;
    use crate::admission::limits::body::BodyBudget;
    use crate::lookups::{Outbound, Resolver};
    use crate::telemetry::Metrics;

    fn webhook() -> Webhook {
        let metrics = Arc::new(Metrics::new().unwrap());
        let (_, settings) = watch::channel(Arc::default());
        let (_, policies) = watch::channel(Arc::default());
        let resolver = Resolver::new(None, Outbound::default(), settings.clone(), metrics.clone());
        Webhook::new(policies, settings, resolver.into(), None, metrics)
    }

    /// Whether a review is parsed whose object has `padding` small lists.
    async fn parses(webhook: &Webhook, namespace: &str, padding: usize) -> bool {
        let review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": {
                "uid": "1",
                "namespace": namespace,
                "operation": "CREATE",
                "object": {"kind": "Pod", "x": vec![[0]; padding]},
            },
        });
        let body = BodyBudget::new()
            .read(&HeaderMap::new(), review.to_string().into())
            .await
            .ok()
            .unwrap();
        let timeout = Duration::from_secs(600);
        let parsing = webhook.parse(body, &|_| Detail::Whole, Instant::now(), timeout);
        parsing.await.is_ok()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_review_waits_for_its_tenants_memory_without_delaying_other_tenants() {
        let webhook = webhook();
        let budget = &webhook.resolver.budget;
        let most_of_the_share = budget
            .account(Tenant::from_namespace("busy"))
            .reserve(budget.largest_share() - MAX_INLINE_BODY_BYTES)
            .unwrap();

        let mut waiting = Box::pin(parses(&webhook, "busy", 10_000));
        assert_eq!(waiting.as_mut().now_or_never(), None);
        for padding in [0, 30_000, 100_000] {
            assert!(parses(&webhook, "other", padding).await);
        }

        drop(most_of_the_share);
        assert!(waiting.await);
    }
}
