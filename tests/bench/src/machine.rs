//! The machine's hardware and CPU load, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// Returns the value of the line `field_name: value` in the file at `path`.
fn read_proc_field(path: &str, field_name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("failed to read {path}; the benchmark needs Linux"))?;
    let field = text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == field_name);
    Ok(field.with_context(|| format!("{path} has no field {field_name}"))?.1.trim().into())
}

pub fn read_proc_number(path: &str, field_name: &str) -> Result<f64> {
    Ok(read_proc_field(path, field_name)?.trim_end_matches(" kB").parse()?)
}

pub fn get_core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub fn describe_machine() -> Result<String> {
    let processor = read_proc_field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.into());
    let memory_gib = read_proc_number("/proc/meminfo", "MemTotal")? / f64::from(1 << 20);
    let kernel_release = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    let kernel_version = kernel_release.trim().split('-').next().unwrap_or_default();
    Ok(format!("{} cores of {processor}, {memory_gib:.0} GiB, Linux {kernel_version}", get_core_count()))
}

/// Returns the fraction of all cores' time that other processes use during the next 200 ms.
pub fn measure_cpu_load() -> Result<f64> {
    let read_ticks = || -> Result<(f64, f64)> {
        let stat = fs::read_to_string("/proc/stat")?;
        let ticks: Vec<f64> = stat.split_whitespace().skip(1).take(8).map(str::parse).collect::<Result<_, _>>()?;
        Ok((ticks.iter().sum(), ticks[3] + ticks[4]))
    };
    let (total_before, idle_before) = read_ticks()?;
    std::thread::sleep(Duration::from_millis(200));
    let (total_after, idle_after) = read_ticks()?;
    Ok(1.0 - (idle_after - idle_before) / (total_after - total_before))
}
