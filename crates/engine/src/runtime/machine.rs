//! This process's share of the machine.

use std::sync::OnceLock;

/// The cores that cgroups and affinity allow, divided among the ranks on this machine.
/// `HEADRACE_THREADS` overrides it.
pub fn default_threads() -> usize {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok().filter(|&n| n > 0);
    static THREADS: OnceLock<usize> = OnceLock::new();
    *THREADS.get_or_init(|| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let local_ranks =
            ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"].into_iter().find_map(number);
        number("HEADRACE_THREADS").unwrap_or(cores.div_ceil(local_ranks.unwrap_or(1)))
    })
}

/// The machine's memory, or the container's limit if that is less.
pub fn memory_limit() -> usize {
    static LIMIT: OnceLock<usize> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let cgroups = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        let limits = cgroups
            .into_iter()
            .filter_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
        limits.fold(physical_memory(), usize::min)
    })
}

#[cfg(unix)]
fn physical_memory() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    let sizes = unsafe { [libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)] };
    sizes
        .into_iter()
        .map(|size| usize::try_from(size).unwrap_or(usize::MAX))
        .fold(1, usize::saturating_mul)
}

#[cfg(not(unix))]
fn physical_memory() -> usize {
    usize::MAX
}

/// The CPU time that this thread has used, where the system tells.
pub(super) fn thread_cpu_time() -> std::time::Duration {
    #[cfg(unix)]
    {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
    #[cfg(not(unix))]
    std::time::Duration::ZERO
}
