//! Runs rules again until they need nothing more, each time on a thread that suits how long they
//! take.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use lintel_engine::model::{Policy, PolicySet};
use lintel_expr::lookup::{Fetch, Found, Lookup, LookupError, Need, Scheduler, resolve};
use lintel_expr::memory::{Reservation, Tenant};
use lintel_expr::{Budget, EvalContext};

use super::Resolver;
use super::lanes::{Lanes, Place};

const MAX_LOOKUPS: usize = 1_000;

/// The work could not be done before its deadline.
#[derive(Debug)]
pub struct Busy;

/// Who wrote the policies and exceptions that are evaluated. Of two, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Authors {
    Cluster,
    /// Not all that a rule does is counted in steps, so a tenant's rules never run on a thread that
    /// others share.
    Tenant,
}

impl Authors {
    pub fn of(policy: &Policy) -> Self {
        if policy.namespace.is_some() {
            Self::Tenant
        } else {
            Self::Cluster
        }
    }

    /// A confined exception puts a tenant's conditions into the cluster's rules, for the objects of
    /// its namespace.
    pub fn of_exceptions(set: &PolicySet, namespace: &str) -> Self {
        if set.has_confined_exceptions(namespace) {
            Self::Tenant
        } else {
            Self::Cluster
        }
    }
}

/// Where work runs that must not hold up the threads which serve requests.
pub struct Threads {
    /// Each may hold all the memory of one rule, so their number does not grow with the cores.
    slow: Lanes,
    /// For tenants' own policies, until they prove slow.
    tenant: Lanes,
}

impl Default for Threads {
    fn default() -> Self {
        Self {
            slow: Lanes::new(3, 1),
            tenant: Lanes::new(16, 2),
        }
    }
}

impl Resolver {
    /// Runs `evaluate` until it has what it needs. It always ends: what cannot be had in time
    /// becomes a failed lookup, and a rule that starts after the deadline an error.
    pub async fn resolve<T>(
        &self,
        cx: &mut EvalContext,
        evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
    ) -> T {
        self.resolve_for(Authors::Cluster, cx, evaluate).await
    }

    pub async fn resolve_for<T>(
        &self,
        authors: Authors,
        cx: &mut EvalContext,
        evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
    ) -> T {
        let source = Limited::new(self, cx);
        let Ok(result) = resolve(
            cx,
            &source,
            &Queueing {
                resolver: self,
                authors,
            },
            evaluate,
        )
        .await;
        result
    }

    /// The same for a request, which is better refused at once than kept waiting until it times
    /// out. That can happen only as it proves slow: later, its wait and the work that it has had
    /// would be wasted.
    pub async fn try_resolve<T>(
        &self,
        authors: Authors,
        cx: &mut EvalContext,
        evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
    ) -> Result<T, Busy> {
        let source = Limited::new(self, cx);
        let scheduler = Shedding(Queueing {
            resolver: self,
            authors,
        });
        resolve(cx, &source, &scheduler, evaluate).await
    }

    /// Refuses only if the tenant's own backlog would outlast the deadline.
    pub fn join_slow_line(
        &self,
        tenant: &Tenant,
        deadline: Option<Instant>,
    ) -> Result<Place<'_>, Busy> {
        let place = self.threads.slow.join(tenant);
        let time_left = deadline.map_or(Duration::MAX, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        });
        if place.expected_wait() > time_left {
            Err(Busy)
        } else {
            Ok(place)
        }
    }

    /// Runs the cluster's quick background work where it is, and its slow work where it holds up no
    /// request.
    pub async fn run<T>(
        &self,
        is_slow: bool,
        deadline: Option<Instant>,
        work: impl FnOnce() -> T,
    ) -> T {
        if is_slow {
            in_turn(&self.threads.slow.join(&Tenant::Cluster), deadline, work).await
        } else {
            work()
        }
    }
}

/// Runs each round on a thread that suits it, and waits for a turn however long that takes.
struct Queueing<'a> {
    resolver: &'a Resolver,
    authors: Authors,
}

impl Scheduler for Queueing<'_> {
    type Refusal = Infallible;

    async fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> T {
        let threads = &self.resolver.threads;
        let lanes = match (cx.budget, self.authors) {
            (Budget::Inline, Authors::Cluster) => return round(),
            (Budget::Inline, Authors::Tenant) => &threads.tenant,
            (Budget::Full, _) => &threads.slow,
        };
        in_turn(&lanes.join(cx.memory.tenant()), cx.deadline, round).await
    }
}

/// Like [`Queueing`], but refuses slow work whose turn would come after its deadline.
struct Shedding<'a>(Queueing<'a>);

impl Scheduler for Shedding<'_> {
    type Refusal = Busy;

    fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> impl Future<Output = T> {
        self.0.run(cx, round)
    }

    fn accept_slow_work(&self, cx: &EvalContext) -> Result<(), Busy> {
        self.0
            .resolver
            .join_slow_line(cx.memory.tenant(), cx.deadline)?;
        Ok(())
    }
}

