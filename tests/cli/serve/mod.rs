//! `lintel serve` without a cluster.

mod admission;
mod calls;
mod limits;
mod reload;
mod telemetry;
mod transport;

use serde_json::Value;

use crate::support::{admission_review, indent, one_rule_policy};

fn pod_review() -> Value {
    let pod = r#"
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          namespace: shop
        spec:
          containers:
            - {name: a, image: a}
    "#;
    admission_review(pod)
}

/// Returns a policy with one rule for Pods. `fields` holds the other fields of its spec.
fn pod_policy(name: &str, fields: &str, rule: &str) -> String {
    one_rule_policy(name, "Pod", rule) + &indent(fields, 2)
}
