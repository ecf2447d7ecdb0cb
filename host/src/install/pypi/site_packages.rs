//! The wheels that uv has extracted into a package.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::requirement::normalize_package_name;
use crate::install::packaging::{SizeBudget, is_native_binary, select_executable};

/// uv writes these, and they differ between installations.
const INSTALLER_FILE_NAMES: [&str; 4] = [".lock", "direct_url.json", "uv_cache.json", "REQUESTED"];

pub struct InstalledWheel {
    name: String,
    pub metadata_directory: PathBuf,
    /// The absolute paths of its Python files.
    pub source_files: Vec<PathBuf>,
}

impl InstalledWheel {
    pub fn find(site_directory: &Path, name: &str) -> Result<Self> {
        let is_own_directory = |path: &PathBuf| {
            let file_name = path.file_name().unwrap_or_default().to_string_lossy();
            let stem = file_name.strip_suffix(".dist-info").and_then(|stem| stem.rsplit_once('-'));
            stem.is_some_and(|(own_name, _)| normalize_package_name(own_name) == name)
        };
        let metadata_directory = site_directory.read_dir()?.flatten().map(|entry| entry.path()).find(is_own_directory);
        let metadata_directory = metadata_directory.with_context(|| format!("the wheel of {name} has no metadata"))?;
        let record = fs::read_to_string(metadata_directory.join("RECORD"))?;
        let paths = record
            .lines()
            .filter_map(get_recorded_path)
            .filter(|path| path.ends_with(".py") && !path.starts_with("bin/"));
        Ok(Self {
            name: name.into(),
            metadata_directory,
            source_files: paths.map(|path| site_directory.join(path)).collect(),
        })
    }

    /// Returns the `MODULE:FUNCTION` of a console script, or `None` if there is none.
    pub fn select_console_script(&self, bin: Option<&str>) -> Result<Option<String>> {
        let text = fs::read_to_string(self.metadata_directory.join("entry_points.txt")).unwrap_or_default();
        let section = text.lines().map(str::trim).skip_while(|line| *line != "[console_scripts]").skip(1);
        let entries = section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        select_entry_point(&self.name, entries, bin)
    }
}

/// `scripts` maps commands to entry points. Returns `None` if there are none and `bin` requests none.
pub fn select_entry_point<'a>(
    package_name: &str,
    scripts: impl Iterator<Item = (&'a str, &'a str)>,
    bin: Option<&str>,
) -> Result<Option<String>> {
    let scripts: BTreeMap<_, _> = scripts.map(|(command, target)| (command.trim(), target.trim())).collect();
    if scripts.is_empty() && bin.is_none() {
        return Ok(None);
    }
    let target = select_executable(package_name, &scripts, bin)?;
    Ok(Some(target.split('[').next().unwrap_or_default().replace(' ', "")))
}

/// Deletes native code and the files that differ between installations, and charges the rest to `budget`.
pub fn prune_site_packages(site_directory: &Path, budget: &mut SizeBudget) -> Result<()> {
    let mut record_paths = Vec::new();
    for entry in ignore::WalkBuilder::new(site_directory).standard_filters(false).build() {
        let entry = entry?;
        if !entry.file_type().is_some_and(|file_type| file_type.is_file()) {
            continue;
        }
        let (path, file_name, mut header) = (entry.path(), entry.file_name().to_string_lossy(), Vec::new());
        File::open(path)?.take(4).read_to_end(&mut header)?;
        let is_metadata =
            path.parent().is_some_and(|it| it == site_directory || it.extension() == Some("dist-info".as_ref()));
        let is_unused = is_native_binary(&file_name, &header)
            || path.starts_with(site_directory.join("bin"))
            || file_name.ends_with(".pyc")
            || (is_metadata && INSTALLER_FILE_NAMES.contains(&&*file_name));
        if is_unused {
            fs::remove_file(path)?;
        } else {
            budget.charge_file(entry.metadata()?.len())?;
            record_paths.extend((is_metadata && file_name == "RECORD").then(|| path.to_owned()));
        }
    }
    for path in record_paths {
        let record = fs::read_to_string(&path)?;
        let is_present = |line: &&str| get_recorded_path(line).is_some_and(|path| site_directory.join(path).exists());
        let lines: Vec<_> = record.lines().filter(is_present).chain([""]).collect();
        // The file may be a hard link into uv's cache.
        fs::remove_file(&path)?;
        fs::write(&path, lines.join("\n"))?;
    }
    Ok(())
}

/// Returns the path in a line of `RECORD`, unless it is outside `site-packages`.
fn get_recorded_path(line: &str) -> Option<&str> {
    let path = line.rsplitn(3, ',').last()?.trim_matches('"');
    Path::new(path).components().all(|component| matches!(component, std::path::Component::Normal(_))).then_some(path)
}
