//! Parses a review within its tenant's share of the threads and of the memory.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use lintel_expr::EvalContext;
use lintel_expr::memory::{MAP_BYTES, Reservation, Tenant};
use lintel_object::{Fields, json};
use serde::Deserialize;
use serde_json::Value;

use crate::admission::limits::body::BufferedBody;
use crate::admission::review::{Limit, Unreadable};
use crate::admission::{Webhook, review};
use crate::lookups::{Busy, deadline, in_turn, make_room};

/// A longer review is parsed and evaluated where it holds up no other.
const LARGE_BODY: usize = 256 << 10;
/// A shorter review is parsed before anything is asked of its tenant.
const SMALL_BODY: usize = 64 << 10;

pub struct Parsed {
    pub request: Value,
    pub cx: EvalContext,
    /// For the memory that `request` takes.
    pub reservation: Reservation,
}

impl Webhook {
    pub(super) async fn parse(
        &self,
        body: BufferedBody,
        arrived: Instant,
        timeout: Duration,
    ) -> Result<Result<Parsed, Unreadable>, Busy> {
        if body.bytes.len() <= SMALL_BODY {
            let request = match review::parse(&body.bytes) {
                Ok(request) => request,
                Err(unreadable) => return Ok(Err(unreadable)),
            };
            let tenant = tenant(
                request.text(&["namespace"]),
                request.text(&["userInfo", "username"]),
            );
            let account = self.resolver.budget.account(tenant);
            if let Ok(reservation) = account.reserve(rough_weight(&body.bytes)) {
                return Ok(Ok(Parsed {
                    request,
                    cx: self.resolver.eval_context_for(account, arrived, timeout),
                    reservation,
                }));
            }
        }
        self.parse_in_line(body, arrived, timeout).await
    }

    /// While it waits, the review holds only its text.
    async fn parse_in_line(
        &self,
        body: BufferedBody,
        arrived: Instant,
        timeout: Duration,
    ) -> Result<Result<Parsed, Unreadable>, Busy> {
        let deadline = deadline(arrived, timeout);
        let is_large = body.bytes.len() > LARGE_BODY;
        let tenant = if is_large {
            tokio::task::block_in_place(|| tenant_of(&body.bytes))
        } else {
            tenant_of(&body.bytes)
        };
        let account = self.resolver.budget.account(tenant);
        let heaviest = account.budget.largest_share();
        // A refusal would admit it under `failurePolicy: Ignore`.
        let too_heavy = |text: &[u8]| Ok(Err(review::over(Limit::Weight(heaviest), text)));
        if body.bytes.len() > heaviest {
            return too_heavy(&body.bytes);
        }
        let place = self
            .resolver
            .join_slow_line(&account.tenant, Some(deadline))?;
        let text_reservation = account.reserve(body.bytes.len()).map_err(|_| Busy)?;
        let text = body.into_bytes();

        let weight = if is_large {
            in_turn(&place, Some(deadline), || {
                json::estimate_parsed_bytes(&text)
            })
            .await
        } else {
            json::estimate_parsed_bytes(&text)
        };
        if weight + text.len() > heaviest {
            return too_heavy(&text);
        }
        let mut reservation = account.empty_reservation();
        make_room(&mut reservation, weight, deadline).await?;
        let request = if is_large {
            in_turn(&place, Some(deadline), || review::parse(&text)).await
        } else {
            review::parse(&text)
        };
        drop(text_reservation);

        let mut cx = self.resolver.eval_context_for(account, arrived, timeout);
        if is_large {
            cx.budget = lintel_expr::Budget::Full;
        }
        Ok(request.map(|request| Parsed {
            request,
            cx,
            reservation,
        }))
    }
}

fn tenant(namespace: &str, username: &str) -> Tenant {
    if namespace.is_empty() {
        Tenant::User(username.into())
    } else {
        Tenant::Namespace(namespace.into())
    }
}

/// Passes over the objects without building them. Parsing will say what is wrong with a body that
/// is no review.
fn tenant_of(body: &[u8]) -> Tenant {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Review<'a> {
        #[serde(borrow)]
        request: Request<'a>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Request<'a> {
        #[serde(borrow)]
        namespace: Cow<'a, str>,
        #[serde(borrow)]
        user_info: User<'a>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct User<'a> {
        #[serde(borrow)]
        username: Cow<'a, str>,
    }
    let Review { request } = serde_json::from_slice(body).unwrap_or_default();
    tenant(&request.namespace, &request.user_info.username)
}

/// More than an ordinary review takes, and far quicker to tell than its true weight.
fn rough_weight(body: &[u8]) -> usize {
    16 * body.len() + MAP_BYTES * body.iter().filter(|byte| **byte == b'{').count()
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

    #[tokio::test(flavor = "multi_thread")]
    async fn a_review_waits_for_its_tenants_memory_while_those_of_others_go_on() {
        let metrics = Arc::new(Metrics::new().unwrap());
        let settings = watch::channel(Arc::default()).1;
        let resolver = Arc::new(Resolver::new(
            None,
            Outbound::default(),
            settings.clone(),
            metrics.clone(),
        ));
        let webhook = Webhook::new(
            watch::channel(Arc::default()).1,
            settings,
            resolver.clone(),
            None,
            metrics,
        );
        let is_parsed = async |namespace: &str, padding: usize| {
            let object = json!({"kind": "Pod", "x": vec![[0]; padding]});
            let request = json!({"uid": "1", "namespace": namespace, "operation": "CREATE", "object": object});
            let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            let body = BodyBudget::new()
                .read(&HeaderMap::new(), review.to_string().into())
                .await
                .ok()
                .unwrap();
            webhook
                .parse(body, Instant::now(), Duration::from_secs(600))
                .await
                .is_ok_and(|parsed| parsed.is_ok())
        };
        let budget = &resolver.budget;
        let held = budget
            .account(Tenant::of_namespace("busy"))
            .reserve(budget.largest_share() - LARGE_BODY)
            .unwrap();

        let mut waiting = Box::pin(is_parsed("busy", 10_000));
        assert_eq!(waiting.as_mut().now_or_never(), None);
        for padding in [0, 30_000, 100_000] {
            assert!(is_parsed("other", padding).await);
        }
        drop(held);
        assert!(waiting.await);
    }
}
