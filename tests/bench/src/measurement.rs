//! One line of results: toolpen's samples for a workload, the samples that they are compared with, and the target.

use serde::{Deserialize, Serialize};

use crate::server::{ServerCommand, ServerKind};
use crate::statistics::compute_median;
use crate::units::MeasurementUnit;

/// A bound on the median ratio if the measurement has a comparison, and otherwise on the median sample.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PerformanceTarget {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BenchmarkWorkload {
    pub name: String,
    pub unit: MeasurementUnit,
    /// Whether `--publish` includes it in docs/performance.md.
    pub is_published: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub workload: BenchmarkWorkload,
    /// One per round.
    pub samples: Vec<f64>,
    pub comparison: Option<ComparisonSamples>,
    target: Option<PerformanceTarget>,
}

#[derive(Serialize, Deserialize)]
pub struct ComparisonSamples {
    pub name: String,
    pub samples: Vec<f64>,
}

pub const RESULT_TABLE_HEADERS: [&str; 7] = ["Workload", "toolpen", "Against", "", "Ratio (range)", "Target", ""];

impl BenchmarkWorkload {
    pub fn new(name: impl Into<String>, unit: MeasurementUnit) -> Self {
        Self { name: name.into(), unit, is_published: false }
    }

    pub fn with_published_in_docs(self, is_published: bool) -> Self {
        Self { is_published, ..self }
    }

    pub fn record_samples(&self, samples: &[f64]) -> Measurement {
        Measurement { workload: self.clone(), samples: samples.into(), comparison: None, target: None }
    }

    /// Compares toolpen, which is `servers[0]`, with each other server. With no other server, returns toolpen's
    /// samples alone. A comparison with the baseline is never published.
    pub fn compare_servers(
        &self,
        servers: &[ServerCommand],
        samples: &[Vec<f64>],
        targets: &[(ServerKind, PerformanceTarget)],
    ) -> Vec<Measurement> {
        let compare_server = |(server, server_samples): (&ServerCommand, &Vec<f64>)| {
            let target = targets.iter().find(|(kind, _)| *kind == server.kind).map(|(_, target)| *target);
            let workload =
                self.clone().with_published_in_docs(self.is_published && server.kind != ServerKind::Baseline);
            workload.record_samples(&samples[0]).with_comparison(&server.name, server_samples).with_target(target)
        };
        if servers.len() == 1 {
            return vec![self.record_samples(&samples[0])];
        }
        servers.iter().zip(samples).skip(1).map(compare_server).collect()
    }
}

impl Measurement {
    pub fn with_comparison(self, name: &str, samples: &[f64]) -> Self {
        Self { comparison: Some(ComparisonSamples { name: name.into(), samples: samples.into() }), ..self }
    }

    pub fn with_target(self, target: impl Into<Option<PerformanceTarget>>) -> Self {
        Self { target: target.into(), ..self }
    }

    /// Divides each of toolpen's samples by the comparison's sample from the same round.
    pub fn compute_ratios(&self) -> Option<Vec<f64>> {
        let pairs = self.samples.iter().zip(&self.comparison.as_ref()?.samples);
        Some(pairs.map(|(toolpen_sample, other_sample)| toolpen_sample / other_sample).collect())
    }

    /// Returns the values that the target applies to, and their unit.
    fn get_values_checked_against_target(&self) -> (Vec<f64>, MeasurementUnit) {
        match self.compute_ratios() {
            Some(ratios) => (ratios, MeasurementUnit::Ratio),
            None => (self.samples.clone(), self.workload.unit),
        }
    }

    pub fn is_target_met(&self) -> Option<bool> {
        let median = compute_median(&self.get_values_checked_against_target().0);
        self.target.map(|target| match target {
            PerformanceTarget::AtLeast(bound) => median >= bound,
            PerformanceTarget::AtMost(bound) => median <= bound,
        })
    }

    /// Returns one cell for each of [`RESULT_TABLE_HEADERS`].
    pub fn format_table_cells(&self) -> [String; 7] {
        let (values, bounded_unit) = self.get_values_checked_against_target();
        let mut summary = bounded_unit.format_value(compute_median(&values));
        if values.len() > 1 {
            summary += &format!(" ({})", bounded_unit.format_range(&values));
        }
        let format_median = |samples| self.workload.unit.format_value(compute_median(samples));
        let [toolpen_value, other_name, other_value, ratio] = match &self.comparison {
            Some(other) => [format_median(&self.samples), other.name.clone(), format_median(&other.samples), summary],
            None => [summary, String::new(), String::new(), String::new()],
        };
        let target = self.target.map_or_else(String::new, |target| match target {
            PerformanceTarget::AtLeast(bound) => format!("≥ {}", bounded_unit.format_value(bound)),
            PerformanceTarget::AtMost(bound) => format!("≤ {}", bounded_unit.format_value(bound)),
        });
        let status = self.is_target_met().map_or("", |is_met| if is_met { "met" } else { "MISSED" });
        [self.workload.name.clone(), toolpen_value, other_name, other_value, ratio, target, status.into()]
    }
}
