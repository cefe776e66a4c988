//! The sources of JRuby's probes, which are unpacked beside the Ruby files.

macro_rules! sources {
    ($($class:literal),*) => {
        &[$((
            concat!("heapreel/jruby/", $class, ".java"),
            include_bytes!(concat!("../../assets/lib/heapreel/jruby/", $class, ".java")),
        )),*]
    };
}

pub const JAVA_SOURCES: &[(&str, &[u8])] = sources![
    "Collector",
    "Events",
    "Internals",
    "JavaCalls",
    "Loading",
    "Log",
    "MethodPattern",
    "Probes",
    "Raises",
    "RubyCalls",
    "WatchedMethod",
    "Watcher"
];
