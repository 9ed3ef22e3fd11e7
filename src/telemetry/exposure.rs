//! Leaves out the metrics, labels and namespaces that the metrics ConfigMap hides.
//!
//! This runs for each scrape, so it costs a request nothing, and a change loses no count.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use prometheus::proto::{Counter, Histogram, Metric, MetricFamily, MetricType};

use crate::config::metrics::MetricsSettings;

/// Returns what is to be shown of a metric, or `None` if that is nothing.
pub(super) fn expose(mut family: MetricFamily, settings: &MetricsSettings) -> Option<MetricFamily> {
    let exposure = settings.exposure(family.name());
    if exposure.is_some_and(|exposure| exposure.enabled == Some(false)) {
        return None;
    }

    let mut all_series = family.take_metric();
    all_series.retain(|series| settings.covers(label_value(series, "policy_namespace")));
    if let Some(labels) = exposure.and_then(|exposure| exposure.disabled_label_dimensions.as_ref())
    {
        all_series = without_labels(all_series, labels, family.get_field_type());
    }
    if all_series.is_empty() {
        return None;
    }
    family.set_metric(all_series);
    Some(family)
}

fn label_value<'a>(series: &'a Metric, name: &str) -> &'a str {
    let label = series.get_label().iter().find(|label| label.name() == name);
    label.map_or("", |label| label.value())
}

/// Removes labels, and merges the series that differed only in them.
fn without_labels(all_series: Vec<Metric>, names: &[String], kind: MetricType) -> Vec<Metric> {
    let mut merged = BTreeMap::new();
    for mut series in all_series {
        let mut labels = series.take_label();
        labels.retain(|label| !names.iter().any(|name| name == label.name()));
        let values: Vec<_> = labels
            .iter()
            .map(|label| label.value().to_owned())
            .collect();
        series.set_label(labels);

        match merged.entry(values) {
            Entry::Vacant(entry) => {
                entry.insert(series);
            }
            Entry::Occupied(entry) => merge(entry.into_mut(), series, kind),
        }
    }
    merged.into_values().collect()
}

/// Adds up counters and histograms. Of two gauges the larger stays, because a sum of flags or of
/// timestamps would mean nothing.
fn merge(total: &mut Metric, series: Metric, kind: MetricType) {
    match kind {
        MetricType::COUNTER => {
            let mut counter = Counter::default();
            counter.set_value(total.get_counter().get_value() + series.get_counter().get_value());
            total.set_counter(counter);
        }
        MetricType::HISTOGRAM => {
            total.set_histogram(add_histograms(
                total.get_histogram(),
                series.get_histogram(),
            ));
        }
        _ => {
            if series.get_gauge().get_value() > total.get_gauge().get_value() {
                *total = series;
            }
        }
    }
}

