//! A report as upstream's status.

use lintel_expr::lookup::Need;
use lintel_object::Fields;
use serde_json::{Value, json};

use super::events::{compliance_message, cut};
use super::message::{Condition, fold, state};
use super::related::fit;
use super::{Part, Planner, Report};
use crate::dialect::ocm::{ConfigurationPolicy, Interval};

const MAX_HISTORY: usize = 10;
/// For the policy with its status. etcd takes 1.5 MiB, and the rest is left for the managed fields.
const MAX_POLICY: usize = 1_300_000;
/// For the messages of all conditions together.
const MESSAGES_SIZE: usize = 300_000;

/// One write of the status.
#[derive(Debug)]
pub struct Update {
    pub status: Value,
    /// The compliance message, if an event is due: a condition, the state or the generation has
    /// changed.
    pub event: Option<String>,
    /// Whether it differs from the one before in more than `lastEvaluated`.
    pub is_news: bool,
    /// How many objects that pruning needs did not fit. The report still knows them, but a restart
    /// would not.
    pub unrecorded: usize,
}

impl Report {
    /// `relatedObjects` alone, to replace those in the status of `stored`.
    pub fn related_objects(&self, policy: &ConfigurationPolicy, stored: &Value) -> Vec<Value> {
        let rest = [
            stored.at(&["spec"]),
            stored.at(&["metadata"]),
            stored.at(&["status", "compliancyDetails"]),
        ];
        let taken: usize = rest.iter().map(|part| part.to_string().len()).sum();
        fit(self.related(policy), MAX_POLICY.saturating_sub(taken)).0
    }
}

