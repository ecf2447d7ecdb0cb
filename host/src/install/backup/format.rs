//! The layout of a backup archive, and the code that reads an untrusted one.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::home::{TEMPORARY_DIRECTORY_NAME, create_private_directory, inherit_parent_owner};
use crate::loader::is_plugin_file;

/// An incompatible change to the layout needs the next number.
pub const BACKUP_FORMAT_VERSION: u64 = 1;

/// The first entry of an archive.
pub const BACKUP_MANIFEST_PATH: &str = "toolpen-backup.json";
pub const BACKUP_SETTINGS_PATH: &str = "toolpen.toml";
pub const BACKUP_PLUGINS_PATH: &str = "plugins";
pub const BACKUP_STATE_PATH: &str = "state";
pub const BACKUP_SECRETS_PATH: &str = "secrets";

/// The directory under `state/` for what restores have replaced.
pub const REPLACED_BY_RESTORE_DIRECTORY: &str = ".replaced";
/// The directory under `state/` into which an archive is extracted, so that each plugin's state moves by one rename.
pub const RESTORE_STAGING_DIRECTORY: &str = ".restoring";

const MAX_MANIFEST_SIZE: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub struct BackupManifest {
    pub format: u64,
    #[serde(default)]
    pub includes_secrets: bool,
}

type ArchiveReader = MultiGzDecoder<BufReader<File>>;

/// Whether the entry `name` of `state/` belongs to one machine, and so is neither archived nor replaced.
pub fn is_local_state_entry(name: &str) -> bool {
    [".lock", ".revocations", TEMPORARY_DIRECTORY_NAME, REPLACED_BY_RESTORE_DIRECTORY, RESTORE_STAGING_DIRECTORY]
        .iter()
        .any(|local| local.eq_ignore_ascii_case(name))
}

/// Whether `path` starts with a backup's manifest, of any format version.
pub fn is_backup_file(path: &Path) -> bool {
    open_archive(path)
        .is_ok_and(|mut archive| archive.entries().is_ok_and(|mut it| read_backup_manifest(&mut it).is_some()))
}

/// Extracts the archive at `path` into the empty directory `destination`, with private modes.
pub fn extract_archive(path: &Path, destination: &Path) -> Result<BackupManifest> {
    let mut archive = open_archive(path)?;
    let mut entries = archive.entries()?;
    let manifest = read_backup_manifest(&mut entries).context("it is not an archive that `toolpen backup` wrote")?;
    ensure!(
        manifest.format <= BACKUP_FORMAT_VERSION,
        "it has format version {}, from a newer toolpen; upgrade toolpen to restore it",
        manifest.format
    );
    let corrupt = "the archive is truncated or corrupt";
    for entry in entries {
        let mut entry = entry.context(corrupt)?;
        let name = String::from_utf8(entry.path_bytes().into()).context("the name of an entry is not UTF-8")?;
        match entry.header().entry_type() {
            // The directories of the files are created as needed.
            tar::EntryType::Directory => continue,
            tar::EntryType::Regular => {}
            _ => bail!("its entry `{name}` is a link or a special file"),
        }
        let relative_path =
            parse_archive_entry_name(&name).with_context(|| format!("its entry `{name}` has an invalid path"))?;
        let size = write_private_file(&destination.join(relative_path), &mut entry)
            .with_context(|| format!("cannot extract its entry `{name}`"))?;
        ensure!(size == entry.size(), corrupt);
    }
    // The decoder verifies the checksum only at the end of the stream.
    io::copy(&mut archive.into_inner(), &mut io::sink()).context(corrupt)?;
    Ok(manifest)
}

fn open_archive(path: &Path) -> io::Result<tar::Archive<ArchiveReader>> {
    Ok(tar::Archive::new(MultiGzDecoder::new(BufReader::new(File::open(path)?))))
}

fn read_backup_manifest(entries: &mut tar::Entries<'_, ArchiveReader>) -> Option<BackupManifest> {
    let entry = entries.next()?.ok().filter(|entry| *entry.path_bytes() == *BACKUP_MANIFEST_PATH.as_bytes())?;
    serde_json::from_reader(entry.take(MAX_MANIFEST_SIZE)).ok()
}

/// Returns the relative path for an entry's `name`, or `None` if a backup cannot contain it.
fn parse_archive_entry_name(name: &str) -> Option<PathBuf> {
    let segments: Vec<_> = name.split('/').collect();
    // This also rejects a Windows drive prefix or backslash.
    let is_file_name = |segment: &&str| Path::new(segment).file_name().is_some_and(|parsed| parsed == *segment);
    let is_in_layout = match segments[..] {
        [BACKUP_SETTINGS_PATH] | [BACKUP_SECRETS_PATH, _, ..] => true,
        [BACKUP_PLUGINS_PATH, file_name] => is_plugin_file(Path::new(file_name)),
        [BACKUP_STATE_PATH, child, ..] => !is_local_state_entry(child),
        _ => false,
    };
    (is_in_layout && segments.iter().all(is_file_name)).then(|| segments.iter().collect())
}

/// Creates `path` with mode 0600, and fails if it exists. Returns its size.
fn write_private_file(path: &Path, contents: &mut impl Read) -> io::Result<u64> {
    create_private_directory(path.parent().expect("the path is inside a directory"))?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    inherit_parent_owner(path)?;
    let size = io::copy(contents, &mut file)?;
    file.sync_all().map(|()| size)
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_proptest_config())]

        #[test]
        fn an_accepted_name_stays_inside_the_destination(name in r"/?(state|secrets|plugins)(/(\.\.|\.|a|a\.wasm|C:|\\|)){0,4}") {
            if let Some(path) = parse_archive_entry_name(&name) {
                prop_assert!(path.components().all(|component| matches!(component, Component::Normal(_))));
                prop_assert_eq!(path.components().count(), name.split('/').count());
            }
        }
    }
}
