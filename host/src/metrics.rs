//! The metrics that `/metrics` reports. Nothing is counted until the process calls [`Metrics::get`].

use std::sync::OnceLock;
use std::time::Duration;

use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

const METRIC_NAME_PREFIX: &str = "toolpen";

static METRICS: OnceLock<Metrics> = OnceLock::new();

/// The text format needs no escapes for these, since the values are plugin names and fixed strings.
type MetricLabels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    calls: Family<MetricLabels<2>, Counter>,
    durations: Family<MetricLabels<1>, Histogram, fn() -> Histogram>,
    responses: Family<[(&'static str, u16); 1], Counter>,
}

pub fn record_call_metrics(plugin: &str, outcome: &str, duration: Duration) {
    if let Some(metrics) = METRICS.get() {
        metrics.calls.get_or_create(&[("plugin", plugin.into()), ("outcome", outcome.into())]).inc();
        metrics.durations.get_or_create(&[("plugin", plugin.into())]).observe(duration.as_secs_f64());
    }
}

impl Metrics {
    pub fn get() -> &'static Self {
        METRICS.get_or_init(|| {
            let create_histogram = || Histogram::new(exponential_buckets(0.0001, 4.0, 11));
            let durations = Family::new_with_constructor(create_histogram as fn() -> Histogram);
            let (calls, responses) = (Family::default(), Family::default());
            let mut registry = Registry::with_prefix(METRIC_NAME_PREFIX);
            registry.register("calls", "Calls that have ended", calls.clone());
            registry.register("call_duration_seconds", "The time of a call, with its waits", durations.clone());
            registry.register("http_responses", "HTTP responses", responses.clone());
            Self { registry, calls, durations, responses }
        })
    }

    pub fn count_response(&self, status: u16) {
        self.responses.get_or_create(&[("status", status)]).inc();
    }

    /// Encodes the counters and `gauges`, each a name, help text and value, in the OpenMetrics text format.
    pub fn report(&self, gauges: &[(&str, &str, usize)]) -> String {
        let mut gauge_registry = Registry::with_prefix(METRIC_NAME_PREFIX);
        for &(name, help, value) in gauges {
            let gauge: Gauge = Gauge::default();
            gauge.set(value as i64);
            gauge_registry.register(name, help, gauge);
        }
        let mut text = String::new();
        encode_registry(&mut text, &gauge_registry)
            .and_then(|()| encode(&mut text, &self.registry))
            .expect("writing to a String cannot fail");
        text
    }
}
