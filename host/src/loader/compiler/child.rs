//! The compiler process, which adds to the cache whatever one build lacks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};

use super::{
    CompileJob, EXIT_CODE_COMPILE_JOB_OUTDATED, EXIT_CODE_IO_FAILURE, EXIT_CODE_PLUGIN_REJECTED,
    EXIT_CODE_SERVER_START_FAILED, LARGE_PLUGIN_SIZE,
};
use crate::call::{SharedCallServices, describe_plugin};
use crate::catalog::{
    Catalog, CatalogRegistry, LoaderSnapshot, Plugin, PluginBuild, RouteFirstSeenTimes, sanitize_plugin_listing,
};
use crate::config::{ByteCount, Config, MIB, Policy, ServerLimits, TimeSpan};
use crate::home::Home;
use crate::loader::cache::{self, BuildKind, CodeCache};
use crate::model::{Digest, Listing, User};
use crate::package::{PackageMounts, ServerPackage};
use crate::sandbox::{CompiledCode, IncrementalCompileCache, LinkedComponent, Sandbox};
use crate::state::EmptyStore;

const MAX_REASON_LENGTH: usize = 4000;

/// Parsing a large bundle takes more memory than running it.
const PREPARE_MEMORY_LIMIT: u64 = 2048 * MIB;

pub fn run_compiler(home: &Home, job: &str, file: PathBuf) -> Result<()> {
    let parse_job = || {
        let start_settings = serde_json::from_str(&io::stdin().lines().next().transpose()?.unwrap_or_default())?;
        anyhow::Ok(CompileJob { file, start_settings, ..serde_json::from_str(job)? })
    };
    let job = parse_job().context("toolpen runs this command by itself")?;
    std::thread::spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        std::process::exit(EXIT_CODE_COMPILE_JOB_OUTDATED);
    });
    let limits = ServerLimits { stack: ByteCount(job.stack), ..ServerLimits::default() };
    let sandbox = Sandbox::new(home.clone(), &limits, Arc::new(EmptyStore));
    let compiler = Compiler { home, cache: CodeCache::new(home), job, sandbox };
    compiler.fill_cache().or_else(|error| {
        let is_io_failure = error.chain().any(|cause| cause.is::<io::Error>());
        exit_with_error(
            if is_io_failure { EXIT_CODE_IO_FAILURE } else { EXIT_CODE_PLUGIN_REJECTED },
            &format!("{error:#}"),
        )
    })
}

struct Compiler<'a> {
    home: &'a Home,
    cache: CodeCache,
    job: CompileJob,
    sandbox: Arc<Sandbox>,
}

