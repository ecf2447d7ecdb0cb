//! Rereads `toolpen.toml`. A missing, empty or invalid file never loosens a restriction.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::{self, Config};

/// While an editor saves the file, it can be missing or empty for a moment.
const SETTINGS_SAVE_GRACE_PERIOD: Duration = Duration::from_secs(2);

pub struct SettingsReloader {
    path: PathBuf,
    /// The text that was last parsed.
    source: Option<String>,
    /// Since when the file has been missing, empty or unreadable.
    missing_since: Option<Instant>,
    config: Arc<Config>,
}

impl SettingsReloader {
    pub fn new(path: PathBuf, config: Arc<Config>) -> Self {
        Self { path, source: None, missing_since: None, config }
    }

    pub fn reload(&mut self) -> Arc<Config> {
        match config::read_optional_file(&self.path) {
            Ok(source) if source.trim_start_matches('\u{feff}').trim().is_empty() => {
                self.handle_missing_file(&format!("{} is missing or empty", self.path.display()));
            }
            Ok(source) => self.parse_if_changed(source),
            Err(error) => self.handle_missing_file(&format!("{error:#}")),
        }
        self.config.clone()
    }

    fn parse_if_changed(&mut self, source: String) {
        self.missing_since = None;
        if self.source.as_ref() != Some(&source) {
            match Config::parse(&source, &self.path) {
                Ok(config) => self.config = config.into(),
                Err(error) => crate::log::warn(&format!("The last good settings stay in force: {error:#}")),
            }
            self.source = Some(source);
        }
    }

    /// The user may have deleted the file to withdraw its grants, so they end. Its filters and limits stay.
    fn handle_missing_file(&mut self, cause: &str) {
        let is_lasting = self.missing_since.get_or_insert_with(Instant::now).elapsed() >= SETTINGS_SAVE_GRACE_PERIOD;
        if is_lasting && self.source.take().is_some() {
            self.config = self.config.without_permissions().into();
            crate::log::warn(&format!(
                "Every grant has ended, since {cause}. The other settings stay in force until it has text again or \
                 toolpen restarts."
            ));
        }
    }
}
