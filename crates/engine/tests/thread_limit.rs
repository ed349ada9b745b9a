//! The pool where the system refuses threads. The limit binds the whole process, so this file has
//! one test.
#![cfg(target_os = "linux")]

use std::collections::HashSet;
use std::thread::{self, ThreadId};
use std::time::Duration;

use headrace_engine::runtime::pool::{self, Lease};
use headrace_engine::{Error, ErrorKind, Iter, Parts, Registry, Result};

/// Runs `work` with room for this many more MiB of address space. A thread's stack takes 16.
fn with_room<T>(mebibytes: u64, work: impl FnOnce() -> T) -> T {
    let set = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the pointer is to a live `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    };
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    let kibibytes: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
    set((kibibytes << 10) + (mebibytes << 20));
    let result = work();
    set(libc::RLIM_INFINITY);
    result
}

fn square(number: u64) -> Result<(u64, ThreadId)> {
    thread::sleep(Duration::from_millis(1));
    match number {
        5 => Err(Error::data("five")),
        _ => Ok((number * number, thread::current().id())),
    }
}

/// Checks the results of `square` on 0..40, and gives the threads that made them.
fn makers(results: Vec<Result<(u64, ThreadId)>>) -> HashSet<ThreadId> {
    let squares = results.iter().map(|result| result.as_ref().ok().map(|(square, _)| *square));
    assert!(squares.eq((0..40).map(|number| (number != 5).then_some(number * number))));
    results.into_iter().flatten().map(|(_, thread)| thread).collect()
}

#[test]
fn work_is_done_or_refused_without_threads_and_the_pool_recovers() {
    let (numbers, lease) = (|| Vec::from_iter(0..40), Lease::new(3));
    let here = HashSet::from([thread::current().id()]);
    let mut registry = Registry::default();
    headrace_engine::operators::register(&mut registry);
    let params = serde_json::json!({ "start": 0, "stop": 100, "step": 1, "output_type": "int64" });
    let range = registry.plan("range", Parts { params, ..Parts::default() }).unwrap();

    with_room(8, || {
        assert_eq!(makers(pool::map(numbers(), square)), here);
        assert_eq!(makers(lease.map(numbers(), square)), here);
    });
    // First not even the thread that pulls the stream starts, and then only that one.
    for room in [8, 26] {
        let error = with_room(room, || Iter::new(range.clone()).next().unwrap().unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Memory, "{error}");
        assert!(error.message().contains("cannot start a thread"));
    }

    assert_eq!(Iter::new(range).map(Result::unwrap).count(), 100);
    assert!(
        makers(pool::map(numbers(), square)).len()
            <= thread::available_parallelism().unwrap().get() + 1
    );
    assert!(makers(lease.map(numbers(), square)).is_disjoint(&here));

    let nested = pool::map(numbers(), |_| Ok(makers(lease.map(numbers(), square)).len()));
    assert!(nested.into_iter().all(|threads| (1..=3).contains(&threads.unwrap())));
    let results = pool::map(vec![0, 1, 2], |n| if n == 1 { panic!("one") } else { Ok(n) });
    assert_eq!(Vec::from_iter(results.into_iter().map(Result::ok)), [Some(0), None, Some(2)]);
}
