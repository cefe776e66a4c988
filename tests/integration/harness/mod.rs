//! What the tests share: the Rubies, a scratch folder, ways to run commands in it, and readers of what they write.

mod base;
pub mod examples;
mod files;
mod heapreel;
pub mod obedient;
pub mod packaged;
pub mod pictures;
pub mod sidekiq;
pub mod users;

pub use base::*;
pub use files::{files_under, manual_pages};
pub use heapreel::HEAPREEL;