/// Fetches through a [`Resolver`], within one request's limits on the number and time of lookups.
struct Limited<'a> {
    resolver: &'a Resolver,
    started: AtomicUsize,
    /// Lookups give up early enough that all rules can still be evaluated afterwards.
    deadline: Option<Instant>,
}

impl<'a> Limited<'a> {
    fn new(resolver: &'a Resolver, cx: &EvalContext) -> Self {
        let early =
            |deadline: Instant| deadline - deadline.saturating_duration_since(Instant::now()) / 8;
        Self {
            resolver,
            started: AtomicUsize::new(0),
            deadline: cx.deadline.map(early),
        }
    }
}

impl Fetch for Limited<'_> {
    async fn fetch(&self, lookup: &Lookup, cx: &EvalContext) -> Result<Found, LookupError> {
        if self.started.fetch_add(1, Ordering::Relaxed) >= MAX_LOOKUPS {
            return Err(LookupError::TooMany { limit: MAX_LOOKUPS });
        }
        let start = Instant::now();
        let found = match before(self.deadline, self.resolver.fetch(lookup, cx)).await {
            Some(found) => found.map_err(LookupError::failed),
            None => Err(LookupError::DeadlineExceeded),
        };
        let labels = [lookup.kind(), if found.is_ok() { "ok" } else { "error" }];
        self.resolver
            .metrics
            .lookup_seconds
            .with_label_values(&labels)
            .observe(start.elapsed().as_secs_f64());
        found
    }
}

/// Work whose turn does not come by its deadline runs without one, as its rules then end at once in
/// errors.
pub async fn in_turn<T>(
    place: &Place<'_>,
    deadline: Option<Instant>,
    work: impl FnOnce() -> T,
) -> T {
    let _turn = before(deadline, place.turn()).await;
    tokio::task::block_in_place(work)
}

/// Waits for the memory that a request takes once it is parsed.
pub async fn make_room(
    reservation: &mut Reservation,
    bytes: usize,
    deadline: Instant,
) -> Result<(), Busy> {
    super::answers::resize_by(reservation, bytes, deadline)
        .await
        .map_err(|_| Busy)
}

async fn before<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Option<T> {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline.into(), work).await.ok(),
        None => Some(work.await),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use lintel_engine::dialect;
    use lintel_object::yaml;
    use tokio::sync::watch;

    use super::*;
    use crate::lookups::Outbound;
    use crate::telemetry::Metrics;

    #[test]
    fn a_confined_exception_makes_the_rules_of_its_namespace_a_tenants() {
        let document = "
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: e, namespace: shop}
spec: {policyRefs: [{kind: ValidatingPolicy, name: p}]}";
        let authors_in = |namespace: &str, confined_to: Option<&str>| {
            let mut exception =
                dialect::compile_exception(&yaml::parse(document).unwrap()).unwrap();
            exception.confined_to = confined_to.map(Into::into);
            Authors::of_exceptions(
                &PolicySet::new(Vec::new(), vec![exception.into()]),
                namespace,
            )
        };
        assert_eq!(
            authors_in("shop", Some("shop")).max(Authors::Cluster),
            Authors::Tenant
        );
        assert_eq!(authors_in("other", Some("shop")), Authors::Cluster);
        assert_eq!(authors_in("shop", None), Authors::Cluster);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_slow_request_is_refused_only_if_its_own_tenants_backlog_outlasts_its_deadline() {
        let settings = watch::channel(Arc::default()).1;
        let resolver = Resolver::new(
            None,
            Outbound::default(),
            settings,
            Metrics::new().unwrap().into(),
        );
        let is_served = async |namespace: &str, is_slow: bool, seconds: u64| {
            let tenant = Tenant::of_namespace(namespace);
            let mut cx =
                resolver.eval_context(tenant, Instant::now(), Duration::from_secs(seconds));
            let evaluate = |cx: &EvalContext| {
                Need {
                    budget: if is_slow && cx.budget == Budget::Inline {
                        Budget::Full
                    } else {
                        Budget::Inline
                    },
                    ..Need::default()
                }
                .or(())
            };
            resolver
                .try_resolve(Authors::Cluster, &mut cx, evaluate)
                .await
                .is_ok()
        };
        // At least 100 seconds of work.
        let busy = Tenant::of_namespace("busy");
        let backlog: Vec<_> = (0..10_000)
            .map(|_| resolver.join_slow_line(&busy, None).unwrap())
            .collect();
        in_turn(&backlog[0], None, || {
            std::thread::sleep(Duration::from_millis(10))
        })
        .await;

        assert!(!is_served("busy", true, 30).await);
        assert!(is_served("busy", false, 30).await);
        assert!(is_served("other", true, 30).await);
        assert!(is_served("busy", true, 1_000_000).await);
    }
}
