//! The guide "My process grows", on a real Rails application.

use crate::harness::{Ruby, Scratch, system_ruby_with};

const SHOP: &str = include_str!("../programs/shop.rb");

fn ruby_with_rails() -> Option<Ruby> {
    system_ruby_with(&["railties", "actionpack", "activerecord", "sqlite3"])
}

#[test]
fn the_verdict_names_the_leak_and_its_line_and_not_the_cache() {
    let (Some(ruby), scratch) = (ruby_with_rails(), Scratch::new()) else { return };
    scratch.record(&ruby, &["--final-gc", "--sites"], SHOP);
    let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
    let (leaks, verdict) = (report["leaks"].as_array().unwrap(), &report["verdict"]);
    assert_eq!(
        (leaks.len(), &leaks[0]["class"], &leaks[0]["objects"]),
        (1, &"Audit".into(), &300.into()),
        "{verdict:#}"
    );

    let line = SHOP.lines().position(|line| line.contains("Audit.new")).unwrap() + 1;
    let first = verdict[1]["text"].as_str().unwrap();
    assert!(
        first.contains(": 300 Audit") && first.contains(&format!("app.rb:{line} in ProductsController#show")),
        "{first}"
    );
    assert!(!verdict.to_string().contains("Quote"), "{verdict:#}");
    scratch.heapreel(&["check", "out", "--no-leaks"]).refused(1, &["--no-leaks"]);
}

#[test]
fn with_the_leak_removed_there_is_none_and_the_ledger_explains_the_memory() {
    let (Some(ruby), scratch) = (ruby_with_rails(), Scratch::new()) else { return };
    scratch.record(&ruby, &["--final-gc"], &format!("ENV['FIXED'] = '1'\n{SHOP}"));
    let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
    assert_eq!(report["verdict"][1]["about"], "no_leak", "{:#}", report["verdict"]);
    scratch.heapreel(&["check", "out", "--no-leaks"]).ok();

    let ledgers = report["memory"]["ledgers"].as_array().unwrap();
    assert!(ledgers.len() > 2);
    for ledger in ledgers {
        assert!(ledger["parts"]["other"].as_u64().unwrap() < ledger["rss"].as_u64().unwrap() / 20, "{ledger}");
    }
}

#[test]
fn loading_code_is_start_up_and_no_leak() {
    const LOADS: &str = "%w[logger active_support/all active_record action_controller action_view].each { require _1 }
        [ActiveRecord::Base, ActionController::Base]";
    let (Some(ruby), scratch) = (ruby_with_rails(), Scratch::new()) else { return };
    scratch.record(&ruby, &["--final-gc"], LOADS);
    let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
    assert_eq!(report["leaks_unjudged"], "only_start_up", "{:#}", report["verdict"]);
}
