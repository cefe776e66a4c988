//! The recorder's products. None imports another, or takes the recorder's lock.

pub mod after_gc;
pub mod blocks;
pub mod gc_log;
pub mod graph;
pub mod ledger;
pub mod probes;
pub mod process;
pub mod profilers;
pub mod reel_writer;
pub mod sites;
pub mod verbose;
