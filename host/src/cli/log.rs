use std::time::{Duration, SystemTime};

use anyhow::Result;
use chrono::{DateTime, Local, NaiveDate, NaiveDateTime, NaiveTime};
use clap::Args;

use super::terminal;
use crate::audit::{AuditLogEntry, AuditLogReader, escape_line_for_terminal, recover_interrupted_calls};
use crate::home::Home;
use crate::model::{RESERVED_PLUGIN_NAME, normalize_plugin_name};

const LOG_FOLLOW_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Applies to the files that a call read, except with `--json`.
const MAX_SHOWN_FILE_READS: usize = 10;

/// Show the calls that used a permission or were denied one
///
/// Each entry has the time, the call's ID for `toolpen undo`, the plugin, tool, outcome, client and digest, and then
/// the files, hosts and denials. The oldest comes first. Contents, arguments and secrets are never logged.
#[derive(Args)]
pub struct LogCommand {
    /// Show only this plugin's calls
    #[arg(long, value_name = "NAME", value_parser = parse_plugin_filter)]
    plugin: Option<String>,
    /// Show only calls since a duration ago (10m, 2h, 7d) or since a local time (2027-01-31, "2027-01-31 14:00", 14:00)
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_since_option(text, Local::now()))]
    since: Option<SystemTime>,
    /// Keep running, and show new calls as they end
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object per line
    #[arg(long)]
    json: bool,
}

impl LogCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        if let Err(error) = recover_interrupted_calls(home) {
            terminal::print_diagnostic(format!("warning: calls of a killed server may be missing: {error:#}"));
        }
        let mut reader = AuditLogReader::new(home);
        let mut shown_count = 0;
        loop {
            let skipped_count = reader.read_new_entries(|entry| {
                if !self.matches_filters(&entry) {
                    return Ok(());
                }
                shown_count += 1;
                if self.json {
                    terminal::print_json_line(&entry)
                } else {
                    terminal::print_line(format_audit_log_entry(&entry))
                }
            })?;
            if skipped_count > 0 {
                terminal::print_diagnostic(format!(
                    "warning: skipped lines that are corrupt or from a newer toolpen: {skipped_count}"
                ));
            }
            if !self.follow {
                break;
            }
            std::thread::sleep(LOG_FOLLOW_POLL_INTERVAL);
        }
        if shown_count == 0 && !self.json {
            terminal::print_diagnostic(match self.plugin.is_some() || self.since.is_some() {
                true => "No logged call matches.",
                false => "No call has used a permission or been denied one yet.",
            });
        }
        Ok(())
    }

    fn matches_filters(&self, entry: &AuditLogEntry) -> bool {
        self.plugin.as_ref().is_none_or(|plugin| *plugin == entry.call.plugin)
            && self.since.is_none_or(|since| entry.parse_time().is_some_and(|time| time >= since))
    }
}

/// Undos are logged under the reserved name.
fn parse_plugin_filter(name: &str) -> Result<String> {
    if name == RESERVED_PLUGIN_NAME { Ok(name.into()) } else { normalize_plugin_name(name) }
}

fn parse_since_option(text: &str, now: DateTime<Local>) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    if let Ok(duration) = humantime::parse_duration(text.strip_suffix(" ago").unwrap_or(text)) {
        return Ok(SystemTime::from(now).checked_sub(duration).unwrap_or(SystemTime::UNIX_EPOCH));
    }
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Ok(time.into());
    }
    let parse_time = |text: &str| text.parse::<NaiveTime>().ok();
    let parse_date = |text: &str| match text {
        "today" => Some(now.date_naive()),
        "yesterday" => now.date_naive().pred_opt(),
        _ => text.parse::<NaiveDate>().ok(),
    };
    let local_time = match text.split_once([' ', 'T']) {
        Some((date, time)) => parse_date(date).zip(parse_time(time)),
        None => parse_date(text).zip(Some(NaiveTime::MIN)).or_else(|| Some(now.date_naive()).zip(parse_time(text))),
    };
    local_time
        .and_then(|(date, time)| NaiveDateTime::new(date, time).and_local_timezone(Local).earliest())
        .map(SystemTime::from)
        .ok_or("expected a duration such as 10m or 7d, or a time such as 2027-01-31, 14:00 or 2027-01-31T14:00:00Z")
}

