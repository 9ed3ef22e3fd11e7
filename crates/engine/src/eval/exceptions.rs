//! Which PolicyExceptions apply.

use std::sync::Arc;

use lintel_expr::Error;

use super::context::unless_faulty;
use super::matching::{self, Role};
use super::scope::Scope;
use super::{Passed, Request, Skipped, Verdict, conditions};
use crate::dialect::cel::Allowance;
use crate::model::{Check, Exception, Rule, RuleBody};
use crate::trace::{Site, Topic};

/// One that is in error lifts nothing, and has no effect on the others.
pub fn applying<'e>(all: &'e [Arc<Exception>], scope: &Scope) -> Result<Vec<&'e Exception>, Error> {
    let mut applying = Vec::new();
    // Another namespace's exceptions cost a request nothing, but `explain` tells why they do not
    // count.
    let in_sight = all
        .iter()
        .filter(|it| scope.request.tracer.is_some() || is_within_confines(it, &scope.request));
    for exception in in_sight.filter(|it| it.names(scope.run.policy, scope.run.rule)) {
        scope
            .tracer()
            .inspect(|tracer| tracer.try_exception(Some(&exception.key)));
        let applies = match &exception.confined_to {
            Some(namespace) => scope
                .run
                .runtime
                .on_budget_of(namespace, || applies(exception, scope)),
            None => applies(exception, scope),
        };
        let applies = applies.inspect_err(|error| {
            if let Some(tracer) = scope.tracer() {
                let cause = if tracer.is_confidential() {
                    String::new()
                } else {
                    format!(": {error}")
                };
                let text = format!("it is in error, so it does not count{cause}");
                tracer.note(Topic::Condition, Some(false), Site::Rule, text);
            }
        });
        scope.tracer().inspect(|tracer| tracer.try_exception(None));
        if unless_faulty(applies)? == Some(true) {
            applying.push(&**exception);
        }
    }
    Ok(applying)
}

/// A Namespace is cluster-scoped, so it is outside even the exceptions that are in it.
fn is_within_confines(exception: &Exception, request: &Request) -> bool {
    exception
        .confined_to
        .as_ref()
        .is_none_or(|own| own == request.namespace() && !request.is_namespace())
}

fn applies(exception: &Exception, scope: &Scope) -> Result<bool, Error> {
    let refuse = |topic, holds, text: std::fmt::Arguments| {
        scope
            .tracer()
            .inspect(|tracer| tracer.note(topic, holds, Site::Rule, text.to_string()));
        Ok(false)
    };
    if let Some(expiry) = exception.expires.filter(|expiry| scope.cx().now >= *expiry) {
        return refuse(Topic::Expiry, None, format_args!("it ended at {expiry}"));
    }
    if let Some(own) = exception
        .confined_to
        .as_ref()
        .filter(|_| !is_within_confines(exception, &scope.request))
    {
        return refuse(
            Topic::Match,
            Some(false),
            format_args!("it counts only in its own namespace, {own}"),
        );
    }
    if let Some(allowance) = &exception.allowance {
        return super::cel::allows(allowance, scope);
    }
    // Whether it applies would tell a tenant what the rule has looked up with lintel's rights.
    let without_context = Scope::root(scope.run, scope.request, &[]);
    let scope = if exception.confined_to.is_some() && scope.run.rule.has_lookups {
        &without_context
    } else {
        scope
    };
    Ok(matching::holds(
        &exception.matches,
        Role::Exception,
        &scope.request,
        scope.cx(),
    )? && conditions::hold(&exception.conditions, scope)?)
}

/// For a `podSecurity` rule, an exception with exclusions lifts only those. One with images or
/// values leaves it to a policy that can read them, whatever other exceptions say.
pub fn lift_whole_rule(exceptions: &[&Exception], rule: &Rule) -> bool {
    let mut allowances = exceptions
        .iter()
        .filter_map(|exception| exception.allowance.as_ref());
    let reads_lists = matches!(rule.body, RuleBody::Validate(_) | RuleBody::Generate(_));
    if reads_lists && allowances.any(Allowance::has_lists) {
        return false;
    }
    let is_pod_security = matches!(&rule.body, RuleBody::Validate(validation) if matches!(validation.check, Check::PodSecurity(_)));
    exceptions
        .iter()
        .any(|exception| !is_pod_security || exception.pod_security.is_empty())
}

pub fn skip(exceptions: &[&Exception]) -> Verdict {
    let keys = exceptions
        .iter()
        .map(|exception| exception.key.clone())
        .collect();
    let foremost = exceptions
        .iter()
        .filter_map(|it| it.allowance.as_ref())
        .rev()
        .max_by_key(|it| it.priority);
    if foremost.is_some_and(|allowance| allowance.reports_pass) {
        Verdict::Pass(Passed::Excepted(keys))
    } else {
        Verdict::Skip(Skipped::Exceptions(keys))
    }
}
