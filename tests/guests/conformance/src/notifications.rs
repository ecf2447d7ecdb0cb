//! Progress, log, list-changed and resource-updated notifications.

use std::thread::sleep;
use std::time::Duration;

use toolpen::{Level, Result, prompt, resource, store, tool};

const NOTIFICATION_INTERVAL: Duration = Duration::from_millis(50);

/// Logs three messages, with pauses between.
#[tool]
fn test_tool_with_logging() -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        toolpen::log(Level::Info, message);
        sleep(NOTIFICATION_INTERVAL);
    }
    "Logged three messages."
}

/// Logs a message at each level.
#[tool]
fn test_logging_tool() -> &'static str {
    use Level::{Alert, Critical, Debug, Emergency, Error, Info, Notice, Warning};
    for level in [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency] {
        toolpen::log(level, "A message");
    }
    "Logged at each level."
}

/// Reports progress three times, with pauses between.
#[tool]
fn test_tool_with_progress() -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        toolpen::progress(done, 100.0, None);
        sleep(NOTIFICATION_INTERVAL);
    }
    "Reported progress."
}

/// A resource to subscribe to.
#[resource("test://watched-resource", mime_type = "text/plain")]
fn watched() -> &'static str {
    "Watched."
}

fn toggle_extra_entry(list: &str) -> Result<()> {
    store::increment(list, 1)?;
    toolpen::list_changed();
    Ok(())
}

fn is_extra_entry_enabled(list: &str) -> bool {
    store::get::<i64>(list).is_ok_and(|toggle_count| toggle_count.unwrap_or(0) % 2 == 1)
}

fn has_extra_tool() -> bool {
    is_extra_entry_enabled("tools")
}

fn has_extra_prompt() -> bool {
    is_extra_entry_enabled("prompts")
}

/// Adds a tool to the list, or removes it.
#[tool]
fn test_trigger_tool_change() -> Result<()> {
    toggle_extra_entry("tools")
}

/// Adds a prompt to the list, or removes it.
#[tool]
fn test_trigger_prompt_change() -> Result<()> {
    toggle_extra_entry("prompts")
}

/// Listed only while its toggle is enabled.
#[tool(when = has_extra_tool)]
#[prompt(when = has_extra_prompt)]
fn extra() -> &'static str {
    "Here for now."
}
