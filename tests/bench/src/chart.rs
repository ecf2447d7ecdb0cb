//! Renders the README's bar chart of each server's throughput and latency.

use crate::statistics::compute_min_and_max;
use crate::summary::MeasurementSummary;
use crate::units::MeasurementUnit;

const CHART_LABEL_WIDTH: usize = 130;
const CHART_PANEL_WIDTH: usize = 380;
const MAX_BAR_WIDTH: f64 = 180.0;
const CHART_HEADER_HEIGHT: usize = 62;
const CHART_LINE_HEIGHT: usize = 40;

/// The colors are legible on both light and dark backgrounds.
const CHART_STYLESHEET: &str = "text{font:14px system-ui,sans-serif;fill:#76808b}rect{fill:#9aa4af}\
                          .toolpen,.title{font-weight:600}.toolpen{fill:#2f81f7}.note{font-size:12px}";

/// The row name, title and subtitle of each panel.
const CHART_PANELS: [(&str, &str, &str); 2] = [
    ("pipelined", "Calls per second", "Pipelined over stdio; higher is better"),
    ("paced", "Round trip", "With 2 ms between calls; lower is better"),
];

/// Returns `None` if no panel's row has been measured against a peer.
pub fn render_chart(summaries: &[MeasurementSummary]) -> Option<String> {
    let (mut server_names, mut body, mut width) = (vec!["toolpen"], String::new(), CHART_LABEL_WIDTH);
    for (row_name, title, subtitle) in CHART_PANELS {
        let comparisons: Vec<_> =
            summaries.iter().filter(|summary| summary.row_name == row_name && summary.peer_name.is_some()).collect();
        if !comparisons.is_empty() {
            body += &format!("<text class='title' x='{width}' y='24'>{title}</text>\n");
            body += &format!("<text class='note' x='{width}' y='44'>{subtitle}</text>\n");
            body += &render_bars(&comparisons, &mut server_names, width);
            width += CHART_PANEL_WIDTH;
        }
    }
    if body.is_empty() {
        return None;
    }
    for (line_index, name) in server_names.iter().enumerate() {
        let (x, y, class) = (CHART_LABEL_WIDTH - 10, get_chart_line_y(line_index) + 14, get_bar_css_class(line_index));
        let escaped_name = name.replace('&', "&amp;").replace('<', "&lt;");
        body += &format!("<text class='{class}' x='{x}' y='{y}' text-anchor='end'>{escaped_name}</text>\n");
    }
    let height = get_chart_line_y(server_names.len());
    Some(format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}'>\n\
         <title>An echo tool on toolpen and its peers, lowest to highest run</title>\n\
         <style>{CHART_STYLESHEET}</style>\n{body}</svg>\n"
    ))
}

/// Draws each bar solid up to the lowest run and translucent up to the highest. Appends new peers to `server_names`,
/// which gives the order of the lines.
fn render_bars<'a>(comparisons: &[&MeasurementSummary<'a>], server_names: &mut Vec<&'a str>, x: usize) -> String {
    let toolpen_medians: Vec<_> = comparisons.iter().flat_map(|summary| &summary.toolpen_medians).copied().collect();
    let mut bars = vec![(0, &toolpen_medians, None)];
    for summary in comparisons {
        let peer_name = summary.peer_name.unwrap_or_default();
        let line_index = server_names.iter().position(|name| *name == peer_name).unwrap_or(server_names.len());
        if line_index == server_names.len() {
            server_names.push(peer_name);
        }
        bars.push((line_index, &summary.peer_medians, Some(&summary.ratio_medians)));
    }
    let largest_value = bars.iter().flat_map(|(_, values, _)| values.iter().copied()).fold(0.0, f64::max);
    let mut svg = String::new();
    for (line_index, values, ratios) in bars {
        let (y, class) = (get_chart_line_y(line_index), get_bar_css_class(line_index));
        let [low_width, high_width] = compute_min_and_max(values).map(|value| value / largest_value * MAX_BAR_WIDTH);
        for (width, opacity) in [(high_width, 0.4), (low_width, 1.0)] {
            svg += &format!(
                "<rect class='{class}' x='{x}' y='{y}' width='{width:.1}' height='18' rx='2' opacity='{opacity}'/>\n"
            );
        }
        let (label_x, label) = (x as f64 + high_width + 8.0, comparisons[0].workload.unit.format_range(values));
        svg += &format!("<text class='{class}' x='{label_x:.1}' y='{}'>{label}</text>\n", y + 14);
        if let Some(ratios) = ratios {
            let label = MeasurementUnit::Ratio.format_range(ratios);
            svg += &format!("<text class='note' x='{label_x:.1}' y='{}'>toolpen: {label}</text>\n", y + 29);
        }
    }
    svg
}

fn get_chart_line_y(line_index: usize) -> usize {
    CHART_HEADER_HEIGHT + line_index * CHART_LINE_HEIGHT
}

fn get_bar_css_class(line_index: usize) -> &'static str {
    if line_index == 0 { "toolpen" } else { "peer" }
}
