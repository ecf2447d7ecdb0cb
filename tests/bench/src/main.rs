//! Benchmarks toolpen against its peers. docs/performance.md describes the method.

mod chart;
mod echo_client;
mod home;
mod http;
mod jsonrpc;
mod machine;
mod measurement;
mod options;
mod paths;
mod peers;
mod process;
mod publish;
mod request;
mod results;
mod rows;
mod sampling;
mod server;
mod statistics;
mod stdio;
mod summary;
mod units;
mod variants;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;

use crate::machine::{describe_machine, measure_cpu_load};
use crate::measurement::Measurement;
use crate::options::BenchmarkOptions;
use crate::results::{BenchmarkResult, hash_binary};
use crate::rows::{BenchmarkContext, BenchmarkRow};

fn main() -> Result<ExitCode> {
    let options = BenchmarkOptions::parse();
    let rows = options.select_rows()?;
    if options.list_make_goals {
        let mut goals: BTreeSet<_> = rows.iter().flat_map(|(row, context)| row.list_make_goals(context)).collect();
        goals.extend(options.toolpen.is_none().then(|| "bench-toolpen".into()));
        println!("{}", Vec::from_iter(goals).join(" "));
    } else if options.publish {
        publish::publish_results()?;
    } else if options.prepare {
        rows.iter().try_for_each(|(row, context)| row.prepare_fixtures(context))?;
    } else {
        return run_benchmarks(&rows, options.save);
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns a failure status only if a row could not be measured. A missed target does not change the status.
fn run_benchmarks(rows: &[(&BenchmarkRow, BenchmarkContext)], should_save: bool) -> Result<ExitCode> {
    let (machine, mut exit_code, mut target_outcomes) = (describe_machine()?, ExitCode::SUCCESS, Vec::new());
    for (row, context) in rows {
        let binary_hash = hash_binary(&context.toolpen.path)?;
        let (background_load, start_time) = (measure_cpu_load()?, Instant::now());
        match (row.measure)(context) {
            Ok(measurements) => {
                target_outcomes.extend(measurements.iter().filter_map(Measurement::is_target_met));
                let (row_name, machine) = (row.name.into(), machine.clone());
                let result = BenchmarkResult { row_name, machine, binary_hash, background_load, measurements };
                result.print_table(start_time.elapsed());
                if should_save {
                    result.save()?;
                }
            }
            Err(error) => {
                println!("{} FAILED: {error:#}\n", row.name);
                exit_code = ExitCode::FAILURE;
            }
        }
    }
    let met_count = target_outcomes.iter().filter(|is_met| **is_met).count();
    println!("Targets: {met_count} met, {} missed. {machine}", target_outcomes.len() - met_count);
    Ok(exit_code)
}
