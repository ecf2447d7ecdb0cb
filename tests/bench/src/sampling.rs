//! The number, duration and order of samples.

use std::time::{Duration, Instant};

use anyhow::Result;

/// A server that sends nothing for this long has failed.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);

const DELAY_BETWEEN_PACED_CALLS: Duration = Duration::from_millis(2);

pub struct WorkloadScale {
    /// How long one server is measured before the next one.
    pub sample_duration: Duration,
    pub plugin_count: usize,
    pub call_count: usize,
    pub idle_duration: Duration,
    pub tree_file_count: usize,
    pub large_file_size: usize,
    pub soak_seconds: usize,
}

impl WorkloadScale {
    pub const FULL: Self = Self {
        sample_duration: Duration::from_millis(400),
        plugin_count: 1000,
        call_count: 1_000_000,
        idle_duration: Duration::from_secs(4),
        tree_file_count: 50_000,
        large_file_size: 100_000_000,
        soak_seconds: 300,
    };

    pub const QUICK: Self = Self {
        sample_duration: Duration::from_millis(40),
        plugin_count: 10,
        call_count: 2000,
        idle_duration: Duration::from_secs(1),
        tree_file_count: 500,
        large_file_size: 1_000_000,
        soak_seconds: 10,
    };
}

/// Returns one sample per round for each subject. Each round starts with the next subject, so that a temporary
/// slowdown of the machine affects all subjects equally.
pub fn sample_interleaved<Subject, Sample>(
    round_count: usize,
    subjects: &mut [Subject],
    mut measure: impl FnMut(&mut Subject) -> Result<Sample>,
) -> Result<Vec<Vec<Sample>>> {
    let mut samples: Vec<Vec<Sample>> = subjects.iter().map(|_| Vec::new()).collect();
    for round in 0..round_count {
        for offset in 0..subjects.len() {
            let index = (round + offset) % subjects.len();
            samples[index].push(measure(&mut subjects[index])?);
        }
    }
    Ok(samples)
}

/// Splits each subject's pairs of samples into two series.
pub fn unzip_samples<A, B>(samples: Vec<Vec<(A, B)>>) -> (Vec<Vec<A>>, Vec<Vec<B>>) {
    samples.into_iter().map(|pairs| pairs.into_iter().unzip()).unzip()
}

pub fn collect_repeated_results<T>(count: usize, mut produce: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    (0..count).map(|_| produce()).collect()
}

/// Calls `measure` at least once, and until `duration` has elapsed. Sleeps after each call, as an agent does.
pub fn collect_paced_samples(duration: Duration, mut measure: impl FnMut() -> Result<f64>) -> Result<Vec<f64>> {
    let (start_time, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || start_time.elapsed() < duration {
        samples.push(measure()?);
        std::thread::sleep(DELAY_BETWEEN_PACED_CALLS);
    }
    Ok(samples)
}
