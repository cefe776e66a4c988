//! The part of the harness that needs no `heapreel` binary. `src/tests/` includes it too.

mod process;
mod rubies;
mod scratch;
mod skip;

pub use process::{DEADLINE, Ran, Running, wait_until};
#[allow(unused_imports, reason = "only `src/tests/` uses it")]
pub use rubies::is_soak;
pub use rubies::{
    Ruby, newest_ruby, oldest_ruby, on_each_ruby, on_each_ruby_that, on_one_ruby, rubies, rubies_that, system_ruby_with,
};
pub use scratch::Scratch;
pub use skip::{has, skip};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
