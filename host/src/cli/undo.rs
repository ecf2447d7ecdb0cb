use anyhow::{Result, bail, ensure};
use clap::Args;

use super::terminal;
use crate::audit::{UndoProtection, UndoReport, UndoSession};
use crate::config::Config;
use crate::home::Home;

/// Revert what a call did to files
///
/// Shows a diff and asks first. If a file has changed since the call, nothing is reverted. Without ID, each run reverts
/// one earlier call. An undo has an ID of its own, by which it can be undone.
#[derive(Args)]
pub struct UndoCommand {
    /// The call, as `toolpen log` shows it [default: the last call that changed files]
    id: Option<String>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

impl UndoCommand {
    pub fn run(self, home: &Home) -> Result<()> {
        let config = Config::load(&home.settings_path())?;
        let protection =
            UndoProtection { secret_files: config.list_secret_files(home), protected_patterns: config.protect };
        let mut session = UndoSession::open(home, protection)?;
        session.wait_for_call(self.id.as_deref())?;
        let undo = session.prepare_undo(self.id.as_deref())?;
        let call_id = undo.call_id();
        // A closed pipe must not turn into a successful exit before the undo has run.
        let preview_result = terminal::print_line(undo.format_preview()?);
        let undo = if self.yes {
            &undo
        } else {
            preview_result?;
            ensure!(
                terminal::is_interactive(),
                "no file was changed, since there is no terminal to confirm on; run `toolpen undo {call_id} --yes`"
            );
            ensure!(terminal::confirm("Revert these changes?")?, "cancelled; no file was changed");
            // Files may have changed while the prompt was waiting.
            &session.prepare_undo(Some(call_id))?
        };
        let UndoReport { undo_id, warnings } = undo.apply()?;
        for warning in warnings {
            terminal::print_diagnostic(format!("warning: {warning}"));
        }
        terminal::print_line(format!("Reverted call {call_id}. `toolpen undo {undo_id}` applies it again."))?;
        if let Some(files) = undo.format_unrestorable() {
            bail!("these were not restored:\n{}", files.trim_end());
        }
        Ok(())
    }
}
