//! Formats numbers with their units.

use serde::{Deserialize, Serialize};

use crate::statistics::compute_min_and_max;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MeasurementUnit {
    PerSecond,
    Seconds,
    Bytes,
    Count,
    Ratio,
}

impl MeasurementUnit {
    pub fn format_value(self, value: f64) -> String {
        let scales: &[(f64, &str)] = match self {
            Self::PerSecond => &[(1.0, "/s")],
            Self::Seconds => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs")],
            Self::Bytes => &[(1e6, " MB"), (1e3, " KB"), (1.0, " B")],
            Self::Count => &[(1.0, "")],
            Self::Ratio => &[(1.0, "×")],
        };
        let smallest_scale = &scales[scales.len() - 1];
        let (scale, suffix) = scales.iter().find(|(scale, _)| value.abs() >= *scale).unwrap_or(smallest_scale);
        format!("{}{suffix}", format_number(value / scale))
    }

    /// Returns "MINIMUM to MAXIMUM", or one value if both round to the same text.
    pub fn format_range(self, values: &[f64]) -> String {
        let [minimum, maximum] = compute_min_and_max(values).map(|value| self.format_value(value));
        if minimum == maximum { minimum } else { format!("{minimum} to {maximum}") }
    }
}

/// Rounds to three significant digits, and inserts thousands separators.
pub fn format_number(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().expect("a formatted f64 parses");
    let mut text = rounded.to_string();
    let integer_digit_count = text.trim_start_matches('-').split('.').next().unwrap_or_default().len();
    let length = text.len();
    (3..integer_digit_count).step_by(3).for_each(|offset_from_end| text.insert(length - offset_from_end, ','));
    text
}
