//! Whether a cleanup policy wants a stored object deleted.

use super::scope::{Binding, Run, Scope};
use super::{Request, conditions, matching};
use crate::expr::Error;
use crate::facts::{Facts, Need};
use crate::policy::Policy;

/// An error spares the object.
pub fn condemns(policy: &Policy, request: &Request, facts: &Facts) -> Result<Result<bool, String>, Need> {
    let judge = |rule| {
        let run = Run::new(policy, rule, facts);
        let root = Scope::root(&run, *request, &[]);
        let scope = root.child(Binding::Target(request.object), &rule.guard.context);
        Ok(matching::selects(policy, rule, request, facts)? && conditions::hold(&rule.guard.preconditions, &scope)?)
    };
    match policy.rules.first().map_or(Ok(false), judge) {
        Err(Error::Need(need)) => Err(need),
        judged => Ok(judged.map_err(|error| error.to_string())),
    }
}
