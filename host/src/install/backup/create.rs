//! Writes a backup archive, while servers may be running.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use super::format::{
    BACKUP_FORMAT_VERSION, BACKUP_MANIFEST_PATH, BACKUP_PLUGINS_PATH, BACKUP_SECRETS_PATH, BACKUP_SETTINGS_PATH,
    BACKUP_STATE_PATH, BackupManifest, is_backup_file, is_local_state_entry,
};
use super::server_databases::lock_server_databases;
use crate::home::Home;
use crate::install::filesystem::{list_plugin_files, lock_installations};
use crate::state::{DATABASE_FILE_NAME, copy_database, is_database_sidecar};

#[derive(Default)]
pub struct BackupSummary {
    pub plugin_count: usize,
    /// Symlinks and special files that were not archived.
    pub skipped_paths: Vec<PathBuf>,
}

struct BackupWriter<'a> {
    archive: tar::Builder<GzEncoder<BufWriter<File>>>,
    /// For the snapshots of databases.
    temporary_directory: &'a Path,
    summary: BackupSummary,
}

/// Writes the archive to `output_path` atomically, with mode 0600. Replaces only an empty file or another backup.
pub fn create_backup(home: &Home, output_path: &Path, includes_secrets: bool) -> Result<BackupSummary> {
    ensure!(home.root().is_dir(), "there is no home at {}; check TOOLPEN_HOME", home.root().display());
    let _lock = lock_installations(home)?;
    let output_path = dunce::canonicalize(output_path).unwrap_or_else(|_| output_path.into());
    let output_directory = validate_output_path(home, &output_path)?;
    let format_error = || format!("cannot write {}", output_path.display());
    let output = NamedTempFile::new_in(&output_directory).with_context(format_error)?;

    let file = output.as_file().try_clone()?;
    let archive = tar::Builder::new(GzEncoder::new(BufWriter::new(file), Compression::fast()));
    let mut writer = BackupWriter { archive, temporary_directory: &output_directory, summary: Default::default() };
    writer.append_home(home, includes_secrets)?;
    let BackupWriter { archive, summary, .. } = writer;
    let finish = || archive.into_inner()?.finish()?.into_inner()?.sync_all();
    finish().with_context(format_error)?;
    output.persist(&output_path).map_err(|error| error.error).with_context(format_error)?;
    Ok(summary)
}

/// Returns the canonical parent of `path`.
fn validate_output_path(home: &Home, path: &Path) -> Result<PathBuf> {
    if let Ok(metadata) = path.metadata() {
        ensure!(
            metadata.is_file() && (metadata.len() == 0 || is_backup_file(path)),
            "{} exists and is not a toolpen backup; choose another file name",
            path.display()
        );
    }
    let parent = path.parent().unwrap_or(path);
    let parent =
        dunce::canonicalize(parent).with_context(|| format!("cannot open the directory {}", parent.display()))?;
    for archived in [home.state_directory(), home.secrets_directory()] {
        ensure!(
            !dunce::canonicalize(&archived).is_ok_and(|archived| parent.starts_with(archived)),
            "the archive would contain itself; choose a path outside {}",
            archived.display()
        );
    }
    Ok(parent)
}

impl BackupWriter<'_> {
    fn append_home(&mut self, home: &Home, includes_secrets: bool) -> Result<()> {
        let manifest = serde_json::to_vec(&BackupManifest { format: BACKUP_FORMAT_VERSION, includes_secrets })?;
        self.append_entry(BACKUP_MANIFEST_PATH.as_ref(), manifest.len() as u64, manifest.as_slice())?;
        if home.settings_path().try_exists()? {
            self.append_path(&home.settings_path(), BACKUP_SETTINGS_PATH.as_ref(), true)?;
        }
        for (_, path) in list_plugin_files(home) {
            if path.is_file() {
                let file_name = path.file_name().expect("it is a directory entry");
                self.append_path(&path, &Path::new(BACKUP_PLUGINS_PATH).join(file_name), true)?;
                self.summary.plugin_count += 1;
            } else {
                self.summary.skipped_paths.push(path);
            }
        }
        self.append_path(&home.state_directory(), BACKUP_STATE_PATH.as_ref(), true)?;
        if includes_secrets && home.secrets_directory().try_exists()? {
            self.append_path(&home.secrets_directory(), BACKUP_SECRETS_PATH.as_ref(), true)?;
        }
        Ok(())
    }

    /// Appends the file or directory tree at `path` as the entry `name`.
    fn append_path(&mut self, path: &Path, name: &Path, follows_symlink: bool) -> Result<()> {
        let is_archivable = (follows_symlink || !path.is_symlink()) && name.to_str().is_some();
        if is_archivable && path.is_dir() {
            self.append_directory(path, name)
        } else if is_archivable && path.is_file() {
            self.append_file(path, name).with_context(|| format!("cannot archive {}", path.display()))
        } else {
            self.summary.skipped_paths.push(path.into());
            Ok(())
        }
    }

    fn append_directory(&mut self, directory: &Path, name: &Path) -> Result<()> {
        let entries = directory.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let is_state_root = name == Path::new(BACKUP_STATE_PATH);
        let has_database = is_store_directory(name);
        let entries = entries.with_context(|| format!("cannot list {}", directory.display()))?;
        let _database_locks = lock_server_databases(name, &entries)?;
        for entry in entries {
            let file_name = entry.file_name().to_string_lossy().into_owned();
            if (is_state_root && is_local_state_entry(&file_name)) || (has_database && is_database_sidecar(&file_name))
            {
                continue;
            }
            // A user may link a plugin's state directory or a secret. A deeper link could put any file in the archive.
            let is_secret_file = name.starts_with(BACKUP_SECRETS_PATH) && entry.path().is_file();
            self.append_path(&entry.path(), &name.join(entry.file_name()), is_state_root || is_secret_file)?;
        }
        Ok(())
    }

    fn append_file(&mut self, path: &Path, name: &Path) -> Result<()> {
        let is_database = name.ends_with(DATABASE_FILE_NAME) && name.parent().is_some_and(is_store_directory);
        let snapshot = is_database.then(|| NamedTempFile::new_in(self.temporary_directory)).transpose()?;
        if let Some(snapshot) = &snapshot {
            copy_database(path, snapshot.path())?;
        }
        let file = File::open(snapshot.as_ref().map_or(path, NamedTempFile::path))?;
        let size = file.metadata()?.len();
        let mut contents = file.take(size);
        self.append_entry(name, size, &mut contents)?;
        ensure!(contents.limit() == 0, "it was truncated during the backup; try again");
        Ok(())
    }

    fn append_entry(&mut self, name: &Path, size: u64, contents: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(0o600);
        header.set_size(size);
        header.set_mtime(UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs()));
        self.archive.append_data(&mut header, name, contents)
    }
}

/// Whether the entry `name` is `state/NAME` or `state/.removed/NAME`, where a plugin's database is.
fn is_store_directory(name: &Path) -> bool {
    let state = Path::new(BACKUP_STATE_PATH);
    let is_hidden = name.file_name().is_some_and(|file_name| file_name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && name.parent().is_some_and(|parent| parent == state || parent == state.join(".removed"))
}
