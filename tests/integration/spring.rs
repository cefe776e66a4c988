//! Recording a job of a Rails application that uses Spring.

use std::process::Command;

use crate::harness::{HEAPREEL, Ran, Running, Scratch, system_ruby_with, wait_until};

const APPLICATION: &str = r#"
require "bundler/setup"
require "rails"
class Shop < Rails::Application
  config.eager_load = false
  config.secret_key_base = "none"
end
"#;

const BINSTUB: &str = r#"
require "spring/binstub" unless defined?(Spring)
APP_PATH = File.expand_path("../config/application", __dir__)
require "bundler/setup"
require "rails/commands"
"#;

/// Its last line tells whether a recorder and a Spring are loaded.
const JOB: &str = "Kept = Class.new; $kept = []
    ARGV[0].to_i.times { 30_000.times { $kept << Kept.new }; GC.start }
    puts [defined?(Heapreel), defined?(Spring::Application)].map { !!_1 }.inspect";

#[test]
fn the_job_is_recorded_and_later_runs_are_not() {
    let Some(ruby) = system_ruby_with(&["spring", "railties"]) else { return };
    let scratch = Scratch::new();
    scratch.write("Gemfile", "gem 'railties'\ngem 'spring'");
    scratch.write("config/application.rb", APPLICATION);
    scratch.write("config/environment.rb", "require_relative 'application'; Rails.application.initialize!");
    scratch.write("bin/rails", BINSTUB);
    scratch.write("job.rb", JOB);
    let command = |words: &[&str]| -> Command {
        let mut command = scratch.command(words[0], &words[1..]);
        command.env("SPRING_SOCKET", scratch.path("spring.sock")).env_remove("DISABLE_SPRING");
        // Spring runs a job in the folder that this names.
        command.env("PWD", scratch.path(""));
        command
    };
    let server = Running::start(&mut command(&["spring", "server"]));
    wait_until("Spring to listen", || scratch.path("spring.sock").exists());

    let (binstub, explicit) = ([&ruby.path, "bin/rails"], ["spring", "rails"]);
    for (rails, loaded) in [(binstub, "[true, false]\n"), (explicit, "[true, true]\n")] {
        let record = [HEAPREEL, "record", "--force", "--no-frames", "-o", "out", "--"];
        let ran = Ran::of(&mut command(&[&record[..], &rails, &["runner", "job.rb", "20"]].concat())).ok();
        assert_eq!(ran.stdout, loaded);
        // Whatever the command has started has ended.
        assert!(scratch.reels().iter().all(|reel| reel["recording"] == false), "{:#?}", scratch.reels());
        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        assert_eq!(report["causes"][0]["class"], "Kept", "{:#}", report["verdict"]);
        let checked = scratch.heapreel(&["check", "out", "--no-leaks"]);
        assert!(checked.code == Some(1) && checked.stdout.contains("Kept"), "{checked:?}");
    }

    let before = scratch.reels();
    let plain = Ran::of(&mut command(&[&binstub[..], &["runner", "job.rb", "0"]].concat())).ok();
    assert_eq!((plain.stdout.as_str(), scratch.reels()), ("[false, true]\n", before));
    server.signal(libc::SIGTERM);
    server.finish();
}