fn format_audit_log_entry(entry: &AuditLogEntry) -> String {
    let call = &entry.call;
    let time = entry.parse_time().map(|time| DateTime::<Local>::from(time).format("%Y-%m-%d %H:%M:%S").to_string());
    let mut heading =
        format!("{}  {}  {} {}  {}", time.unwrap_or_default(), call.id, call.plugin, call.tool, entry.outcome);
    if let Some(digest) = call.digest {
        heading += &format!("  client {}  digest {}", call.client, digest.to_short_hex());
    }
    if let Some(user) = &call.user {
        heading += &format!("  {user}");
    }
    let mut lines = vec![heading];
    let mut add_line = |label: &str, text: &str| lines.push(format!("    {label:<9} {text}"));
    if let Some(undone_id) = &call.undoes {
        add_line("reverted", undone_id);
    }
    // The files imply the permission.
    let lists_files = !entry.files_read.is_empty() || !entry.files_changed.is_empty();
    let permissions: Vec<_> =
        entry.permissions.iter().filter(|name| !lists_files || *name != "files").cloned().collect();
    for (label, key, items, limit, suffix) in [
        ("read", "files_read", &entry.files_read, MAX_SHOWN_FILE_READS, ""),
        ("changed", "files_changed", &entry.files_changed, usize::MAX, ""),
        ("not saved", "files_too_large", &entry.files_too_large, usize::MAX, " (too large for the undo journal)"),
        ("reached", "hosts", &entry.hosts, usize::MAX, ""),
        ("used", "permissions", &permissions, usize::MAX, ""),
        ("denied", "denials", &entry.denials, usize::MAX, ""),
        ("denied", "files_denied", &entry.files_denied, MAX_SHOWN_FILE_READS, ""),
    ] {
        for item in items.iter().take(limit) {
            add_line(label, &format!("{item}{suffix}"));
        }
        let omitted_count = entry.omitted.get(key).copied().unwrap_or_default();
        if let count @ 1.. = omitted_count.saturating_add(items.len().saturating_sub(limit) as u64) {
            add_line(label, &format!("… and {count} more"));
        }
    }
    lines.iter().map(|line| escape_line_for_terminal(line)).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use chrono::TimeZone;
    use proptest::prelude::*;

    use super::*;

    fn build_local_time(day: u32, hour: u32, minute: u32) -> DateTime<Local> {
        Local.with_ymd_and_hms(2027, 1, day, hour, minute, 0).unwrap()
    }

    #[test]
    fn since_accepts_durations_dates_and_times() {
        let now = build_local_time(20, 12, 0);
        for (text, expected) in [
            ("90m", build_local_time(20, 10, 30)),
            ("2 days ago", build_local_time(18, 12, 0)),
            ("yesterday", build_local_time(19, 0, 0)),
            ("2027-01-05", build_local_time(5, 0, 0)),
            ("2027-01-05 14:30", build_local_time(5, 14, 30)),
            ("2027-01-05T14:30:00", build_local_time(5, 14, 30)),
            ("09:15", build_local_time(20, 9, 15)),
        ] {
            assert_eq!(parse_since_option(text, now), Ok(expected.into()), "{text}");
        }
        assert_eq!(parse_since_option("1970-01-01T02:00:00+02:00", now), Ok(SystemTime::UNIX_EPOCH));
        for text in ["", "soon", "10", "2027-13-01", "25:00"] {
            assert!(parse_since_option(text, now).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn a_duration_never_gives_a_future_time(count: u64, unit in "ns|s|m|h|d|y") {
            let now = build_local_time(20, 12, 0);
            let result = parse_since_option(&format!("{count}{unit}"), now);
            prop_assert!(result.ok().is_none_or(|since| since <= SystemTime::from(now)));
        }
    }
}
