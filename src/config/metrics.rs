//! The metrics ConfigMap, in Kyverno's format.

use std::collections::BTreeMap;
use std::time::Duration;

use lintel_object::Fields;
use lintel_object::go::duration;
use serde::Deserialize;
use serde_json::Value;

use super::data::ConfigMapData;

/// Each series of a histogram holds a counter for each bucket.
const MAX_BUCKETS: usize = 100;

/// What the operator has chosen to measure and to show.
#[derive(Debug, Default)]
pub struct MetricsSettings {
    namespaces: Namespaces,
    /// `metricsRefreshInterval`: how often the counts for policies and reviews start again.
    pub refresh_interval: Option<Duration>,
    /// `bucketBoundaries`, for the histograms that have none of their own.
    buckets: Buckets,
    /// `metricsExposure`, by the name of a metric.
    exposures: BTreeMap<String, Exposure>,
}

/// Helm and Go write an empty list as null, so each field may be that.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Namespaces {
    include: Option<Vec<String>>,
    exclude: Option<Vec<String>>,
}

/// How one metric is shown.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Exposure {
    pub enabled: Option<bool>,
    pub disabled_label_dimensions: Option<Vec<String>>,
    bucket_boundaries: Option<Buckets>,
}

/// The upper bounds of a histogram's buckets, in rising order. Empty means the default.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<f64>")]
struct Buckets(Vec<f64>);

impl TryFrom<Vec<f64>> for Buckets {
    type Error = String;

    fn try_from(bounds: Vec<f64>) -> Result<Self, String> {
        let is_rising = bounds.is_sorted_by(|left, right| left < right);
        if !is_rising || bounds.len() > MAX_BUCKETS || !bounds.iter().all(|bound| bound.is_finite())
        {
            return Err(format!(
                "write up to {MAX_BUCKETS} numbers, each larger than the one before"
            ));
        }
        Ok(Self(bounds))
    }
}

impl MetricsSettings {
    /// Reads the ConfigMap, which is null if it does not exist. Also returns a warning for each
    /// value that is invalid, and therefore left at its default.
    pub fn from_config_map(config_map: &Value) -> (Self, Vec<String>) {
        let data = ConfigMapData(config_map.at(&["data"]));
        let mut warnings = Vec::new();
        let settings = Self {
            namespaces: data.json("namespaces", &mut warnings),
            refresh_interval: data.parse("metricsRefreshInterval", parse_interval, &mut warnings),
            buckets: data.parse("bucketBoundaries", parse_buckets, &mut warnings),
            exposures: data.json("metricsExposure", &mut warnings),
        };
        (settings, warnings)
    }

    /// Whether the requests and the policies of a namespace are measured. Those of the whole
    /// cluster, whose namespace is empty or `-`, always are.
    pub fn covers(&self, namespace: &str) -> bool {
        let include = self.namespaces.include.as_deref().unwrap_or_default();
        let exclude = self.namespaces.exclude.as_deref().unwrap_or_default();
        let is_in = |names: &[String]| names.iter().any(|name| name == namespace);
        matches!(namespace, "" | "-") || (!is_in(exclude) && (include.is_empty() || is_in(include)))
    }

    /// Returns the entry for a metric. It may name a counter without `_total`, as Kyverno's do.
    pub fn exposure(&self, metric: &str) -> Option<&Exposure> {
        let short_name = || self.exposures.get(metric.strip_suffix("_total")?);
        self.exposures.get(metric).or_else(short_name)
    }

    /// Returns the buckets of a histogram, or `None` for the default ones.
    pub fn buckets(&self, metric: &str) -> Option<&[f64]> {
        let own = self
            .exposure(metric)
            .and_then(|exposure| exposure.bucket_boundaries.as_ref());
        let candidates = own.into_iter().chain([&self.buckets]);
        candidates
            .map(|buckets| buckets.0.as_slice())
            .find(|bounds| !bounds.is_empty())
    }
}

fn parse_interval(text: &str) -> Result<Option<Duration>, String> {
    match duration::Duration::parse(text) {
        Some(duration::Duration(0)) => Ok(None),
        Some(duration::Duration(nanoseconds)) if nanoseconds >= duration::SECOND => {
            Ok(Some(Duration::from_nanos(nanoseconds.unsigned_abs())))
        }
        _ => Err("write 0, or a duration of a second or more, such as 24h".into()),
    }
}

fn parse_buckets(text: &str) -> Result<Buckets, String> {
    let mut bounds = Vec::new();
    for word in text.split(',').map(str::trim) {
        let bound = word.parse();
        bounds.push(bound.map_err(|_| format!("{word:?} is not a number"))?);
    }
    bounds.try_into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(data: Value) -> (MetricsSettings, Vec<String>) {
        MetricsSettings::from_config_map(&json!({"data": data}))
    }

    #[test]
    fn an_excluded_namespace_stays_out_even_if_it_is_included() {
        let namespaces = r#"{"include": ["shop", "noisy"], "exclude": ["noisy"]}"#;
        let (settings, _) = read(json!({"namespaces": namespaces}));
        let covered = ["shop", "noisy", "other", "", "-"].map(|name| settings.covers(name));
        assert_eq!(covered, [true, false, false, true, true]);
    }

    #[test]
    fn a_histograms_own_buckets_override_the_shared_ones() {
        let (settings, _) = read(json!({
            "bucketBoundaries": "1, 2",
            "metricsExposure": r#"{"own": {"bucketBoundaries": [3]}, "none": {"bucketBoundaries": []}}"#,
        }));
        assert_eq!(settings.buckets("own").unwrap(), [3.0]);
        assert_eq!(settings.buckets("none").unwrap(), [1.0, 2.0]);
    }

    #[test]
    fn an_invalid_value_gives_a_warning_and_is_left_at_its_default() {
        let cases = [
            ("namespaces", r#"{"excluded": ["a"]}"#),
            ("metricsRefreshInterval", "1ms"),
            ("metricsRefreshInterval", "daily"),
            ("bucketBoundaries", "2, 1"),
            ("bucketBoundaries", "1, one"),
            ("bucketBoundaries", "NaN"),
            ("metricsExposure", r#"{"m": {"bucketBoundaries": [1, 1]}}"#),
        ];
        for (key, value) in cases {
            let (settings, warnings) = read(json!({key: value}));
            assert!(warnings[0].starts_with(&format!("{key} is ignored")));
            assert!(settings.covers("a"));
            assert_eq!(settings.refresh_interval, None);
            assert_eq!(settings.buckets("m"), None);
        }
    }
}
