//! Findings and frames in; text, JSON, exports or the viewer out.

pub mod holders;
pub mod info;
pub mod probes;
pub mod viewer;
