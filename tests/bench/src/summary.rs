//! Combines the saved runs of each published measurement.

use crate::measurement::BenchmarkWorkload;
use crate::results::BenchmarkResult;
use crate::statistics::compute_median;

/// One workload and one peer, over all runs that measured them. Each vector has one median per run.
pub struct MeasurementSummary<'a> {
    pub row_name: &'a str,
    pub workload: &'a BenchmarkWorkload,
    pub peer_name: Option<&'a str>,
    pub toolpen_medians: Vec<f64>,
    pub peer_medians: Vec<f64>,
    pub ratio_medians: Vec<f64>,
}

/// Returns the summaries in the order in which their measurements first occur in `results`.
pub fn summarize_results(results: &[BenchmarkResult]) -> Vec<MeasurementSummary<'_>> {
    let mut summaries: Vec<MeasurementSummary> = Vec::new();
    for BenchmarkResult { row_name, measurements, .. } in results {
        for measurement in measurements.iter().filter(|measurement| measurement.workload.is_published) {
            let (workload, comparison) = (&measurement.workload, measurement.comparison.as_ref());
            let peer_name = comparison.map(|comparison| &*comparison.name);
            let existing_index = summaries.iter().position(|summary| {
                summary.row_name == row_name && summary.workload.name == workload.name && summary.peer_name == peer_name
            });
            let summary = match existing_index {
                Some(index) => &mut summaries[index],
                None => summaries.push_mut(MeasurementSummary {
                    row_name,
                    workload,
                    peer_name,
                    toolpen_medians: Vec::new(),
                    peer_medians: Vec::new(),
                    ratio_medians: Vec::new(),
                }),
            };
            summary.toolpen_medians.push(compute_median(&measurement.samples));
            summary.peer_medians.extend(comparison.map(|comparison| compute_median(&comparison.samples)));
            summary.ratio_medians.extend(measurement.compute_ratios().map(|ratios| compute_median(&ratios)));
        }
    }
    summaries
}
