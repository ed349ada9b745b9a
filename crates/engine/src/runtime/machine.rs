//! This process's share of the machine.

use std::path::Path;
use std::sync::OnceLock;

use super::cgroup::Cgroups;

/// The variables in which torchrun, Open MPI and MPICH give the number of ranks on this machine.
const LOCAL_RANKS: [&str; 3] =
    ["LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"];

/// This rank's share of the cores that cgroups and affinity allow. `HEADRACE_THREADS` overrides it.
pub fn default_threads() -> usize {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok().filter(|&n| n > 0);
    static THREADS: OnceLock<usize> = OnceLock::new();
    *THREADS.get_or_init(|| {
        number("HEADRACE_THREADS").unwrap_or_else(|| {
            let own = std::thread::available_parallelism().map_or(1, usize::from);
            let Some(ranks) = LOCAL_RANKS.into_iter().find_map(number) else { return own };
            let of_launcher = launcher(Path::new("/proc")).and_then(allowed_cores).unwrap_or(own);
            let quota = Cgroups::read(Path::new("/")).cores().unwrap_or(usize::MAX);
            share_of_cores(own, of_launcher.min(quota), ranks)
        })
    })
}

/// The ranks divide the cores of the whole job. Dividing those that a pinned rank may run on,
/// `own`, would cut its share twice.
fn share_of_cores(own: usize, of_job: usize, ranks: usize) -> usize {
    of_job.max(own).div_ceil(ranks).min(own)
}

/// The id of the nearest process, from this one upwards, that was not started as a rank.
fn launcher(proc: &Path) -> Option<u32> {
    let read = |pid: u32, name| std::fs::read(proc.join(pid.to_string()).join(name)).ok();
    let parent = |&pid: &u32| {
        let status = read(pid, "status")?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    // A rank's wrapper scripts and workers inherit its number.
    let is_rank = |pid| {
        let names = ["LOCAL_RANK=", "OMPI_COMM_WORLD_LOCAL_RANK=", "MPI_LOCALRANKID="];
        let gives_rank = |entry: &[u8]| names.iter().any(|name| entry.starts_with(name.as_bytes()));
        read(pid, "environ").is_some_and(|all| all.split(|&byte| byte == 0).any(gives_rank))
    };
    std::iter::successors(Some(std::process::id()), parent).find(|&pid| !is_rank(pid))
}

/// How many cores a process's affinity allows.
#[cfg(target_os = "linux")]
fn allowed_cores(pid: u32) -> Option<usize> {
    let pid = pid.try_into().ok()?;
    // SAFETY: a `cpu_set_t` is plain bits, and the call is given its true size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let is_known = libc::sched_getaffinity(pid, size_of_val(&set), &mut set) == 0;
        is_known.then_some(libc::CPU_COUNT(&set) as usize)
    }
}

#[cfg(not(target_os = "linux"))]
fn allowed_cores(_pid: u32) -> Option<usize> {
    None
}

/// The machine's memory, or the lowest limit of the cgroups around this process if that is less.
pub fn memory_limit() -> usize {
    static LIMIT: OnceLock<usize> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        physical_memory().min(Cgroups::read(Path::new("/")).memory().unwrap_or(usize::MAX))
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

#[cfg(test)]
mod tests {
    use super::super::cgroup::tests::tree;
    use super::*;

    #[test]
    fn ranks_divide_the_cores_of_the_job_once() {
        assert_eq!(share_of_cores(64, 64, 8), 8, "not pinned");
        assert_eq!(share_of_cores(8, 64, 8), 8, "pinned to cores of its own");
        assert_eq!(share_of_cores(32, 64, 8), 8, "pinned to a socket");
        assert_eq!(share_of_cores(2, 64, 8), 2, "pinned to less than its share");
        assert_eq!(share_of_cores(16, 16, 8), 2, "the whole job is pinned");
        assert_eq!(share_of_cores(64, 1, 8), 8, "only the launcher is pinned");
    }

    #[test]
    fn the_launcher_is_found_above_a_wrapper_script() {
        let own = std::process::id();
        let proc = tree(&[
            (&format!("{own}/status"), "Name:\tpython\nPPid:\t5000020\n"),
            (&format!("{own}/environ"), "A=1\0LOCAL_RANK=3\0"),
            ("5000020/status", "PPid:\t5000010\n"),
            ("5000020/environ", "LOCAL_RANK=3\0"),
            ("5000010/status", "PPid:\t1\n"),
            ("5000010/environ", "LOCAL_WORLD_SIZE=8\0"),
        ]);
        assert_eq!(launcher(proc.path()), Some(5_000_010));
        assert_eq!(launcher(tree(&[]).path()), Some(own));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn affinity_is_read_from_the_system() {
        let usable = std::thread::available_parallelism().unwrap().get();
        assert!(allowed_cores(std::process::id()).unwrap() >= usable);
    }
}
