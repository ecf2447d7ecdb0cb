//! The table of rows. Each row measures a group of workloads, and defines their targets.

mod context;
mod echo;
mod features;
mod file_fixtures;
mod files;
mod loading;
mod resource_usage;
mod soak;

use anyhow::Result;

use self::BenchmarkFixture::{EditedPlugin, InputFiles, ManyPlugins, RustPlugin, SdkPlugin};
pub use self::context::BenchmarkContext;
use crate::measurement::Measurement;
use crate::server::ServerKind::{
    self, Baseline, CustomPeer, PythonSdk, ReferenceFiles, Rmcp, TypeScriptSdk, WebAssemblyPeer,
};

type BenchmarkFn = fn(&BenchmarkContext) -> Result<Vec<Measurement>>;

pub struct BenchmarkRow {
    pub name: &'static str,
    pub measure: BenchmarkFn,
    compared_servers: &'static [ServerKind],
    fixtures: &'static [BenchmarkFixture],
    /// Whether the row runs when the command line names no row.
    pub is_default: bool,
}

/// Something that must be built before a row runs.
enum BenchmarkFixture {
    RustPlugin(&'static str),
    /// A plugin that `toolpen build` builds.
    SdkPlugin(&'static str),
    /// An SDK plugin, rebuilt with one word changed.
    EditedPlugin(&'static str),
    /// The scale's `plugin_count` variants of `ten-tools`, compiled into the cache.
    ManyPlugins,
    InputFiles,
}

const ECHO_SERVERS: &[ServerKind] = &[Baseline, Rmcp, TypeScriptSdk, PythonSdk, WebAssemblyPeer, CustomPeer];
const DEMO_PLUGIN_FIXTURE: BenchmarkFixture = RustPlugin("demo");
const FILES_PLUGIN_FIXTURE: BenchmarkFixture = RustPlugin("files");
const TEN_TOOLS_PLUGIN_FIXTURE: BenchmarkFixture = RustPlugin("ten-tools");
const WORKLOAD_PLUGIN_FIXTURE: BenchmarkFixture = RustPlugin("workload");

pub const BENCHMARK_ROWS: &[BenchmarkRow] = &[
    BenchmarkRow::new("pipelined", echo::measure_pipelined_calls, ECHO_SERVERS, &[DEMO_PLUGIN_FIXTURE]),
    BenchmarkRow::new("paced", echo::measure_paced_calls, ECHO_SERVERS, &[DEMO_PLUGIN_FIXTURE]),
    BenchmarkRow::new("kept", echo::measure_kept_instance_calls, &[TypeScriptSdk], &[DEMO_PLUGIN_FIXTURE]),
    BenchmarkRow::new(
        "languages",
        echo::measure_guest_languages,
        &[PythonSdk, TypeScriptSdk, Rmcp],
        &[SdkPlugin("hello-python"), SdkPlugin("hello-js"), SdkPlugin("hello-c")],
    ),
    BenchmarkRow::new("http", echo::measure_http_throughput, &[Rmcp], &[DEMO_PLUGIN_FIXTURE]),
    BenchmarkRow::new("large", echo::measure_large_messages, &[Rmcp], &[DEMO_PLUGIN_FIXTURE]),
    BenchmarkRow::new(
        "neighbour",
        echo::measure_latency_under_load,
        &[],
        &[DEMO_PLUGIN_FIXTURE, WORKLOAD_PLUGIN_FIXTURE],
    ),
    BenchmarkRow::new(
        "start",
        loading::measure_startup,
        &[Baseline, Rmcp, TypeScriptSdk],
        &[DEMO_PLUGIN_FIXTURE, ManyPlugins],
    ),
    BenchmarkRow::new("drop", loading::measure_plugin_load, &[], &[TEN_TOOLS_PLUGIN_FIXTURE]),
    BenchmarkRow::new(
        "rebuild",
        loading::measure_plugin_reload,
        &[],
        &[EditedPlugin("hello-python"), EditedPlugin("hello-js")],
    ),
    BenchmarkRow::new("crowd", loading::measure_many_plugins, &[], &[ManyPlugins]),
    BenchmarkRow::new("memory", resource_usage::measure_memory, &[], &[ManyPlugins]),
    BenchmarkRow::new("idle", resource_usage::measure_idle_wakeups, &[], &[DEMO_PLUGIN_FIXTURE]),
    BenchmarkRow::new(
        "files",
        files::measure_file_tools_on_small_inputs,
        &[Baseline, ReferenceFiles],
        &[FILES_PLUGIN_FIXTURE, InputFiles],
    ),
    BenchmarkRow::new(
        "files-large",
        files::measure_file_tools_on_large_inputs,
        &[Baseline, ReferenceFiles],
        &[FILES_PLUGIN_FIXTURE, InputFiles],
    ),
    BenchmarkRow::new("write", files::measure_file_replacement, &[Baseline], &[FILES_PLUGIN_FIXTURE, InputFiles]),
    BenchmarkRow::new(
        "features",
        features::measure_plugin_feature_latency,
        &[],
        &[DEMO_PLUGIN_FIXTURE, WORKLOAD_PLUGIN_FIXTURE, ManyPlugins],
    ),
    BenchmarkRow {
        is_default: false,
        ..BenchmarkRow::new("soak", soak::measure_soak, &[], &[TEN_TOOLS_PLUGIN_FIXTURE])
    },
];

impl BenchmarkRow {
    const fn new(
        name: &'static str,
        measure: BenchmarkFn,
        compared_servers: &'static [ServerKind],
        fixtures: &'static [BenchmarkFixture],
    ) -> Self {
        Self { name, measure, compared_servers, fixtures, is_default: true }
    }

    pub fn uses_server(&self, kind: ServerKind) -> bool {
        self.compared_servers.contains(&kind)
    }

    pub fn list_make_goals(&self, context: &BenchmarkContext) -> Vec<String> {
        let fixture_goals = self.fixtures.iter().filter_map(|fixture| match fixture {
            RustPlugin(_) | ManyPlugins => Some("bench-rust-plugins".into()),
            SdkPlugin(name) => Some(format!("target/plugins/{name}.wasm")),
            EditedPlugin(name) => Some(format!("target/bench/plugins/edited-{name}.wasm")),
            InputFiles => None,
        });
        fixture_goals.chain(context.peers.iter().filter_map(|peer| peer.make_goal.map(String::from))).collect()
    }

    /// Fills the compile caches and writes the input files, which the row would otherwise do in its first run.
    pub fn prepare_fixtures(&self, context: &BenchmarkContext) -> Result<()> {
        for binary in context.list_binaries() {
            for fixture in self.fixtures {
                match fixture {
                    RustPlugin(name) | SdkPlugin(name) => drop(binary.create_home(&[name], "")?),
                    ManyPlugins => drop(binary.create_home_with_variants(context.scale.plugin_count, "")?),
                    InputFiles => drop(file_fixtures::create_input_files(context.scale)?),
                    EditedPlugin(_) => {}
                }
            }
        }
        Ok(())
    }
}
