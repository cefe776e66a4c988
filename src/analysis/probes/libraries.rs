//! Ranks libraries by what requiring their files took.

use std::collections::BTreeMap;

use serde::Serialize;

use super::spans::{Extent, Span};
use crate::analysis::milliseconds;
use crate::reel::wire::probes::Outcome;

#[derive(Debug, Serialize)]
pub struct Library {
    pub name: String,
    pub files: u64,
    /// In its own files.
    pub time_ms: f64,
    /// This and `total_allocated` are `None` on JRuby.
    pub allocated: Option<u64>,
    /// With the other libraries that it was the first to require.
    pub total_time_ms: f64,
    pub total_allocated: Option<u64>,
}

/// What requiring took. Costs sort by time first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct LoadCost {
    nanoseconds: u64,
    objects: u64,
}

impl LoadCost {
    fn add(&mut self, other: LoadCost) {
        self.nanoseconds = self.nanoseconds.saturating_add(other.nanoseconds);
        self.objects = self.objects.saturating_add(other.objects);
    }

    fn subtract(&mut self, other: LoadCost) {
        self.nanoseconds = self.nanoseconds.saturating_sub(other.nanoseconds);
        self.objects = self.objects.saturating_sub(other.objects);
    }
}

struct Require {
    parent: Option<u64>,
    feature: String,
    path: String,
    cost: LoadCost,
}

/// The requires that ran a file, by their spans' numbers.
#[derive(Default)]
pub struct Requires(BTreeMap<u64, Require>);

impl Requires {
    pub fn add(&mut self, span: Span) {
        if let (Extent::Whole(time), Some(load)) = (span.extent, span.load)
            && (load.outcome == Outcome::Loaded || !load.path.is_empty())
        {
            let cost = LoadCost { nanoseconds: time, objects: load.objects };
            let require = Require { parent: span.parent, feature: span.name, path: load.path, cost };
            self.0.insert(span.number, require);
        }
    }

    pub fn libraries(&self, counts_objects: bool) -> Vec<Library> {
        #[derive(Default)]
        struct Sums {
            files: u64,
            own: LoadCost,
            total: LoadCost,
        }
        let (mut names, mut sums) = (BTreeMap::<u64, &str>::new(), BTreeMap::<&str, Sums>::new());
        // A parent has a lower number than its children, so it comes first.
        for (&number, require) in &self.0 {
            let outer = std::iter::successors(require.parent, |parent| self.0.get(parent)?.parent);
            let outer: Vec<&str> = outer.map_while(|parent| names.get(&parent).copied()).collect();
            let name = library(&require.feature, &require.path, outer.first().copied());
            names.insert(number, name);
            if let Some(parent) = outer.first().and_then(|parent| sums.get_mut(parent)) {
                parent.own.subtract(require.cost);
            }
            let sum = sums.entry(name).or_default();
            sum.files += 1;
            sum.own.add(require.cost);
            if !outer.contains(&name) {
                sum.total.add(require.cost);
            }
        }
        let mut sums: Vec<_> = sums.into_iter().collect();
        sums.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.own));
        let row = |(name, Sums { files, own, total }): (&str, Sums)| Library {
            name: name.into(),
            files,
            time_ms: milliseconds(own.nanoseconds),
            allocated: counts_objects.then_some(own.objects),
            total_time_ms: milliseconds(total.nanoseconds),
            total_allocated: counts_objects.then_some(total.objects),
        };
        sums.into_iter().map(row).collect()
    }
}

/// The library of a file: the gem that holds it, or the first word of its name on the load path, or the
/// library that names it by a relative path. Any other file is a library of its own.
fn library<'a>(feature: &'a str, path: &'a str, requirer: Option<&'a str>) -> &'a str {
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let first_word = |name: &'a str| name.split(['/', '.']).next().filter(|word| !word.is_empty());
    let path = if path.is_empty() { feature } else { path };

    let gem = path.rsplit_once("/gems/").and_then(|(_, rest)| rest.split_once('/')).and_then(|(folder, _)| {
        // After the name comes a version, or for a gem from Git a commit.
        let version = folder.match_indices('-').map(|(at, _)| at).find(|&at| starts_with_digit(&folder[at + 1..]));
        Some(&folder[..version.or(folder.rfind('-'))?])
    });
    let standard = path.rsplit_once("/lib/ruby/").and_then(|(_, rest)| rest.split_once('/'));
    // JRuby's folder is not named by a version.
    let standard = standard
        .filter(|&(folder, _)| starts_with_digit(folder) || folder == "stdlib")
        .and_then(|(_, rest)| first_word(rest));
    gem.or(first_word(feature)).or(standard).or(requirer.filter(|_| feature.starts_with('.'))).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_library_of_a_file() {
        for (feature, path, expected) in [
            (
                "active_support/all",
                "/ruby/gems/3.4.0/gems/activesupport-7.1.0/lib/active_support/all.rb",
                "activesupport",
            ),
            ("./a", "/gems/aws-sdk-s3-1.2.3-x86_64-linux/lib/a.rb", "aws-sdk-s3"),
            ("rack", "/vendor/bundler/gems/rack-c0ffee123456/lib/rack.rb", "rack"),
            ("json/common", "/usr/lib/ruby/3.1.0/json/common.rb", "json"),
            ("etc.so", "", "etc"),
            ("/usr/lib/ruby/3.1.0/bundler/dsl", "/usr/lib/ruby/3.1.0/bundler/dsl.rb", "bundler"),
            ("./shop/cart", "/app/lib/shop/cart.rb", "requirer"),
            ("/app/models/user", "/app/models/user.rb", "/app/models/user.rb"),
            ("", "/app/by_pathname.rb", "/app/by_pathname.rb"),
        ] {
            assert_eq!(super::library(feature, path, Some("requirer")), expected);
        }
    }
}
