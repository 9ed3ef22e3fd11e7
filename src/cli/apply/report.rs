//! The results as one `openreports.io` ClusterReport.

use serde_json::{Value, json};

use super::Row;
use crate::engine::Status;
use crate::object::{Fields, ObjectId};

pub fn of(rows: &[Row]) -> Value {
    let seconds = jiff::Timestamp::now().as_second();
    let summary = Status::ALL.map(|status| (status.name(), rows.iter().filter(|row| row.status == status).count()));
    let mut report = json!({
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "ClusterReport",
        "metadata": {"name": "merged"},
        "source": "",
        "summary": Value::from_iter(summary),
    });
    report.map_mut(&[]).insert("results".into(), rows.iter().map(|row| result(row, seconds)).collect());
    report
}

fn result(row: &Row, seconds: i64) -> Value {
    let (finding, policy, object) = (row.finding, row.finding.policy, &row.judgement.object);
    let mut properties = finding.report_properties();
    let own_message = [format!("{}Message", row.status.name()), "message".into()].map(|key| properties.remove(&key));
    let mut resource = json!(ObjectId::of(object));
    resource.map_mut(&[]).extend((!object.uid().is_empty()).then(|| ("uid".into(), object.uid().into())));
    let mut result = json!({
        "source": finding.report_source(),
        "policy": policy.title(),
        "rule": finding.report_rule(),
        "result": row.status.name(),
        "message": own_message.into_iter().flatten().last().unwrap_or_else(|| row.message()),
        "scored": !policy.report.unscored,
        "category": policy.report.category,
        "severity": policy.report.severity,
        "timestamp": {"seconds": seconds, "nanos": 0},
        "resources": [resource],
        "properties": properties,
    });
    result.map_mut(&[]).retain(|_, value| value != "");
    result
}
