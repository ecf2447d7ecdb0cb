//! The input files of the rows that measure the `files` plugin.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::paths::{create_scratch_directory, get_cargo_target_path};
use crate::sampling::WorkloadScale;

pub const FILLER_LINE: &str = "The quick brown fox jumps over the lazy dog, and then it does so once again.\n";
pub const SMALL_FILE_SIZE: usize = 4000;
const FILES_PER_DIRECTORY: usize = 100;

/// The text has no trailing newline, with which the reference server's `tail` returns one line too few.
pub fn generate_file_text(size: usize) -> String {
    format!("first line\n{0}mark 0.\n{0}last line", FILLER_LINE.repeat(size / 2 / FILLER_LINE.len()))
}

/// Returns the directory of read-only inputs, which persists across runs.
pub fn create_input_files(scale: &WorkloadScale) -> Result<PathBuf> {
    let input_directory = get_cargo_target_path(&format!("bench/inputs-{}", scale.tree_file_count));
    if !input_directory.exists() {
        let staging_directory = create_scratch_directory()?;
        let root = staging_directory.path();
        fs::write(root.join("small.txt"), generate_file_text(SMALL_FILE_SIZE))?;
        fs::write(root.join("large.txt"), generate_file_text(scale.large_file_size))?;
        fs::write(root.join("image.png"), "abc".repeat(SMALL_FILE_SIZE / 3))?;
        for index in 0..scale.tree_file_count {
            let parent = root.join(format!("tree/directory{}", index / FILES_PER_DIRECTORY));
            fs::create_dir_all(&parent)?;
            fs::write(parent.join(format!("file{index}.txt")), FILLER_LINE.repeat(4))?;
        }
        fs::write(root.join("tree/directory3/needle.md"), "a needle\n")?;
        fs::rename(staging_directory.keep(), &input_directory)?;
    }
    Ok(input_directory)
}
