//! Prints, saves and loads the results of a row.

use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::measurement::{Measurement, RESULT_TABLE_HEADERS};
use crate::paths::{get_cargo_target_path, read_build_output};

const BUSY_CPU_LOAD_THRESHOLD: f64 = 0.2;

const RESULTS_DIRECTORY: &str = "bench/results";

/// The results of one run of one row.
#[derive(Serialize, Deserialize)]
pub struct BenchmarkResult {
    pub row_name: String,
    pub machine: String,
    /// Identifies the measured binary, so that `--publish` does not combine different builds.
    pub binary_hash: u64,
    /// The fraction of CPU time that other processes used when the row started.
    pub background_load: f64,
    pub measurements: Vec<Measurement>,
}

pub fn hash_binary(path: &Path) -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    hasher.write(&read_build_output(path)?);
    Ok(hasher.finish())
}

impl BenchmarkResult {
    pub fn was_machine_busy(&self) -> bool {
        self.background_load > BUSY_CPU_LOAD_THRESHOLD
    }

    pub fn print_table(&self, elapsed: Duration) {
        println!("{}, in {:.0} s.", self.row_name, elapsed.as_secs_f64());
        if self.was_machine_busy() {
            println!("Other processes used {:.0}% of the CPU when the row started.", self.background_load * 100.0);
        }
        let header = RESULT_TABLE_HEADERS.map(String::from);
        let lines: Vec<_> =
            std::iter::once(header).chain(self.measurements.iter().map(Measurement::format_table_cells)).collect();
        let get_width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
        for cells in &lines {
            let padded = cells.iter().enumerate().map(|(column, cell)| format!("  {cell:<0$}", get_width(column)));
            println!("{}", padded.collect::<String>().trim_end());
        }
        println!();
    }

    /// Writes a new file, named `TIMESTAMP-ROW.json`.
    pub fn save(&self) -> Result<()> {
        let directory = get_cargo_target_path(RESULTS_DIRECTORY);
        fs::create_dir_all(&directory)?;
        let file_name = format!("{}-{}.json", SystemTime::UNIX_EPOCH.elapsed()?.as_millis(), self.row_name);
        Ok(fs::write(directory.join(file_name), serde_json::to_vec_pretty(self)?)?)
    }
}

/// Returns every saved result, oldest first.
pub fn load_saved_results() -> Result<Vec<BenchmarkResult>> {
    let directory = get_cargo_target_path(RESULTS_DIRECTORY);
    fs::create_dir_all(&directory)?;
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let load_result = |path: &Path| {
        serde_json::from_slice(&fs::read(path)?)
            .with_context(|| format!("{} is not a result of this benchmark version; delete it", path.display()))
    };
    paths.iter().map(|path| load_result(path)).collect()
}
