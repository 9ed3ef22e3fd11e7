//! The results as one `openreports.io` ClusterReport.

use jiff::Timestamp;
use lintel_engine::report;
use lintel_object::{Fields, ObjectId};
use serde_json::{Value, json};

use super::Row;

pub fn of(rows: &[Row]) -> Value {
    let now = Timestamp::now();
    let results: Vec<_> = rows.iter().map(|row| result(row, now)).collect();
    let mut report = json!({
        "apiVersion": "openreports.io/v1alpha1",
        "kind": "ClusterReport",
        "metadata": {"name": "merged"},
        "source": "",
        "summary": report::summary(results.iter()),
    });
    report.map_mut(&[]).insert("results".into(), results.into());
    report
}

fn result(row: &Row, now: Timestamp) -> Value {
    let object = &row.judgement.object;
    let mut resource = json!(ObjectId::from_object(object));
    resource
        .map_mut(&[])
        .extend((!object.uid().is_empty()).then(|| ("uid".into(), object.uid().into())));
    let mut result = report::result_as(row.finding, row.status, row.message(), now);
    result
        .map_mut(&[])
        .insert("resources".into(), json!([resource]));
    result
}
