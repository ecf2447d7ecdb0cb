//! The process's limit on open file descriptors.

use std::sync::LazyLock;

/// Raises the soft limit to the hard limit on the first call, since many systems default to 256, and returns it.
pub fn raise_descriptor_limit() -> usize {
    static FILE_DESCRIPTOR_LIMIT: LazyLock<u64> = LazyLock::new(|| {
        let ceiling = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
        #[cfg(unix)]
        {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
            let current = current.map(|current| current.max(maximum.unwrap_or(ceiling).min(ceiling)));
            setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
            getrlimit(Resource::Nofile).current.unwrap_or(ceiling)
        }
        #[cfg(not(unix))]
        ceiling
    });
    *FILE_DESCRIPTOR_LIMIT as usize
}

/// Grows the process's descriptor table. Call it before the first thread starts: from then on, Linux waits for an RCU
/// grace period, some 10 ms, each time that the table doubles.
pub fn reserve_descriptor_table() {
    #[cfg(target_os = "linux")]
    {
        const RESERVED_DESCRIPTOR_COUNT: usize = 2048;
        let last_descriptor = raise_descriptor_limit().min(RESERVED_DESCRIPTOR_COUNT) - 1;
        rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stderr(), last_descriptor as i32).ok();
    }
}
