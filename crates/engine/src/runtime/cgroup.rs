//! The limits that Linux's control groups, of version 1 or 2, set on this process.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The folders of this process's cgroups and of all that contain them, since each one's limits hold.
pub(super) struct Cgroups(Vec<PathBuf>);

impl Cgroups {
    /// `root` holds `proc` and `sys`. Where there are no cgroups, there are no limits.
    pub fn read(root: &Path) -> Self {
        let own = |name| read_to_string(root.join("proc/self").join(name)).unwrap_or_default();
        let (mounts, groups) = (own("mountinfo"), own("cgroup"));
        let found = mounts.lines().filter_map(|mount| mounted_group(mount, &groups));
        let folders = found.flat_map(|(mount_point, group)| {
            let top = root.join(mount_point.trim_start_matches('/'));
            group.ancestors().map(move |outer| top.join(outer))
        });
        Self(folders.collect())
    }

    /// The lowest limit on memory, in bytes.
    pub fn memory(&self) -> Option<usize> {
        self.lowest(&["memory.max"], &["memory.limit_in_bytes"], |numbers| numbers.first().copied())
    }

    /// The lowest quota of CPU time, in whole cores.
    pub fn cores(&self) -> Option<usize> {
        self.lowest(&["cpu.max"], &["cpu.cfs_quota_us", "cpu.cfs_period_us"], |numbers| {
            let [quota, period] = *numbers else { return None };
            Some(quota.checked_div(period)?.max(1))
        })
    }

    /// The lowest `limit` of the numbers in a folder's files. `max` and -1 stand for no limit.
    fn lowest(
        &self,
        version_2: &[&str],
        version_1: &[&str],
        limit: impl Fn(&[usize]) -> Option<usize>,
    ) -> Option<usize> {
        let of_folder = |folder: &PathBuf| {
            let names = version_2.iter().chain(version_1);
            let texts: Vec<_> = names.flat_map(|name| read_to_string(folder.join(name))).collect();
            let words = texts.iter().flat_map(|text| text.split_whitespace());
            limit(&words.map(|word| word.parse().ok()).collect::<Option<Vec<_>>>()?)
        };
        self.0.iter().filter_map(of_folder).min()
    }
}

/// For a line of `mountinfo` that mounts cgroups: where, and this process's group beneath that.
fn mounted_group<'a>(mount: &'a str, groups: &'a str) -> Option<(&'a str, &'a Path)> {
    let (place, system) = mount.split_once(" - ")?;
    let (mut place, mut system) = (place.split(' '), system.split(' '));
    let (mounted, mount_point) = (place.nth(3)?, place.next()?);
    let (kind, options) = (system.next()?, system.nth(1)?);
    let group = groups.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let is_mounted = |controller| options.split(',').any(|option| option == controller);
        let is_it = match kind {
            "cgroup2" => controllers.is_empty(),
            "cgroup" => controllers.split(',').any(is_mounted),
            _ => false,
        };
        is_it.then_some(group)
    })?;
    // A container mounts only its own part of the tree.
    Some((mount_point, Path::new(group).strip_prefix(mounted).unwrap_or(Path::new(""))))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const UNIFIED: &str = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
        30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

    /// A folder with these files.
    pub fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        root
    }

    fn limits(files: &[(&str, &str)]) -> (Option<usize>, Option<usize>) {
        let root = tree(files);
        let cgroups = Cgroups::read(root.path());
        (cgroups.memory(), cgroups.cores())
    }

    #[test]
    fn the_lowest_limit_around_a_nested_group_holds() {
        let found = limits(&[
            ("proc/self/mountinfo", UNIFIED),
            ("proc/self/cgroup", "0::/slurm/job_7/step_0\n"),
            ("sys/fs/cgroup/slurm/memory.max", "9000\n"),
            ("sys/fs/cgroup/slurm/job_7/memory.max", "4000\n"),
            ("sys/fs/cgroup/slurm/job_7/cpu.max", "250000 100000\n"),
            ("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n"),
            ("sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/slurm/job_8/memory.max", "1000\n"),
        ]);
        assert_eq!(found, (Some(4000), Some(2)));
    }

    #[test]
    fn a_container_with_version_1_sees_its_own_part_of_the_tree() {
        let mounts = "40 36 0:36 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n\
            41 36 0:37 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n";
        let found = limits(&[
            ("proc/self/mountinfo", mounts),
            ("proc/self/cgroup", "4:memory:/docker/a/job\n2:cpu,cpuacct:/docker/a/job\n0::/\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "4000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n"),
            ("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"),
        ]);
        assert_eq!(found, (Some(4000), Some(4)));
    }

    #[test]
    fn a_system_without_cgroups_has_no_limits() {
        assert_eq!(limits(&[]), (None, None));
    }
}