fn add_histograms(left: &Histogram, right: &Histogram) -> Histogram {
    let mut buckets = left.get_bucket().to_vec();
    for (bucket, other) in buckets.iter_mut().zip(right.get_bucket()) {
        bucket.set_cumulative_count(bucket.cumulative_count() + other.cumulative_count());
    }
    let mut sum = Histogram::default();
    sum.set_bucket(buckets);
    sum.set_sample_count(left.get_sample_count() + right.get_sample_count());
    sum.set_sample_sum(left.get_sample_sum() + right.get_sample_sum());
    sum
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lintel_engine::eval::Request;
    use lintel_engine::model::Phase;
    use serde_json::{Value, json};

    use super::*;
    use crate::telemetry::Metrics;

    const REVIEWS: &str = "kyverno_admission_requests_total";
    const REVIEW_SECONDS: &str = "kyverno_admission_review_duration_seconds";

    fn configure(metrics: &Metrics, data: Value) {
        let (settings, warnings) = MetricsSettings::from_config_map(&json!({"data": data}));
        assert_eq!(warnings, [""; 0]);
        metrics.configure(settings).unwrap();
    }

    fn expose_as(metrics: &Metrics, exposure: Value) {
        configure(metrics, json!({"metricsExposure": exposure.to_string()}));
    }

    fn review(metrics: &Metrics, kind: &str, namespace: &str, seconds: u64) {
        let object = json!({"kind": kind, "metadata": {"namespace": namespace}});
        let request = Request::for_existing(&object);
        metrics.count_review(
            &request,
            Phase::Validate,
            true,
            Duration::from_secs(seconds),
        );
    }

    /// Returns the lines that start with `prefix`, without it.
    fn lines(metrics: &Metrics, prefix: &str) -> Vec<String> {
        let page = metrics.render().unwrap();
        let rests = page.lines().filter_map(|line| line.strip_prefix(prefix));
        rests.map(str::to_owned).collect()
    }

    #[test]
    fn a_counter_is_disabled_under_either_of_its_names_and_loses_no_count() {
        let metrics = Metrics::new().unwrap();
        review(&metrics, "Pod", "shop", 1);
        for name in [REVIEWS, "kyverno_admission_requests"] {
            expose_as(&metrics, json!({name: {"enabled": false}}));
            assert_eq!(lines(&metrics, REVIEWS), [""; 0]);
            assert!(!lines(&metrics, REVIEW_SECONDS).is_empty());
        }

        expose_as(&metrics, json!({REVIEWS: {"enabled": true}}));
        assert!(lines(&metrics, REVIEWS)[0].ends_with("} 1"));
    }

    #[test]
    fn series_that_differ_only_in_disabled_labels_are_merged() {
        let metrics = Metrics::new().unwrap();
        let labels = [
            "resource_kind",
            "resource_request_operation",
            "request_webhook",
        ];
        let exposure = json!({
            REVIEWS: {"disabledLabelDimensions": labels},
            REVIEW_SECONDS: {"disabledLabelDimensions": labels, "bucketBoundaries": [2, 5]},
            "lintel_queue_depth": {"disabledLabelDimensions": ["controller_name"]},
        });
        expose_as(&metrics, exposure);
        review(&metrics, "Pod", "shop", 1);
        review(&metrics, "Job", "shop", 3);
        for (controller, depth) in [("a", 3), ("b", 7), ("c", 5)] {
            metrics
                .queue_depth
                .with_label_values(&[controller])
                .set(depth);
        }

        assert_eq!(lines(&metrics, REVIEWS), [r#"{request_allowed="true"} 2"#]);
        let histogram = [
            r#"_bucket{request_allowed="true",le="2"} 1"#,
            r#"_bucket{request_allowed="true",le="5"} 2"#,
            r#"_bucket{request_allowed="true",le="+Inf"} 2"#,
            r#"_sum{request_allowed="true"} 4"#,
            r#"_count{request_allowed="true"} 2"#,
        ];
        assert_eq!(lines(&metrics, REVIEW_SECONDS), histogram);
        assert_eq!(lines(&metrics, "lintel_queue_depth"), [" 7"]);
    }

    #[test]
    fn a_histogram_starts_again_only_when_its_buckets_change() {
        let metrics = Metrics::new().unwrap();
        let bucket_count = || lines(&metrics, &format!("{REVIEW_SECONDS}_bucket")).len();
        configure(&metrics, json!({"bucketBoundaries": "0.5, 1"}));
        review(&metrics, "Pod", "shop", 1);
        configure(&metrics, json!({"bucketBoundaries": "0.5,1"}));
        assert_eq!(bucket_count(), 3);

        configure(&metrics, json!({}));
        assert_eq!(bucket_count(), 0);
        review(&metrics, "Pod", "shop", 1);
        assert_eq!(bucket_count(), 19);
    }

    #[test]
    fn the_requests_and_policies_of_an_excluded_namespace_are_left_out() {
        let metrics = Metrics::new().unwrap();
        configure(&metrics, json!({"namespaces": r#"{"exclude": ["noisy"]}"#}));
        for namespace in ["noisy", "shop", ""] {
            review(&metrics, "Pod", namespace, 1);
        }
        for policy in ["noisy/p", "shop/p", "p"] {
            metrics.count_write(policy, "create");
        }

        assert!(lines(&metrics, REVIEWS)[0].ends_with("} 2"));
        let writes = lines(&metrics, "lintel_background_writes_total");
        assert_eq!(writes.len(), 2);
        assert!(!writes.concat().contains("noisy"));
    }
}
