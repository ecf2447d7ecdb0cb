//! An MCP server that runs WebAssembly plugins in a sandbox. `docs/architecture.md` describes the modules.

mod atomic_file;
mod audit;
mod authoring;
mod call;
pub mod catalog;
pub mod cli;
mod clients;
pub mod config;
mod descriptors;
mod home;
mod install;
mod loader;
mod log;
mod metrics;
pub mod model;
mod package;
pub mod permissions;
pub mod protocol;
mod range_lock;
mod sandbox;
mod state;
mod text;
mod transport;

/// A fixed seed makes property tests run the same cases every time.
#[cfg(test)]
fn seeded_proptest_config() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
