//! The firings of `record --probes`.