impl Planner<'_> {
    /// The statuses to write, in order, over that of `stored`, which is the policy's document.
    /// There is more than one where a repair first reports its violation.
    pub fn updates(self, report: &Report, stored: &Value) -> Result<Vec<Update>, Need> {
        let mut updates = Vec::<Update>::new();
        for details in self.steps(report, stored.list(&["status", "compliancyDetails"])) {
            let before = updates
                .last()
                .map_or(stored.at(&["status"]), |update| &update.status);
            updates.push(self.update(report, stored, before, details)?);
        }
        Ok(updates)
    }

    /// `compliancyDetails` at each step, without their times.
    fn steps(self, report: &Report, stored: &[Value]) -> Vec<Vec<Value>> {
        let count = report.templates.len();
        let whole = match report
            .entries
            .get(&Part::POLICY)
            .map(|entry| entry.outcome())
        {
            None => return Vec::new(),
            Some(Some(fault)) => Some(fold("", fault.steps.iter().map(|note| (fault, note)))),
            Some(None) => (count == 0).then(|| Condition {
                is_compliant: true,
                reason: "No object templates".into(),
                message: format!(
                    "{} contains no object templates to check, and thus has no violations",
                    self.policy.name
                ),
            }),
        };
        if let Some(condition) = whole {
            return vec![vec![self.detail(condition, 1)]];
        }
        let stored: Vec<_> = stored.iter().take(count).map(timeless).collect();
        let mut all = Vec::new();
        for (index, template) in report.templates.iter().enumerate() {
            let mut own: Vec<_> = report
                .conditions(index, template)
                .into_iter()
                .map(|it| self.detail(it, count))
                .collect();
            // A failure that lasts is not told anew each time, step by step.
            if own
                .last()
                .is_some_and(|last| !is_compliant(last) && Some(last) == stored.get(index))
            {
                own.drain(..own.len() - 1);
            }
            all.push(own);
        }
        let last: Vec<_> = all.iter().filter_map(|own| own.last().cloned()).collect();
        let earlier = all
            .iter()
            .enumerate()
            .flat_map(|(index, own)| own.iter().rev().skip(1).rev().map(move |it| (index, it)));
        let mut steps: Vec<Vec<_>> = if earlier.clone().count() < MAX_HISTORY {
            // Templates take turns: those before it are done, and those after it are as they were.
            let step = |(index, detail)| {
                last.iter()
                    .take(index)
                    .chain([detail])
                    .chain(stored.iter().skip(index + 1))
            };
            earlier.map(|it| step(it).cloned().collect()).collect()
        } else {
            // The history would not hold them all, so the violations are told together.
            vec![all.iter().filter_map(|own| own.first().cloned()).collect()]
        };
        steps.push(last);
        steps
    }

    fn detail(
        self,
        Condition {
            is_compliant,
            reason,
            message,
        }: Condition,
        among: usize,
    ) -> Value {
        let mut message = cut(message, MESSAGES_SIZE / among);
        if *self.policy.intervals.when(is_compliant) == Interval::Never {
            message += &format!(
                ". This policy will not be evaluated again due to spec.evaluationInterval.{} being set to \"never\".",
                state(is_compliant).to_lowercase()
            );
        }
        let kind = if is_compliant {
            "notification"
        } else {
            "violation"
        };
        let mut condition = json!({"type": kind, "status": "True", "message": message});
        condition
            .map_mut(&[])
            .extend((!reason.is_empty()).then(|| ("reason".into(), reason.into())));
        json!({"Compliant": state(is_compliant), "Validity": {}, "conditions": [condition]})
    }

    fn update(
        self,
        report: &Report,
        stored: &Value,
        before: &Value,
        mut details: Vec<Value>,
    ) -> Result<Update, Need> {
        let now = self.cx.now;
        let old_details = before.list(&["compliancyDetails"]);
        let seconds = format!("{now:.0}");
        for (index, detail) in details.iter_mut().enumerate() {
            match old_details
                .get(index)
                .filter(|old| timeless(old) == *detail)
            {
                Some(old) => *detail = old.clone(),
                None => {
                    for it in conditions(detail) {
                        drop(
                            it.map_mut(&[])
                                .insert("lastTransitionTime".into(), json!(seconds)),
                        )
                    }
                }
            }
        }
        let is_deleted = !stored.at(&["metadata", "deletionTimestamp"]).is_null();
        let compliant = if is_deleted {
            "Terminating"
        } else {
            state(details.iter().all(is_compliant))
        };
        let mut status =
            json!({"compliant": compliant, "compliancyDetails": details, "lastEvaluated": seconds});
        let generation = stored.at(&["metadata"]).get("generation");
        set(&mut status, "lastEvaluatedGeneration", generation.cloned());

        let taken = [stored.at(&["spec"]), stored.at(&["metadata"]), &status]
            .map(|part| part.to_string().len());
        let (related, unrecorded) = fit(
            report.related(self.policy),
            MAX_POLICY.saturating_sub(taken.iter().sum()),
        );
        set(
            &mut status,
            "relatedObjects",
            (!related.is_empty()).then(|| related.into()),
        );

        let differs = |status: &Value, field| status.get(field) != before.get(field);
        let is_due = ["compliant", "compliancyDetails", "lastEvaluatedGeneration"]
            .iter()
            .any(|it| differs(&status, *it));
        let message = compliance_message(self, stored, &status)?;
        let mut history = before.list(&["history"]).to_vec();
        if is_due
            || history
                .first()
                .is_none_or(|latest| latest.text(&["message"]) != message)
        {
            history.insert(
                0,
                json!({"lastTimestamp": format!("{now:.6}"), "message": message}),
            );
            history.truncate(MAX_HISTORY);
        }
        set(&mut status, "history", Some(history.into()));
        let is_news = is_due || differs(&status, "history") || differs(&status, "relatedObjects");
        Ok(Update {
            status,
            event: is_due.then_some(message),
            is_news,
            unrecorded,
        })
    }
}

fn set(status: &mut Value, field: &str, value: Option<Value>) {
    status
        .map_mut(&[])
        .extend(value.map(|value| (field.into(), value)));
}

fn is_compliant(detail: &Value) -> bool {
    detail.text(&["Compliant"]) == "Compliant"
}

fn conditions(detail: &mut Value) -> impl Iterator<Item = &mut Value> {
    detail
        .get_mut("conditions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

fn timeless(detail: &Value) -> Value {
    let mut detail = detail.clone();
    for condition in conditions(&mut detail) {
        drop(condition.remove_at(&[], "lastTransitionTime"));
    }
    detail
}
