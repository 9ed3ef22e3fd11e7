//! The results as one `openreports.io` ClusterReport.

use jiff::Timestamp;
use lintel_engine::report;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::rows::ResultRow;

pub fn build(rows: &[ResultRow]) -> Value {
    let now = Timestamp::now();
    let results: Vec<_> = rows.iter().map(|row| build_result(row, now)).collect();
    let mut report = json!({
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "ClusterReport",
        "metadata": {"name": "merged"},
        "source": "",
        "summary": report::summary(results.iter()),
    });
    // Inserted separately, because `json!` would copy the results.
    report.map_mut(&[]).insert("results".into(), results.into());
    report
}

fn build_result(row: &ResultRow, now: Timestamp) -> Value {
    let object = row.object();
    let mut resource = json!(ObjectId::from_object(object));
    if !object.uid().is_empty() {
        resource
            .map_mut(&[])
            .insert("uid".into(), object.uid().into());
    }
    let mut result = report::to_result_with(row.finding, row.status, row.message(), now);
    result
        .map_mut(&[])
        .insert("resources".into(), json!([resource]));
    result
}
