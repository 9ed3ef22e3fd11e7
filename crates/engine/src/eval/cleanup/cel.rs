//! The conditions of a DeletingPolicy.

use crate::eval::cel::{self, Inputs};
use crate::eval::scope::Scope;
use crate::eval::{Failure, Passed, RuleResult, Verdict};
use crate::model::cel::{Deletion, Program};

/// As in Kyverno's tests, an object that should be deleted passes, and one that is kept fails.
pub fn evaluate(program: &Program<Deletion>, scope: &Scope) -> RuleResult {
    let inputs = Inputs::new(scope, &[]);
    let activation = inputs.activate(&program.variables);
    if cel::all_hold(&program.conditions, &activation, scope)? {
        return Ok(Some(Verdict::Pass(Passed::Deleted)));
    }
    let message = "a condition does not hold, so the object stays".into();
    Ok(Some(Verdict::Fail(Failure::new(
        message,
        scope.disclosure(),
    ))))
}
