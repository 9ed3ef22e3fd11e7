//! Helpers for registering metrics and removing their series.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use prometheus::proto::MetricFamily;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge,
    IntGaugeVec, Opts, Result,
};

use crate::config::metrics::MetricsSettings;
use crate::k8s::Locked;

/// Kyverno's buckets, preceded by three for durations of a millisecond or less.
const BUCKET_SECONDS: [f64; 18] = [
    0.0001, 0.0005, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0,
    20.0, 25.0, 30.0,
];

/// A histogram whose buckets can be changed while it is in use.
pub struct Histogram {
    series: ArcSwap<HistogramVec>,
    options: Locked<HistogramOpts>,
    labels: Vec<&'static str>,
}

impl Histogram {
    pub fn series(&self) -> Guard<Arc<HistogramVec>> {
        self.series.load()
    }
}

/// A Prometheus registry whose methods each create and register a metric.
#[derive(Default)]
pub struct Registry(prometheus::Registry);

impl Registry {
    pub fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntCounterVec> {
        self.register(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    pub fn float_counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<CounterVec> {
        self.register(CounterVec::new(Opts::new(name, help), labels)?)
    }

    pub fn unlabeled_counter(&self, name: &str, help: &str) -> Result<IntCounter> {
        self.register(IntCounter::new(name, help)?)
    }

    pub fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<IntGaugeVec> {
        self.register(IntGaugeVec::new(Opts::new(name, help), labels)?)
    }

    pub fn float_gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        self.register(GaugeVec::new(Opts::new(name, help), labels)?)
    }

    pub fn unlabeled_gauge(&self, name: &str, help: &str) -> Result<IntGauge> {
        self.register(IntGauge::new(name, help)?)
    }

    /// Registers a histogram of durations in seconds.
    pub fn histogram(&self, name: &str, help: &str, labels: &[&'static str]) -> Result<Histogram> {
        let options = HistogramOpts::new(name, help).buckets(BUCKET_SECONDS.into());
        let series = self.register(HistogramVec::new(options.clone(), labels)?)?;
        Ok(Histogram {
            series: ArcSwap::from_pointee(series),
            options: Locked::new(options),
            labels: labels.into(),
        })
    }

    /// Gives a histogram the buckets that `settings` ask for. If they are other than before, it
    /// loses its counts.
    pub fn set_buckets(&self, histogram: &Histogram, settings: &MetricsSettings) -> Result<()> {
        let mut options = histogram.options.lock();
        let name = &options.common_opts.name;
        let buckets = settings.buckets(name).unwrap_or(&BUCKET_SECONDS);
        if options.buckets == buckets {
            return Ok(());
        }

        options.buckets = buckets.into();
        let series = HistogramVec::new(options.clone(), &histogram.labels)?;
        // The registry finds a metric by its name and labels, which the old one shares.
        self.0.unregister(Box::new(series.clone()))?;
        histogram.series.store(self.register(series)?.into());
        Ok(())
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.0.gather()
    }

    fn register<M: Collector + Clone + 'static>(&self, metric: M) -> Result<M> {
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }
}

/// Removes the outdated series of a metric. For each series, `is_outdated` gets the values of the
/// labels in `label_names`.
pub fn forget_series<B: MetricVecBuilder, const N: usize>(
    metric: &MetricVec<B>,
    label_names: [&str; N],
    is_outdated: impl Fn([&str; N]) -> bool,
) {
    for family in metric.collect() {
        for series in family.get_metric() {
            let labels: HashMap<_, _> = series
                .get_label()
                .iter()
                .map(|label| (label.name(), label.value()))
                .collect();
            let values = label_names.map(|name| labels.get(name).copied().unwrap_or_default());
            if is_outdated(values) {
                let _already_gone = metric.remove(&labels);
            }
        }
    }
}
