//! The output and prompts of commands. All text passes through here, which escapes terminal control characters.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use comfy_table::{ContentArrangement, Table};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::text::{escape_control_characters, to_single_line};

/// Prints a line on stdout.
pub fn print_line(text: impl AsRef<str>) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", escape_control_characters(text.as_ref()))?)
}

/// Prints a line on stderr.
pub fn print_diagnostic(text: impl AsRef<str>) {
    writeln!(io::stderr(), "{}", escape_control_characters(text.as_ref())).ok();
}

/// Writes `data` unchanged to a file or pipe. A terminal gets only text, with control characters escaped.
pub fn write_bytes_to_stdout(data: &[u8]) -> Result<()> {
    if !io::stdout().is_terminal() {
        return Ok(io::stdout().write_all(data).and_then(|()| io::stdout().flush())?);
    }
    let text = str::from_utf8(data).ok().context("the data is binary; redirect stdout to a file, or use --json")?;
    print_line(text.strip_suffix('\n').unwrap_or(text))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_serialized_json(&serde_json::to_string_pretty(value)?)
}

pub fn print_json_line(value: &impl Serialize) -> Result<()> {
    print_serialized_json(&serde_json::to_string(value)?)
}

/// JSON escapes only the ASCII control characters, so this also escapes the others.
fn print_serialized_json(serialized: &str) -> Result<()> {
    let mut json = String::new();
    for character in serialized.chars() {
        match character != '\n' && crate::text::is_terminal_control(character) {
            true => json.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => json.push(character),
        }
    }
    print_line(json)
}

/// Formats `rows` in aligned columns. They are wrapped only on a terminal, so that a row stays a line for `grep`.
pub fn format_table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| to_single_line(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((2, 0));
    }
    if let Some(width) = get_terminal_width() {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    table.trim_fmt()
}

fn get_terminal_width() -> Option<u16> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0)
}

/// Shows a spinner on a terminal until it is dropped.
pub fn start_spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message).with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

/// A spinner that counts bytes.
pub fn start_byte_progress_bar(message: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {bar:30} {bytes}").expect("the template is valid");
    start_spinner(message).with_style(style)
}

/// Whether stdin is a terminal, on which the user can answer a prompt.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal()
}

pub fn prompt_line(question: &str) -> Result<String> {
    write!(io::stderr(), "{} ", escape_control_characters(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

/// Reads a value from the terminal, without echo if `is_secret`, or else from a line of stdin. It may be empty.
pub fn read_value(prompt: &str, is_secret: bool) -> Result<String> {
    let value = match is_interactive() {
        true if is_secret => {
            rpassword::prompt_password(format!("{prompt} ")).context("cannot read from the terminal")?
        }
        true => prompt_line(prompt)?,
        false => io::stdin().lines().next().transpose().context("cannot read stdin")?.unwrap_or_default(),
    };
    Ok(value.trim_start_matches('\u{feff}').trim().into())
}

pub fn confirm(question: &str) -> Result<bool> {
    Ok(matches!(prompt_line(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}
