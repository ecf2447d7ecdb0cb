//! Summaries of samples.

/// Interpolates linearly between the two nearest samples. `samples` must not be empty.
pub fn compute_quantile(samples: &[f64], fraction: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = fraction * (sorted.len() - 1) as f64;
    let (lower, upper) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    lower + (upper - lower) * rank.fract()
}

pub fn compute_median(samples: &[f64]) -> f64 {
    compute_quantile(samples, 0.5)
}

/// Returns the minimum and the maximum.
pub fn compute_min_and_max(samples: &[f64]) -> [f64; 2] {
    [0.0, 1.0].map(|fraction| compute_quantile(samples, fraction))
}
