//! Finds the PolicyExceptions that apply to a rule and a request.
//!
//! An exception can be *confined* to the namespace that it is stored in. Its author is then a
//! tenant, who must not be able to affect other namespaces or read the rule's lookups.

use std::sync::Arc;

use lintel_expr::Error;

use super::errors::ignore_local_error;
use super::matching::{self, Block};
use super::scope::Scope;
use super::{Passed, Request, Skipped, Verdict, cel, conditions};
use crate::model::{CelException, Check, Exception, Rule, RuleBody};
use crate::trace::{Site, Topic, Tracer};

/// An exception whose conditions have an error does not apply, and does not affect the others.
pub fn find_applicable<'e>(
    exceptions: &'e [Arc<Exception>],
    scope: &Scope,
) -> Result<Vec<&'e Exception>, Error> {
    let mut applicable = Vec::new();
    for exception in exceptions {
        // The exceptions of other namespaces must cost a request nothing. They are only evaluated
        // for `lintel explain`, which says why they do not apply.
        if scope.request.tracer.is_none() && !covers_namespace(exception, &scope.request) {
            continue;
        }
        if !exception.names(scope.policy(), scope.rule()) {
            continue;
        }

        if let Some(tracer) = scope.tracer() {
            tracer.begin_exception(&exception.key);
        }
        let result = match &exception.confined_to {
            Some(namespace) => scope
                .runtime()
                .on_budget_of(namespace, || applies(exception, scope)),
            None => applies(exception, scope),
        };
        if let Some(tracer) = scope.tracer() {
            if let Err(error) = &result {
                trace_error(tracer, error);
            }
            tracer.end_exception();
        }

        if ignore_local_error(result)? == Some(true) {
            applicable.push(&**exception);
        }
    }
    Ok(applicable)
}

fn trace_error(tracer: &Tracer, error: &Error) {
    let cause = if tracer.is_confidential() {
        String::new()
    } else {
        format!(": {error}")
    };
    let text = format!("it is in error, so it does not count{cause}");
    tracer.record(Topic::Condition, Some(false), Site::Rule, text);
}

/// A Namespace object is cluster-scoped, so even the exceptions confined to it do not cover it.
fn covers_namespace(exception: &Exception, request: &Request) -> bool {
    match &exception.confined_to {
        Some(own) => own == request.namespace() && !request.is_namespace(),
        None => true,
    }
}

fn applies(exception: &Exception, scope: &Scope) -> Result<bool, Error> {
    if let Some(expiry) = exception.expires
        && scope.cx().now >= expiry
    {
        if let Some(tracer) = scope.tracer() {
            tracer.record(
                Topic::Expiry,
                None,
                Site::Rule,
                format!("it ended at {expiry}"),
            );
        }
        return Ok(false);
    }
    if let Some(own) = &exception.confined_to
        && !covers_namespace(exception, &scope.request)
    {
        if let Some(tracer) = scope.tracer() {
            let text = format!("it counts only in its own namespace, {own}");
            tracer.record(Topic::Match, Some(false), Site::Rule, text);
        }
        return Ok(false);
    }
    if let Some(allowance) = &exception.allowance {
        return cel::exception_matches(allowance, scope);
    }

    // A tenant's conditions do not see the rule's context if it has lookups. Otherwise the tenant
    // could learn what lintel looked up with its own permissions, from whether the exception
    // applies.
    let without_context = Scope::root(scope.run, scope.request, &[]);
    let scope = if exception.confined_to.is_some() && scope.rule().has_lookups {
        &without_context
    } else {
        scope
    };
    let request = &scope.request;
    Ok(
        matching::filters_match(&exception.matches, Block::Exception, request, scope.cx())?
            && conditions::evaluate(&exception.conditions, scope)?,
    )
}

/// Whether the applicable exceptions exempt the request from the whole rule. Two kinds do less:
///
/// - An exception with `images` or `allowedValues` passes those lists to a rule that can read them.
/// - An exception with `podSecurity` controls exempts only those controls of a `podSecurity` rule.
pub fn exempt_whole_rule(exceptions: &[&Exception], rule: &Rule) -> bool {
    let reads_lists = !matches!(rule.body, RuleBody::Delete(_))
        && !matches!(rule.check(), Some(Check::ImagesInCel(_)));
    let is_pod_security = matches!(rule.check(), Some(Check::PodSecurity(_)));
    exceptions
        .iter()
        .any(|exception| match &exception.allowance {
            Some(allowance) => !reads_lists || !allowance.has_lists(),
            None => !is_pod_security || exception.pod_security.is_empty(),
        })
}

/// The verdict of an exempted rule. It is a skip, unless the exception with the highest priority
/// has `reportResult: pass`. Among equal priorities, the first exception decides. An image that was
/// not verified never passes.
pub fn verdict(exceptions: &[&Exception], rule: &Rule) -> Verdict {
    let keys = exceptions
        .iter()
        .map(|exception| exception.key.clone())
        .collect();
    let deciding = allowances(exceptions)
        .rev()
        .max_by_key(|allowance| allowance.priority);
    let is_for_images = matches!(rule.check(), Some(Check::ImagesInCel(_)));
    if deciding.is_some_and(|allowance| allowance.reports_pass) && !is_for_images {
        Verdict::Pass(Passed::Excepted(keys))
    } else {
        Verdict::Skip(Skipped::Exceptions(keys))
    }
}

/// The CEL parts of the exceptions that have one.
pub fn allowances<'e>(
    exceptions: &'e [&'e Exception],
) -> impl DoubleEndedIterator<Item = &'e CelException> {
    exceptions
        .iter()
        .filter_map(|exception| exception.allowance.as_ref())
}
