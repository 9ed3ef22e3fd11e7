//! Chooses where an evaluation runs, so that slow rules do not delay other requests.
//!
//! | Work | Runs |
//! |---|---|
//! | The cluster's rules, within the inline budget | On the async thread |
//! | A tenant's rules, within the inline budget | In a tenant lane |
//! | Anything that needs the full budget | In a slow lane |
//!
//! A lane is a permit to block a thread, after tokio has moved its other tasks elsewhere.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use lintel_engine::model::{Policy, PolicySet};
use lintel_expr::lookup::Scheduler;
use lintel_expr::memory::Tenant;
use lintel_expr::{Budget, EvalContext};

use super::{FairSemaphore, Resolver, Ticket, until_deadline};

/// Each slow lane may use the memory limit of one rule, so the number does not grow with the cores.
const SLOW_LANES: usize = 3;
const SLOW_LANES_PER_TENANT: usize = 1;
const TENANT_LANES: usize = 16;
const TENANT_LANES_PER_TENANT: usize = 2;

/// The error for work that was refused because it could not finish before its deadline.
#[derive(Debug)]
pub struct Busy;

/// Who wrote the policies and exceptions that are evaluated. For a mix of both, take the `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Authors {
    Cluster,
    /// The step budget does not count all the work of a rule, so a tenant's rules never run on the
    /// shared async threads.
    Tenant,
}

impl Authors {
    pub fn from_policy(policy: &Policy) -> Self {
        match policy.namespace {
            Some(_) => Self::Tenant,
            None => Self::Cluster,
        }
    }

    /// Returns the authors of the exceptions for objects in `namespace`. An exception that is
    /// confined to a namespace adds a tenant's conditions to the cluster's rules.
    pub fn from_exceptions(set: &PolicySet, namespace: &str) -> Self {
        if set.has_confined_exceptions(namespace) {
            Self::Tenant
        } else {
            Self::Cluster
        }
    }
}

/// The limits on evaluations that block a thread.
pub struct Lanes {
    slow: FairSemaphore,
    /// For tenants' rules, until they turn out to be slow.
    tenant: FairSemaphore,
}

impl Default for Lanes {
    fn default() -> Self {
        Self {
            slow: FairSemaphore::new(SLOW_LANES, SLOW_LANES_PER_TENANT),
            tenant: FairSemaphore::new(TENANT_LANES, TENANT_LANES_PER_TENANT),
        }
    }
}

impl Resolver {
    /// Queues for a slow lane. Fails only if the tenant's own backlog would outlast the deadline.
    pub fn enqueue_slow(
        &self,
        tenant: &Tenant,
        deadline: Option<Instant>,
    ) -> Result<Ticket<'_>, Busy> {
        let ticket = self.lanes.slow.enqueue(tenant);
        let time_left = match deadline {
            Some(deadline) => deadline.saturating_duration_since(Instant::now()),
            None => Duration::MAX,
        };
        if ticket.expected_wait() > time_left {
            return Err(Busy);
        }
        Ok(ticket)
    }

    /// Runs the cluster's background work in a slow lane.
    pub async fn run_slow<T>(&self, deadline: Option<Instant>, work: impl FnOnce() -> T) -> T {
        let ticket = self.lanes.slow.enqueue(&Tenant::Cluster);
        run_blocking(&ticket, deadline, work).await
    }
}

/// Waits for a lane and runs `work` in it.
///
/// If the deadline comes first, `work` runs without a lane. It then takes no time, because every
/// rule that starts after the deadline fails immediately.
pub async fn run_blocking<T>(
    ticket: &Ticket<'_>,
    deadline: Option<Instant>,
    work: impl FnOnce() -> T,
) -> T {
    let _permit = until_deadline(deadline, ticket.acquire()).await;
    tokio::task::block_in_place(work)
}

/// A scheduler that waits for a lane, and never refuses work.
pub struct Queueing<'a> {
    pub resolver: &'a Resolver,
    pub authors: Authors,
}

