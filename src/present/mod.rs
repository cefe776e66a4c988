//! Findings and frames in; text, JSON, exports or the viewer out.

pub mod cause_film;
mod causes;
pub mod check;
pub mod diff;
pub mod export;
mod growth;
pub mod holders;
pub mod info;
pub mod jvm;
mod ledger;
mod malloc;
pub mod members;
mod origins;
pub mod probes;
mod remedies;
pub mod report;
mod stacks;
mod table;
pub mod tune;
pub mod verdict;
pub mod viewer;
mod words;
