//! Whether a cleanup policy or a DeletingPolicy wants a stored object deleted.

use lintel_expr::Error;
use lintel_expr::lookup::Need;

use super::scope::{Binding, RuleRun, Scope};
use super::{Engine, Passed, Request, Verdict, conditions, matching};
use crate::model::Policy;

impl<'p> Engine<'p, '_> {
    /// An error spares the object.
    pub fn should_delete(
        self,
        policy: &'p Policy,
        request: &Request,
    ) -> Result<Result<bool, String>, Need> {
        if policy.dialect.is_cel() {
            return Ok(
                match self
                    .evaluate_existing(policy, &request.plural(), request.object)?
                    .map(|it| it.verdict)
                {
                    Some(Verdict::Error(cause)) => Err(cause),
                    verdict => Ok(verdict == Some(Verdict::Pass(Passed::Deleted))),
                },
            );
        }
        let judge = |rule| {
            let run = RuleRun::new(policy, rule, self.cx);
            let root = Scope::root(&run, *request, &[]);
            let scope = root.child(Binding::Target(request.object), &rule.guard.context);
            let screened = |error| run.runtime.secrets.screen_rule_error(error);
            Ok(matching::selects(policy, rule, request, self.cx)?
                && conditions::hold(&rule.guard.preconditions, &scope).map_err(screened)?)
        };
        match policy.rules.first().map_or(Ok(false), judge) {
            Err(Error::Need(need)) => Err(need),
            judged => Ok(judged.map_err(|error| error.to_string())),
        }
    }
}