impl Compiler<'_> {
    fn fill_cache(&self) -> Result<()> {
        let Self { cache, job, sandbox, .. } = self;
        let _lock = cache.lock_entry(job.digest)?;
        let cached_command = match cache.read_build_kind(job.digest) {
            Some(BuildKind::Plugin) => return Ok(()),
            Some(BuildKind::Command) => cache.load_code(job.digest, sandbox).ok(),
            _ => None,
        };
        let started_at = start_limit_monitor(job);
        if let Some(program) = cached_command {
            return self.list_server(program, None);
        }
        let wasm = self.read_plugin_file();
        if let Some(package) = ServerPackage::parse(&wasm)? {
            let program = self.prepare_package(&package)?;
            cache.write_entry(job.digest, BuildKind::Package, &[], Listing::default())?;
            return self.list_server(program, Some(package.manifest.version));
        }
        let (program, code) = self.compile(&wasm, &job.name)?;
        if program.is_server() {
            cache.write_entry(job.digest, BuildKind::Command, &code, Listing::default())?;
            return self.list_server(program, None);
        }
        let program = Arc::new(program);
        let mut listing =
            (self.describe(&program, Config::default(), |_| ())).context("it failed to describe itself")?;
        program.add_embedded_descriptions(&wasm, &mut listing);
        let listing = sanitize_plugin_listing(listing);
        enforce_compiler_limits(job, started_at);
        cache.write_entry(job.digest, BuildKind::Plugin, &code, listing)
    }

    /// Exits if the file no longer has the job's digest.
    fn read_plugin_file(&self) -> Vec<u8> {
        let mut wasm = Vec::new();
        let read = File::open(&self.job.file).and_then(|file| file.take(self.job.size + 1).read_to_end(&mut wasm));
        if read.is_err() || Digest::from_bytes(&wasm) != self.job.digest {
            std::process::exit(EXIT_CODE_COMPILE_JOB_OUTDATED);
        }
        wasm
    }

    /// Compiled functions are kept under `name`, since the next build of that name shares the most with this one.
    fn compile(&self, wasm: &[u8], name: &str) -> Result<(LinkedComponent, Vec<u8>)> {
        let path = self.cache.get_entry_path(Digest::from_bytes(name.as_bytes()), "functions");
        let read_functions =
            || IncrementalCompileCache::from_bytes(cache::read_checksummed_file(&path).unwrap_or_default().into());
        let functions = (wasm.len() as u64 > LARGE_PLUGIN_SIZE).then(read_functions).map(Arc::new);
        let compiled = self.sandbox.compile(wasm, functions.clone())?;
        functions.and_then(|functions| cache::write_checksummed_file(&path, &functions.to_bytes()).ok());
        Ok(compiled)
    }

    /// Extracts the package, compiles its runtime, and has the runtime write bytecode, as far as each is not cached.
    fn prepare_package(&self, package: &ServerPackage<'_>) -> Result<LinkedComponent> {
        let Self { cache, job, sandbox, .. } = self;
        cache.extract_package(job.digest, package)?;
        let layout = cache.find_package_layout(job.digest)?;
        let runtime_lock = cache.lock_entry(layout.snapshot_digest)?;
        let runtime = cache.load_code(layout.snapshot_digest, sandbox).or_else(|_| {
            // No plugin name has a slash.
            let name = format!("runtimes/{}", package.manifest.runtime.as_str());
            let compiled = self.compile(&fs::read(&layout.snapshot_path)?, &name);
            let (runtime, code) =
                compiled.with_context(|| format!("cannot load {}", layout.snapshot_path.display()))?;
            cache.write_entry(layout.snapshot_digest, BuildKind::Command, &code, Listing::default())?;
            anyhow::Ok(runtime)
        })?;
        drop(runtime_lock);
        cache.fill_directory_once(&layout.mounts.cache_directory, |directory| {
            let mounts =
                PackageMounts { cache_directory: directory.into(), is_preparing: true, ..layout.mounts.clone() };
            let raise_limits = |policy: &mut Policy| {
                policy.settings.timeout = TimeSpan(job.compile_timeout);
                policy.settings.memory = ByteCount(job.memory.max(PREPARE_MEMORY_LIMIT));
                policy.settings.storage = ByteCount(crate::package::MAX_UNPACKED_SIZE);
            };
            let prepared = self.describe(&Arc::new(runtime.with_package(mounts)), Config::default(), raise_limits);
            prepared.map(drop).context("its code cannot be compiled")
        })?;
        Ok(runtime.with_package(layout.mounts))
    }

    /// Starts the server to read its lists, unless they are cached. `package_version` replaces the version that the
    /// server reports, which its authors often leave unchanged.
    fn list_server(&self, program: LinkedComponent, package_version: Option<String>) -> Result<()> {
        let Self { cache, job, home, .. } = self;
        if cache.read_server_listing(job).is_some() {
            return Ok(());
        }
        // These settings say which files in its directories are protected.
        let config = job.start_settings.has_directories().then(|| Config::load(&home.settings_path())).transpose()?;
        let config = Config { folders: Vec::new(), ..config.unwrap_or_default() };
        match self.describe(&Arc::new(program), config, |policy| job.start_settings.apply_to_policy(policy)) {
            Ok(mut listing) => {
                listing.version = package_version.filter(|version| !version.is_empty()).or(listing.version);
                cache.write_server_listing(job, &sanitize_plugin_listing(listing))
            }
            Err(error) => exit_with_error(
                EXIT_CODE_SERVER_START_FAILED,
                &job.start_settings.redact_variable_values(format!("{error:#}")),
            ),
        }
    }

    /// Runs the describe step of `program`, with no permissions except those that `adjust_policy` adds.
    fn describe(
        &self,
        program: &Arc<LinkedComponent>,
        config: Config,
        adjust_policy: impl FnOnce(&mut Policy),
    ) -> Result<Listing> {
        let job = &self.job;
        let mut policy = Policy::new(&config, &job.name, job.digest, Vec::new());
        (policy.settings.timeout, policy.settings.memory) = (TimeSpan(job.timeout), ByteCount(job.memory));
        adjust_policy(&mut policy);
        let registry = Arc::<CatalogRegistry>::default();
        registry.publish(Arc::new(Catalog::new(LoaderSnapshot { config: Arc::new(config), ..Default::default() })));
        let services = SharedCallServices::new(self.home.clone(), registry, self.sandbox.clone(), Vec::new());
        let listing = Listing { is_server: program.is_server(), ..Listing::default() };
        let build = PluginBuild::new(job.digest, listing, CompiledCode::new(program.clone()));
        let first_seen = RouteFirstSeenTimes { scanned_at: SystemTime::now(), created_at: SystemTime::now() };
        let plugin = Plugin::new(policy, job.file.clone(), first_seen, build, None);
        let view = services.registry.get_view(&User::default());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(describe_plugin(&services, &view, &plugin))?)
    }
}

/// Starts the thread that enforces `compile-timeout` and `compile-memory`, and returns the start time.
fn start_limit_monitor(job: &CompileJob) -> Instant {
    let (started_at, job) = (Instant::now(), job.clone());
    std::thread::spawn(move || {
        loop {
            enforce_compiler_limits(&job, started_at);
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    started_at
}

fn enforce_compiler_limits(job: &CompileJob, started_at: Instant) {
    let reject = |excess: String, setting: &str| {
        let reason = format!("compiling it takes over {excess}; raise `{setting}` under [limits] in toolpen.toml");
        exit_with_error(EXIT_CODE_PLUGIN_REJECTED, &reason)
    };
    if started_at.elapsed() > job.compile_timeout {
        reject(TimeSpan(job.compile_timeout).to_string(), "compile-timeout");
    }
    if memory_stats::memory_stats().is_some_and(|stats| stats.physical_mem as u64 > job.compile_memory) {
        let limit: ByteCount = ByteCount(job.compile_memory);
        reject(format!("{limit} of memory"), "compile-memory");
    }
}

fn exit_with_error(status: i32, reason: &str) -> ! {
    // The lock is never released, so if two threads fail at once, only one prints its reason.
    let _stdout = io::stdout().lock();
    println!("{}", crate::text::truncate(reason, MAX_REASON_LENGTH));
    std::process::exit(status)
}
