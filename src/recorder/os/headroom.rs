//! How much more memory the process can take before it is refused or killed.

use std::io::Read;
use std::path::Path;

use super::{c, linux};

/// The files of one version of cgroups.
struct Hierarchy {
    /// As `/proc/self/cgroup` lists it, which is also its folder under `/sys/fs/cgroup`.
    controller: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The keys in `memory.stat` of the cached files, which count as used until the system needs the room.
    cache: [&'static str; 2],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy { controller: "", limit: "memory.max", usage: "memory.current", cache: ["active_file", "inactive_file"] },
    Hierarchy {
        controller: "memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

/// In bytes: the least that the machine, the process's cgroups and its own limits leave. What cannot be read sets no bound.
pub fn headroom() -> u64 {
    let (status, cgroups) = (read("/proc/self/status"), read("/proc/self/cgroup"));
    let under_limit = |resource, used: &str| {
        let mut limits = [u64::MAX; 2];
        c::getrlimit(resource, &mut limits);
        Some(limits[0].saturating_sub(field(&status, used)? << 10))
    };
    let bounds = [
        field(&read("/proc/meminfo"), "MemAvailable:").map(|kib| kib << 10),
        under_limit(c::RLIMIT_AS, "VmSize:"),
        under_limit(c::RLIMIT_DATA, "VmData:"),
        in_cgroups(Path::new("/sys/fs/cgroup"), &cgroups),
    ];
    bounds.into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// Each cgroup above the process's own can have a limit too. In a container, the root folder may be its own.
fn in_cgroups(root: &Path, listing: &str) -> Option<u64> {
    let in_line = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let files = HIERARCHIES.iter().find(|files| controllers.split(',').any(|name| name == files.controller))?;
        Path::new(path).ancestors().filter_map(|path| in_cgroup(&root.join(files.controller).join(path), files)).min()
    };
    listing.lines().filter_map(in_line).min()
}

fn in_cgroup(folder: &Path, files: &Hierarchy) -> Option<u64> {
    let number = |name: &str| read(folder.join(name)).trim().parse::<u64>().ok();
    let (limit, usage, stat) = (number(files.limit)?, number(files.usage)?, read(folder.join("memory.stat")));
    let cache = files.cache.iter().filter_map(|key| field(&stat, key)).sum();
    Some(limit.saturating_sub(usage.saturating_sub(cache)))
}

fn read(path: impl AsRef<Path>) -> String {
    let mut bytes = Vec::new();
    let _ = linux::kernel_file(path).map(|mut file| file.read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The number after `key` in the line that starts with it.
fn field(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next() == Some(key)).then(|| words.next()))??.parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_tightest_cgroup_counts_and_its_cached_files_do_not() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "990\n"),
            ("pod/memory.stat", "anon 900\ninactive_file 60\nactive_file 30\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.current", "500\n"),
            ("memory/memory.limit_in_bytes", "700\n"),
            ("memory/memory.usage_in_bytes", "680\n"),
        ] {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(in_cgroups(root.path(), "0::/pod/app\n"), Some(100));
        assert_eq!(in_cgroups(root.path(), "5:cpu:/pod\n4:memory:/docker/hidden\n"), Some(20));
        assert_eq!(in_cgroups(root.path(), "0::/\n"), None);
    }
}