impl Scheduler for Queueing<'_> {
    type Refusal = Infallible;

    async fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> T {
        let lanes = match (cx.budget, self.authors) {
            (Budget::Inline, Authors::Cluster) => return round(),
            (Budget::Inline, Authors::Tenant) => &self.resolver.lanes.tenant,
            (Budget::Full, _) => &self.resolver.lanes.slow,
        };
        let ticket = lanes.enqueue(cx.memory.tenant());
        run_blocking(&ticket, cx.deadline, round).await
    }
}

/// Like [`Queueing`], but refuses slow work that would not get a lane before its deadline.
pub struct Shedding<'a>(pub Queueing<'a>);

impl Scheduler for Shedding<'_> {
    type Refusal = Busy;

    fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> impl Future<Output = T> {
        self.0.run(cx, round)
    }

    fn accept_slow_work(&self, cx: &EvalContext) -> Result<(), Busy> {
        let resolver = self.0.resolver;
        resolver.enqueue_slow(cx.memory.tenant(), cx.deadline)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lintel_engine::dialect;
    use lintel_expr::lookup::Need;
    use lintel_object::yaml;
    use tokio::sync::watch;

    use super::*;
    use crate::lookups::Outbound;
    use crate::telemetry::Metrics;

    const EXCEPTION: &str = r"
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata:
  name: e
  namespace: shop
spec:
  policyRefs:
    - kind: ValidatingPolicy
      name: p
";

    fn set_with_exception(confined_to: Option<&str>) -> PolicySet {
        let document = yaml::parse(EXCEPTION).unwrap();
        let mut exception = dialect::compile_exception(&document).unwrap();
        exception.confined_to = confined_to.map(Into::into);
        PolicySet::new(Vec::new(), vec![exception.into()])
    }

    #[test]
    fn a_confined_exception_counts_as_a_tenants_only_in_its_namespace() {
        let confined = set_with_exception(Some("shop"));
        let authors = Authors::from_exceptions(&confined, "shop");
        assert_eq!(authors.max(Authors::Cluster), Authors::Tenant);
        assert_eq!(
            Authors::from_exceptions(&confined, "other"),
            Authors::Cluster
        );

        let unconfined = set_with_exception(None);
        assert_eq!(
            Authors::from_exceptions(&unconfined, "shop"),
            Authors::Cluster
        );
    }

    /// Whether the resolver accepts an evaluation that needs the `needed` budget.
    async fn accepts(resolver: &Resolver, namespace: &str, needed: Budget, seconds: u64) -> bool {
        let tenant = Tenant::from_namespace(namespace);
        let mut cx = resolver.eval_context(tenant, Instant::now(), Duration::from_secs(seconds));
        let evaluate = |cx: &EvalContext| {
            if cx.budget == needed {
                return Ok(());
            }
            Err(Need {
                budget: needed,
                ..Need::default()
            })
        };
        let result = resolver
            .try_resolve(Authors::Cluster, &mut cx, evaluate)
            .await;
        result.is_ok()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_slow_request_is_refused_only_if_its_own_tenants_backlog_outlasts_its_deadline() {
        let (_, settings) = watch::channel(Arc::default());
        let metrics = Metrics::new().unwrap().into();
        let resolver = Resolver::new(None, Outbound::default(), settings, metrics);

        // 10,000 tickets of at least 10 milliseconds each make a backlog of 100 seconds.
        let busy = Tenant::from_namespace("busy");
        let backlog: Vec<_> = (0..10_000)
            .map(|_| resolver.enqueue_slow(&busy, None).unwrap())
            .collect();
        let work = || std::thread::sleep(Duration::from_millis(10));
        run_blocking(&backlog[0], None, work).await;

        assert!(!accepts(&resolver, "busy", Budget::Full, 30).await);
        assert!(accepts(&resolver, "busy", Budget::Inline, 30).await);
        assert!(accepts(&resolver, "other", Budget::Full, 30).await);
        assert!(accepts(&resolver, "busy", Budget::Full, 1_000_000).await);
    }
}
