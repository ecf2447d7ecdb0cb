//! Reads the server's own secrets: those in the settings, and the token that it generates.

use std::fs::Metadata;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::config::ValueTemplate;
use crate::home::{Home, create_private_directory};
use crate::model::generate_random_token;

/// The length of the output of `openssl rand -hex 16`.
const MIN_SECRET_LENGTH: usize = 32;

/// The location of the bearer token.
pub enum BearerTokenSource {
    /// `secrets/http-token`.
    GeneratedFile(PathBuf),
    /// `http.token`, with the files that it refers to.
    Setting { home: Home, template: ValueTemplate, files: Vec<PathBuf> },
}

/// The metadata that changes when a file is rewritten or replaced.
#[derive(PartialEq)]
pub struct TokenFileVersion {
    size: u64,
    modification_time: Option<SystemTime>,
    #[cfg(unix)]
    inode: u64,
}

impl BearerTokenSource {
    /// Uses `setting` if it is present, and otherwise the home's token file, which is created on first use. Fails if
    /// the source has no valid token.
    pub fn open(home: &Home, setting: Option<&ValueTemplate>) -> Result<Self> {
        let source = if let Some(template) = setting {
            Self::Setting { home: home.clone(), template: template.clone(), files: template.list_files(home).collect() }
        } else {
            let path = home.secrets_directory().join("http-token");
            if !path.exists() {
                create_token_file(&home.secrets_directory(), &path)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            Self::GeneratedFile(path)
        };
        source.read_token()?;
        Ok(source)
    }

    pub(super) fn read_token(&self) -> Result<String> {
        match self {
            Self::Setting { home, template, .. } => expand_secret_setting(home, "token", template),
            Self::GeneratedFile(path) => {
                let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
                validate_secret(&text, &path.to_string_lossy())
            }
        }
    }

    /// Returns one element for each file that the token depends on. It is `None` for a missing file.
    pub(super) fn read_file_versions(&self) -> Vec<Option<TokenFileVersion>> {
        let paths = match self {
            Self::GeneratedFile(path) => std::slice::from_ref(path),
            Self::Setting { files, .. } => files,
        };
        paths.iter().map(|path| path.metadata().ok().map(TokenFileVersion::from)).collect()
    }
}

impl From<Metadata> for TokenFileVersion {
    fn from(metadata: Metadata) -> Self {
        Self {
            size: metadata.len(),
            modification_time: metadata.modified().ok(),
            #[cfg(unix)]
            inode: std::os::unix::fs::MetadataExt::ino(&metadata),
        }
    }
}

/// Returns the value of `template`, the setting `setting_name` in `[http]`.
pub fn expand_secret_setting(home: &Home, setting_name: &str, template: &ValueTemplate) -> Result<String> {
    let text = template.expand(home).with_context(|| format!("cannot expand `http.{setting_name}`"))?;
    validate_secret(&text, &format!("`http.{setting_name}`"))
}

/// Returns `text` without a byte order mark or surrounding whitespace.
fn validate_secret(text: &str, source_name: &str) -> Result<String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        text.len() >= MIN_SECRET_LENGTH && text.bytes().all(|byte| byte.is_ascii_graphic()),
        "{source_name} must contain {MIN_SECRET_LENGTH} or more ASCII characters and no space; `openssl rand -hex 32` \
         generates such a value"
    );
    Ok(text.into())
}

/// The file has mode 0600. If two servers start at the same time, both use the token of the first.
fn create_token_file(directory: &Path, path: &Path) -> std::io::Result<()> {
    create_private_directory(directory)?;
    let mut temporary_file = tempfile::NamedTempFile::new_in(directory)?;
    writeln!(temporary_file, "{}", generate_random_token())?;
    temporary_file.as_file().sync_data()?;
    match temporary_file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
