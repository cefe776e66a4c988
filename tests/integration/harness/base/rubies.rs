//! The Rubies that tests run on.

use std::path::Path;
use std::sync::LazyLock;

use super::scratch::Scratch;
use super::skip::skip;

#[derive(Debug, Clone)]
pub struct Ruby {
    pub path: String,
    /// Major, minor and patch.
    pub version: (u32, u32, u32),
}

impl Ruby {
    pub fn at(path: &str) -> Ruby {
        let printed = Scratch::new().run(path, &["--disable-gems", "-e", "print RUBY_VERSION"]).ok().stdout;
        let parts: Vec<u32> = printed.split('.').map(|part| part.parse().unwrap()).collect();
        Ruby { path: path.into(), version: (parts[0], parts[1], parts[2]) }
    }

    /// Whether this Ruby exits with 0 when given `args`.
    pub fn can_run(&self, args: &[&str]) -> bool {
        Scratch::new().run(&self.path, args).code == Some(0)
    }
}

/// The Rubies in `HEAPREEL_RUBIES`, as `make test` sets it, oldest first; else the one on the PATH.
pub fn rubies() -> Vec<Ruby> {
    static RUBIES: LazyLock<Vec<Ruby>> = LazyLock::new(|| {
        let listed = std::env::var("HEAPREEL_RUBIES").unwrap_or_else(|_| "ruby".into());
        let mut rubies: Vec<Ruby> = listed.split(':').map(Ruby::at).collect();
        rubies.sort_by_key(|ruby| ruby.version);
        rubies
    });
    RUBIES.clone()
}

pub fn oldest_ruby() -> Ruby {
    rubies().remove(0)
}

/// For tests of what does not depend on Ruby's version.
pub fn newest_ruby() -> Ruby {
    rubies().pop().unwrap()
}

/// The Rubies that have what a test needs, as in `rubies_that("has YJIT", ...)`. With none, the test [`skip`]s.
#[track_caller]
pub fn rubies_that(need: &str, fits: impl FnMut(&Ruby) -> bool) -> Vec<Ruby> {
    let fitting: Vec<Ruby> = rubies().into_iter().filter(fits).collect();
    if fitting.is_empty() {
        skip(&format!("a Ruby that {need}"));
    }
    fitting
}

/// The system's Ruby, for which Debian packages gems. Without it or one of `gems`, the test [`skip`]s.
#[track_caller]
pub fn system_ruby_with(gems: &[&str]) -> Option<Ruby> {
    const PATH: &str = "/usr/bin/ruby";
    let activate = [&["-e", "ARGV.each { |name| gem name }"], gems].concat();
    let found = Path::new(PATH).exists().then(|| Ruby::at(PATH)).filter(|ruby| ruby.can_run(&activate));
    if found.is_none() {
        skip(&format!("{PATH} with {}", gems.join(", ")));
    }
    found
}

/// Runs `test` on each Ruby in a folder of its own, for what depends on the VM. The output of a failure ends with
/// the Ruby that failed.
pub fn on_each_ruby(test: impl Fn(&Ruby, &Scratch)) {
    on_each(rubies(), test);
}

/// Runs `test` on each of the [`rubies_that`] fit.
#[track_caller]
pub fn on_each_ruby_that(need: &str, fits: impl FnMut(&Ruby) -> bool, test: impl Fn(&Ruby, &Scratch)) {
    on_each(rubies_that(need, fits), test);
}

fn on_each(rubies: Vec<Ruby>, test: impl Fn(&Ruby, &Scratch)) {
    for ruby in rubies {
        println!("on {}", ruby.path);
        test(&ruby, &Scratch::new());
    }
}

/// Whether this is `make soak`.
pub fn is_soak() -> bool {
    std::env::var_os("HEAPREEL_SOAK").is_some()
}

/// Runs `test` on the newest Ruby, for what goes through no code that differs between Rubies, or only through code
/// that another test runs on each. `make soak` runs it on all of them.
pub fn on_one_ruby(test: impl Fn(&Ruby, &Scratch)) {
    if is_soak() {
        on_each_ruby(test);
    } else {
        test(&newest_ruby(), &Scratch::new());
    }
}
