//! The loop that evaluates, fetches what the evaluation needs, and evaluates again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::ready;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use futures::{StreamExt, stream};

use super::{Answer, Found, Lookup, LookupError};
use crate::{Budget, EvalContext};

/// What an evaluation needs before it can finish.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Need {
    pub lookups: BTreeSet<Lookup>,
    /// [`Budget::Full`] if a rule ran out of its inline budget.
    pub budget: Budget,
}

impl Need {
    pub fn add(&mut self, other: Self) {
        self.lookups.extend(other.lookups);
        self.budget = self.budget.max(other.budget);
    }

    /// Returns `value` if nothing is needed, and otherwise the need.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.lookups.is_empty() && self.budget == Budget::Inline {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

/// A source of answers to lookups, such as a cluster or a set of files.
pub trait Fetch {
    /// How many lookups of one round are fetched at the same time.
    const CONCURRENCY: usize = 8;

    /// Fetches one answer, and counts its memory against the account of `cx`.
    fn fetch(
        &self,
        lookup: &Lookup,
        cx: &EvalContext,
    ) -> impl Future<Output = Result<Found, LookupError>>;
}

/// Decides on which thread each round of evaluation runs.
pub trait Scheduler {
    /// Why slow work may be turned away.
    type Refusal;

    fn run<T>(&self, cx: &EvalContext, round: impl FnOnce() -> T) -> impl Future<Output = T>;

    /// Called once, when the work turns out to need the full budget.
    fn accept_slow_work(&self, _cx: &EvalContext) -> Result<(), Self::Refusal> {
        Ok(())
    }
}

/// A [`Scheduler`] that runs every round where it is.
pub struct CurrentThread;

impl Scheduler for CurrentThread {
    type Refusal = Infallible;

    async fn run<T>(&self, _: &EvalContext, round: impl FnOnce() -> T) -> T {
        round()
    }
}

/// Calls `evaluate` until it needs nothing more, and fetches its lookups in between.
///
/// The loop ends because each round either answers every lookup that was asked for, if only with an
/// error, or raises the budget.
pub async fn resolve<F: Fetch, S: Scheduler, T>(
    cx: &mut EvalContext,
    source: &F,
    scheduler: &S,
    mut evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
) -> Result<T, S::Refusal> {
    loop {
        let retained_before = cx.memory.retained();
        let need = match scheduler.run(cx, || evaluate(cx)).await {
            Ok(result) => return Ok(result),
            Err(need) => need,
        };

        // The round's findings have been dropped. Only the lookups that it asked for stay.
        let asked_bytes: usize = need.lookups.iter().map(Lookup::footprint).sum();
        cx.memory.retain_only(retained_before + asked_bytes);
        let has_proved_slow = need.budget > cx.budget;
        cx.budget = cx.budget.max(need.budget);

        let shared = &*cx;
        let fetched: Vec<_> = stream::iter(need.lookups)
            .map(|lookup| async move { (source.fetch(&lookup, shared).await, lookup) })
            .buffer_unordered(F::CONCURRENCY)
            .collect()
            .await;
        for (found, lookup) in fetched {
            cx.lookups.insert_found(lookup, found);
        }
        if has_proved_slow {
            scheduler.accept_slow_work(cx)?;
        }
    }
}

/// [`resolve`] for callers without an async runtime.
pub fn resolve_blocking<T>(
    cx: &mut EvalContext,
    answer: impl Fn(&Lookup) -> Answer,
    evaluate: impl FnMut(&EvalContext) -> Result<T, Need>,
) -> T {
    let source = Blocking(answer);
    let mut resolving = pin!(resolve(cx, &source, &CurrentThread, evaluate));
    // Nothing in it ever waits, so it needs no waker. It is pending only when it yields.
    loop {
        let mut task = Context::from_waker(Waker::noop());
        if let Poll::Ready(Ok(result)) = resolving.as_mut().poll(&mut task) {
            return result;
        }
    }
}

struct Blocking<F>(F);

impl<F: Fn(&Lookup) -> Answer> Fetch for Blocking<F> {
    const CONCURRENCY: usize = 1;

    fn fetch(
        &self,
        lookup: &Lookup,
        _: &EvalContext,
    ) -> impl Future<Output = Result<Found, LookupError>> {
        ready(self.0(lookup).map(Found::from))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use jiff::Timestamp;
    use serde_json::json;

    use super::*;

    fn global(name: &str) -> Lookup {
        Lookup::Global(name.into())
    }

    fn context() -> EvalContext {
        EvalContext::at(Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_lookup_that_depends_on_another_is_fetched_in_the_next_round() {
        let fetched = RefCell::new(Vec::new());
        let answer = |lookup: &Lookup| {
            fetched.borrow_mut().push(lookup.clone());
            Ok(json!("second").into())
        };
        let mut rounds = 0;
        resolve_blocking(&mut context(), answer, |cx| {
            rounds += 1;
            let name = cx.lookups.get(global("first"))?.clone().unwrap();
            cx.lookups.get(global(name.as_str().unwrap())).map(drop)
        });
        assert_eq!(rounds, 3);
        assert_eq!(fetched.into_inner(), [global("first"), global("second")]);
    }

    #[test]
    fn a_failed_lookup_is_an_answer_and_ends_the_loop() {
        let answer = resolve_blocking(
            &mut context(),
            |_| Err(LookupError::DeadlineExceeded),
            |cx| cx.lookups.get(global("entry")).cloned(),
        );
        assert_eq!(answer, Err(LookupError::DeadlineExceeded));
    }

    #[test]
    fn a_rule_that_outgrows_the_inline_budget_is_evaluated_again_with_the_full_one() {
        let mut budgets = Vec::new();
        let evaluate = |cx: &EvalContext| {
            budgets.push(cx.budget);
            match cx.budget {
                Budget::Full => Ok(()),
                Budget::Inline => Err(Need {
                    budget: Budget::Full,
                    ..Need::default()
                }),
            }
        };
        resolve_blocking(&mut context(), |_| panic!("no lookup"), evaluate);
        assert_eq!(budgets, [Budget::Inline, Budget::Full]);
    }
}
