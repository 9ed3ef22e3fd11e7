//! Helpers for registering metrics and removing their series.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Arc, PoisonError, RwLock};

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
    /// The series that [`Self::observe_all`] has used, by a hash of their labels. The library finds
    /// a series by such a hash too, but takes a lock for each, and hashes a byte at a time.
    recent: RwLock<foldhash::HashMap<u64, prometheus::Histogram>>,
}

impl Histogram {
    pub fn series(&self) -> Guard<Arc<HistogramVec>> {
        self.series.load()
    }

    /// Records durations in seconds, each under its label values.
    pub fn observe_all<'a, const N: usize>(&self, all: impl Iterator<Item = ([&'a str; N], f64)>) {
        let read = || self.recent.read().unwrap_or_else(PoisonError::into_inner);
        let mut recent = read();
        for (labels, seconds) in all {
            let key = recent.hasher().hash_one(labels);
            if let Some(series) = recent.get(&key) {
                series.observe(seconds);
                continue;
            }
            drop(recent);
            // The series is found under the lock, so that it cannot outlast a `remove_series`.
            let mut writable = self.recent.write().unwrap_or_else(PoisonError::into_inner);
            let series = self.series().with_label_values(&labels);
            series.observe(seconds);
            writable.insert(key, series);
            drop(writable);
            recent = read();
        }
    }

    /// Runs `remove`, which removes or replaces some series.
    pub fn remove_series(&self, remove: impl FnOnce(&HistogramVec)) {
        remove(&self.series());
        let mut recent = self.recent.write().unwrap_or_else(PoisonError::into_inner);
        recent.clear();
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
            recent: RwLock::default(),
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
        let series = self.register(series)?;
        histogram.remove_series(|_| histogram.series.store(series.into()));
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
