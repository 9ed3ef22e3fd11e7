//! `validate.deny`, which fails if its conditions hold.

use lintel_expr::Error;
use lintel_expr::variables::Text;

use super::fail;
use crate::eval::conditions::{self, Explanation};
use crate::eval::errors::ignore_local_error;
use crate::eval::scope::Scope;
use crate::eval::{Passed, Verdict};
use crate::model::Conditions;

pub fn evaluate(
    conditions: &Conditions,
    rule_message: &Text,
    scope: &Scope,
) -> Result<Verdict, Error> {
    let is_denied = conditions::evaluate(conditions, scope)
        .map_err(|error| error.during("failed to check deny conditions"))?;
    if !is_denied {
        return Ok(Verdict::Pass(Passed::Check));
    }

    let Explanation {
        mut messages,
        differences,
    } = conditions::explain(conditions, scope)?;
    if let Some(rule_message) = ignore_local_error(rule_message.render_message(scope))?
        && !rule_message.is_empty()
    {
        messages.insert(0, rule_message);
    }
    let message = if messages.is_empty() {
        format!("validation error: rule {} failed", scope.rule().name)
    } else {
        messages.join("; ")
    };

    Ok(fail(message, differences, scope))
}
