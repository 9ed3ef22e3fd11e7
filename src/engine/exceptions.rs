//! Which PolicyExceptions apply.

use std::sync::Arc;

use super::context::unless_faulty;
use super::matching::{self, Role};
use super::scope::Scope;
use super::{Skipped, Verdict, conditions};
use crate::expr::Error;
use crate::policy::{Body, Check, Exception, Rule};

/// As in Kyverno, an error in one voids them all, so a broken exception lifts nothing.
pub fn applying<'e>(all: &'e [Arc<Exception>], scope: &Scope) -> Result<Vec<&'e Exception>, Error> {
    let (mut applying, facts) = (Vec::new(), scope.facts());
    let is_current = |exception: &Exception| {
        exception.expires.is_none_or(|expiry| facts.now < expiry)
            && exception.confined_to.as_ref().is_none_or(|own| own == scope.request.namespace())
    };
    for exception in all.iter().filter(|it| it.names(scope.run.policy, scope.run.rule) && is_current(it)) {
        let applies = matching::holds(&exception.matches, Role::Exception, &scope.request, facts)
            .and_then(|matches| Ok(matches && conditions::hold(&exception.conditions, scope)?));
        match unless_faulty(applies)? {
            Some(true) => applying.push(&**exception),
            Some(false) => {}
            None => return Ok(Vec::new()),
        }
    }
    Ok(applying)
}

/// For a `podSecurity` rule, an exception with exclusions lifts only those.
pub fn lift_whole_rule(exceptions: &[&Exception], rule: &Rule) -> bool {
    let is_pod_security =
        matches!(&rule.body, Body::Validate(validation) if matches!(validation.check, Check::PodSecurity(_)));
    exceptions.iter().any(|exception| !is_pod_security || exception.pod_security.is_empty())
}

pub fn skip(exceptions: &[&Exception]) -> Verdict {
    Verdict::Skip(Skipped::Exceptions(exceptions.iter().map(|exception| exception.key.clone()).collect()))
}
