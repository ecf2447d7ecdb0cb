//! The command line.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::home::ToolpenBinary;
use crate::paths::get_cargo_target_path;
use crate::peers::list_builtin_peers;
use crate::rows::{BENCHMARK_ROWS, BenchmarkContext, BenchmarkRow};
use crate::sampling::WorkloadScale;
use crate::server::{ServerCommand, ServerKind};

/// Benchmarks toolpen against its peers, and checks every result. `make bench` builds the required files.
#[derive(Parser)]
pub struct BenchmarkOptions {
    /// The rows to run [default: all except soak]
    #[arg(value_name = "ROWS", value_parser = PossibleValuesParser::new(BENCHMARK_ROWS.iter().map(|row| row.name)))]
    row_names: Vec<String>,
    /// The binary to measure [default: target/release/toolpen]
    #[arg(long, value_name = "FILE")]
    pub toolpen: Option<PathBuf>,
    /// Another toolpen binary to compare with in the rows pipelined, paced, start, files, files-large and write
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Add a stdio server to the rows pipelined and paced. It needs a tool `…echo` that takes `text`. May be repeated
    #[arg(long = "peer", value_name = "NAME=COMMAND")]
    #[arg(value_parser = |value: &str| ServerCommand::parse(value, ServerKind::CustomPeer))]
    custom_peers: Vec<ServerCommand>,
    /// Like --peer, and apply toolpen's targets for WebAssembly peers
    #[arg(long = "wasm-peer", value_name = "NAME=COMMAND")]
    #[arg(value_parser = |value: &str| ServerCommand::parse(value, ServerKind::WebAssemblyPeer))]
    wasm_peers: Vec<ServerCommand>,
    /// Measure only the peers whose names start with these prefixes, in any case. `baseline` selects no peer
    #[arg(long = "against", value_name = "NAME,…", value_delimiter = ',')]
    peer_prefixes: Vec<String>,
    /// The number of samples per server
    #[arg(long = "rounds", value_name = "COUNT", default_value_t = 15)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    round_count: u16,
    /// Use tiny workloads, to test the rows. The results say nothing about speed
    #[arg(long)]
    quick: bool,
    /// Add each row's samples to the saved runs in target/bench/results/
    #[arg(long, conflicts_with = "quick")]
    pub save: bool,
    /// Only compile the plugins and write the input files of the rows
    #[arg(long)]
    pub prepare: bool,
    /// Only print the make goals that the rows and peers require
    #[arg(long)]
    pub list_make_goals: bool,
    /// Only write the ranges over the saved runs into docs/performance.md and docs/benchmark.svg
    #[arg(long)]
    pub publish: bool,
}

impl BenchmarkOptions {
    pub fn select_rows(&self) -> Result<Vec<(&'static BenchmarkRow, BenchmarkContext)>> {
        let peers = self.select_peers()?;
        let is_selected = |row: &&BenchmarkRow| {
            self.row_names.iter().any(|name| name == row.name) || (self.row_names.is_empty() && row.is_default)
        };
        let build_context = |row: &BenchmarkRow| BenchmarkContext {
            scale: if self.quick { &WorkloadScale::QUICK } else { &WorkloadScale::FULL },
            round_count: if self.quick { 1 } else { self.round_count.into() },
            toolpen: ToolpenBinary::new(
                self.toolpen.clone().unwrap_or_else(|| get_cargo_target_path("release/toolpen")),
            ),
            baseline: self
                .baseline
                .clone()
                .filter(|_| row.uses_server(ServerKind::Baseline))
                .map(ToolpenBinary::new_baseline),
            peers: peers.iter().filter(|peer| row.uses_server(peer.kind)).cloned().collect(),
        };
        Ok(BENCHMARK_ROWS.iter().filter(is_selected).map(|row| (row, build_context(row))).collect())
    }

    fn select_peers(&self) -> Result<Vec<ServerCommand>> {
        let mut peers = [&list_builtin_peers()[..], &self.wasm_peers, &self.custom_peers].concat();
        let has_prefix = |name: &str, prefix: &String| name.to_lowercase().starts_with(&prefix.to_lowercase());
        let names: Vec<_> =
            peers.iter().map(|peer| &*peer.name).chain(self.baseline.as_ref().map(|_| "baseline")).collect();
        for prefix in &self.peer_prefixes {
            let is_known = names.iter().any(|name| has_prefix(name, prefix));
            ensure!(is_known, "--against: no peer name starts with `{prefix}`; the names are {}", names.join(", "));
        }
        if !self.peer_prefixes.is_empty() {
            peers.retain(|peer| self.peer_prefixes.iter().any(|prefix| has_prefix(&peer.name, prefix)));
        }
        Ok(peers)
    }
}
