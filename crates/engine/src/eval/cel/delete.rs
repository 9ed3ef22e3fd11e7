//! A DeletingPolicy. As in Kyverno's tests, an object that is to go passes, and one that stays
//! fails.

use lintel_expr::lookup::Need;
use serde_json::Value;

use super::all_hold;
use super::host::Inputs;
use crate::dialect::cel::{Deletion, Program};
use crate::eval::scope::Scope;
use crate::eval::{Engine, Evaluation, Failure, Finding, Passed, Request, RuleResult, Verdict};
use crate::model::{Phase, Policy};

pub fn run(program: &Program<Deletion>, scope: &Scope) -> RuleResult {
    let inputs = Inputs::new(scope, &[]);
    if all_hold(
        &program.conditions,
        &inputs.activate(&program.variables),
        scope,
    )? {
        return Ok(Some(Verdict::Pass(Passed::Deleted)));
    }
    let messages = vec!["a condition does not hold, so the object stays".into()];
    Ok(Some(Verdict::Fail(Failure {
        messages,
        differences: Vec::new(),
        disclosure: scope.disclosure(),
        properties: Vec::new(),
    })))
}

impl<'p> Engine<'p, '_> {
    /// What a DeletingPolicy makes of a stored object of the resource `plural`, if it selects it.
    /// The object is to go only if [`Finding::deletes`].
    pub fn evaluate_existing(
        self,
        policy: &'p Policy,
        plural: &str,
        object: &Value,
    ) -> Result<Option<Finding<'p>>, Need> {
        let mut request = Request::about(object);
        let mut outcome = Evaluation::default();
        request.known_plural = plural;
        self.run_policy(
            policy,
            policy.rules.iter().filter(|it| it.phase() == Phase::Delete),
            &request,
            &mut outcome,
        )?;
        Ok(outcome.findings.pop())
    }
}
