//! `heapreel doctor` tries what it reports on.

use crate::harness::{Ran, Scratch, newest_ruby, on_each_ruby};

const FEATURES: [&str; 4] = ["sites", "holders", "probes", "malloc"];

#[track_caller]
fn row<'a>(ran: &'a Ran, feature: &str) -> &'a str {
    let row = ran.stdout.lines().find(|line| line.contains(&format!(" {feature}: ")));
    row.unwrap_or_else(|| panic!("no row for {feature} in {ran:?}")).trim()
}

#[test]
fn every_ruby_passes_each_trial() {
    on_each_ruby(|ruby, scratch| {
        let ran = scratch.heapreel(&["doctor", "--", &ruby.path]).ok();
        for feature in FEATURES {
            assert!(row(&ran, feature).starts_with("yes") && row(&ran, feature).contains("trial"), "{ran:?}");
        }
    });
}

#[test]
fn a_wrapper_that_is_a_ruby_too_is_not_taken_for_the_trial() {
    let ruby = newest_ruby();
    for call in ["exec", "system"] {
        let wrapper = format!("9.times {{ GC.start }}; {call}(*ARGV)");
        Scratch::new().heapreel(&["doctor", "--", &ruby.path, "-e", &wrapper, "--", &ruby.path]).ok();
    }
}

#[test]
fn a_feature_that_crashes_or_finds_nothing_reads_no() {
    let (ruby, scratch) = (newest_ruby(), Scratch::new());
    for broken in FEATURES {
        let variable = format!("HEAPREEL_{}", broken.to_uppercase());
        let crash = format!("at_exit {{ Process.kill(:KILL, $$) }} if ENV['{variable}']");
        let lack = if broken == "holders" { "no reference graph" } else { "0 of a trial's 100" };
        for (sabotage, cause) in [(crash, "SIGKILL"), (format!("ENV.delete('{variable}')"), lack)] {
            scratch.write("sabotage.rb", sabotage);
            let ran = scratch.heapreel(&["doctor", "--", &ruby.path, "-r./sabotage"]);
            assert!(ran.code == Some(1) && row(&ran, broken).contains(cause), "{ran:?}");
            for feature in FEATURES.into_iter().chain(["recording"]) {
                assert!(row(&ran, feature).starts_with(if feature == broken { "no " } else { "yes " }), "{ran:?}");
            }
        }
    }
}

#[test]
fn a_ruby_that_dies_in_a_collection_cannot_be_recorded() {
    let scratch = Scratch::new();
    scratch.write("sabotage.rb", "def GC.start = Process.kill(:KILL, $$)");
    let ran = scratch.heapreel(&["doctor", "--", &newest_ruby().path, "-r./sabotage"]);
    assert!(
        ran.code == Some(1) && row(&ran, "recording").starts_with("no") && ran.stdout.contains("SIGKILL"),
        "{ran:?}"
    );
    scratch.heapreel(&["doctor", "--", "false"]).refused(1, &["did not run Ruby code"]);
}
