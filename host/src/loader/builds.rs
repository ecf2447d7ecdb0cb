//! The build status of each digest in the plugin directory, and the queue of compile jobs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::LoaderEvent;
use super::cache::CodeCache;
use super::compiler::{CompileJob, CompileResult, CompilerProcessGuard, LARGE_PLUGIN_SIZE};
use super::directory::PluginFile;
use crate::catalog::PluginBuild;
use crate::config::Config;
use crate::home::Home;
use crate::model::Digest;

/// Small files have their own compiler processes, so that they never wait behind large ones.
const MAX_CONCURRENT_SMALL_COMPILES: usize = 4;
const MAX_CONCURRENT_LARGE_COMPILES: usize = 2;

/// After an I/O failure, the delay is ten times as long as the attempt took, and at least this.
const MIN_COMPILE_RETRY_DELAY: Duration = Duration::from_secs(1);

const FIRST_CACHE_EVICTION_DELAY: Duration = Duration::from_secs(2);
const CACHE_EVICTION_INTERVAL: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub enum BuildStatus {
    Compiling,
    Ready(Arc<PluginBuild>),
    Failed(String),
    /// The build lists nothing.
    ServerStartFailed(Arc<PluginBuild>, String),
}

/// The digests of a file and of the settings that it starts with if it is a server.
pub type BuildKey = (Digest, Digest);

struct BuildQueueEntry {
    /// It stays `Failed` during a retry.
    status: BuildStatus,
    /// When the next compile job is due, if one is.
    due_at: Option<Instant>,
    running: Option<RunningCompileJob>,
}

struct RunningCompileJob {
    job: CompileJob,
    started_at: Instant,
    is_large: bool,
    _child: CompilerProcessGuard,
}

impl BuildQueueEntry {
    fn new(build: Option<Arc<PluginBuild>>) -> Self {
        let due_at = build.is_none().then(Instant::now);
        Self { status: build.map_or(BuildStatus::Compiling, BuildStatus::Ready), due_at, running: None }
    }

    fn from_failure(reason: String, retry_delay: Option<Duration>) -> Self {
        let due_at = retry_delay.map(|delay| Instant::now() + delay.max(MIN_COMPILE_RETRY_DELAY));
        Self { status: BuildStatus::Failed(reason), due_at, running: None }
    }
}

pub struct BuildQueue {
    cache: CodeCache,
    events: Sender<LoaderEvent>,
    entries: HashMap<BuildKey, BuildQueueEntry>,
    keys_by_name: HashMap<String, BuildKey>,
    next_eviction_at: Instant,
}

impl BuildQueue {
    pub fn new(cache: CodeCache, events: Sender<LoaderEvent>) -> Self {
        Self {
            cache,
            events,
            entries: HashMap::new(),
            keys_by_name: HashMap::new(),
            next_eviction_at: Instant::now() + FIRST_CACHE_EVICTION_DELAY,
        }
    }

    /// Starts compile jobs for `files` and cancels all other jobs. A rejected file is compiled again only when it or
    /// the settings change.
    pub fn sync_jobs(&mut self, home: &Home, files: &[PluginFile], config: &Config, have_settings_changed: bool) {
        let create_job = |file| {
            let job = CompileJob::new(home, file, config);
            ((job.digest, job.start_settings.compute_digest()), file, job)
        };
        let jobs: Vec<_> = files.iter().filter(|file| file.digest.is_ok()).map(create_job).collect();
        self.keys_by_name = jobs.iter().map(|(key, file, _)| (file.name.clone(), *key)).collect();
        // Only a server's build depends on its settings.
        let get_plugin_build = |((digest, _), entry): (&BuildKey, &BuildQueueEntry)| match &entry.status {
            BuildStatus::Ready(build) if !build.validated_listing.listing.is_server => Some((*digest, build.clone())),
            _ => None,
        };
        let plugin_builds: HashMap<_, _> = self.entries.iter().filter_map(get_plugin_build).collect();
        let keys: HashSet<_> = self.keys_by_name.values().collect();
        self.entries.retain(|key, _| keys.contains(key));
        let mut job_counts = [0, 0];
        for running in self.entries.values().flat_map(|entry| &entry.running) {
            job_counts[usize::from(running.is_large)] += 1;
        }
        for (key, file, job) in jobs {
            let open_build = || plugin_builds.get(&job.digest).cloned().or_else(|| self.cache.open_build(&job));
            let entry = self.entries.entry(key).or_insert_with(|| BuildQueueEntry::new(open_build()));
            let has_failed = matches!(entry.status, BuildStatus::Failed(_) | BuildStatus::ServerStartFailed(..));
            if has_failed && (have_settings_changed || file.is_modified) {
                *entry = BuildQueueEntry::new(None);
            }
            let is_large = file.size > LARGE_PLUGIN_SIZE;
            let job_count = &mut job_counts[usize::from(is_large)];
            let has_capacity =
                *job_count < if is_large { MAX_CONCURRENT_LARGE_COMPILES } else { MAX_CONCURRENT_SMALL_COMPILES };
            if entry.due_at.take_if(|due_at| has_capacity && *due_at <= Instant::now()).is_some() {
                *job_count += 1;
                let (started_at, events) = (Instant::now(), self.events.clone());
                match job.start(move |result| drop(events.send(LoaderEvent::CompileFinished(key, started_at, result))))
                {
                    Ok(_child) => entry.running = Some(RunningCompileJob { job, started_at, is_large, _child }),
                    Err(error) => {
                        *entry = BuildQueueEntry::from_failure(format!("{error:#}"), Some(MIN_COMPILE_RETRY_DELAY))
                    }
                }
            }
        }
    }

    pub fn finish_job(&mut self, key: BuildKey, started_at: Instant, result: CompileResult) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Some(running) = entry.running.take_if(|running| running.started_at == started_at) else { return };
        let retry_delay = Some(started_at.elapsed() * 10);
        *entry = match result {
            CompileResult::Cached => match self.cache.open_build(&running.job) {
                None => BuildQueueEntry::from_failure(self.cache.describe_missing_entry(), retry_delay),
                build => BuildQueueEntry::new(build),
            },
            CompileResult::ServerStartFailed(reason) => match self.cache.open_unlisted_server_build(&running.job) {
                Some(build) => BuildQueueEntry {
                    status: BuildStatus::ServerStartFailed(build, reason),
                    due_at: None,
                    running: None,
                },
                None => BuildQueueEntry::from_failure(reason, None),
            },
            CompileResult::Rejected(reason) => BuildQueueEntry::from_failure(reason, None),
            CompileResult::IoFailure(reason) => BuildQueueEntry::from_failure(reason, retry_delay),
            CompileResult::Outdated => BuildQueueEntry::new(None),
        };
    }

    pub fn get_status(&self, file: &PluginFile) -> BuildStatus {
        match &file.digest {
            Ok(_) => self.entries[&self.keys_by_name[&file.name]].status.clone(),
            Err(reason) => BuildStatus::Failed(reason.clone()),
        }
    }

    pub fn evict_cache_if_due(&mut self) {
        if Instant::now() >= self.next_eviction_at {
            self.next_eviction_at = Instant::now() + CACHE_EVICTION_INTERVAL;
            self.cache.evict_unused_entries(self.entries.keys().map(|(digest, _)| *digest));
        }
    }
}
