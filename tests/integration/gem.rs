//! The gems: installing them, their command, Bundler, and their signatures.

use std::fs;
use std::path::Path;

use crate::harness::packaged::{run_with, text};
use crate::harness::{HEAPREEL, PROJECT, Ruby, Scratch, has, newest_ruby, on_each_ruby, on_one_ruby, packaged};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn gem(java: bool) -> String {
    let paths = fs::read_dir(packaged::folder()).unwrap().map(|entry| text(&entry.unwrap().path()).to_owned());
    paths.filter(|path| path.ends_with(".gem")).find(|path| path.ends_with("-java.gem") == java).unwrap()
}

/// The command that runs one of the tools which come with a Ruby.
fn tool(ruby: &Ruby, gem: &str, name: &str) -> [String; 4] {
    [&ruby.path, "-e", &format!("load Gem.bin_path('{gem}', '{name}')"), "--"].map(String::from)
}

fn words<'a>(tool: &'a [String], args: &[&'a str]) -> Vec<&'a str> {
    tool.iter().map(String::as_str).chain(args.iter().copied()).collect()
}

fn bundle(ruby: &Ruby, scratch: &Scratch, home: &Path) -> [String; 4] {
    scratch.write("Gemfile", "gem 'heapreel'\n");
    let bundle = tool(ruby, "bundler", "bundle");
    run_with(home, scratch, &words(&bundle, &["install", "--local"])).ok();
    bundle
}

#[test]
fn installs_on_each_ruby_and_works_through_bundler() {
    on_each_ruby(|ruby, scratch| {
        let home = scratch.path("my gems");
        packaged::install(ruby, scratch, &gem(false), &home);
        // A relocatable Ruby's wrappers look for `ruby` beside themselves.
        std::os::unix::fs::symlink(&ruby.path, home.join("bin/ruby")).unwrap();
        let command = home.join("bin/heapreel");
        let ran = run_with(&home, scratch, &[&ruby.path, text(&command), "record", "--", &ruby.path, "-e", "exit 5"]);
        assert_eq!(ran.code, Some(5), "{ran:?}");
        assert!(scratch.list("heapreel-out/frames/age").len() > 2);

        let bundle = bundle(ruby, scratch, &home);
        let program = "Bundler.require; Heapreel.record('out') { GC.start }; require 'gc_tracer'; p Heapreel::VERSION";
        let ran = run_with(&home, scratch, &words(&bundle, &["exec", &ruby.path, "-e", program])).ok();
        assert_eq!(ran.stdout, format!("{VERSION:?}\n"));
        let ran = run_with(&home, scratch, &words(&bundle, &["exec", "heapreel", "info", "out", "--json"])).ok();
        assert_eq!(ran.json()["reels"][0]["complete"], true);
    });
}

#[test]
fn under_record_a_gem_of_another_release_uses_the_injected_recorder() {
    // Bundler leaves the injected files first on the load path, but a program need not.
    let program = r#"
        $LOAD_PATH.unshift(*Gem.loaded_specs["heapreel"].full_require_paths)
        require "heapreel"
        require "rack/gc_tracer"
        Heapreel.record("inner") { Heapreel.mark("here"); GC.start }
        GC::Tracer.start_logging("log") { GC.start }
        p $LOADED_FEATURES.grep(%r{/gems/heapreel-.*/lib/heapreel.rb}).size, $LOADED_FEATURES.grep(/heapreel_recorder/).size"#;
    on_one_ruby(|ruby, scratch| {
        let home = scratch.path("home");
        packaged::install(ruby, scratch, &gem(false), &home);
        // Whatever else another release has, it must not be loaded.
        let installed = format!("home/gems/{}", scratch.list("home/gems")[0]);
        for file in ["lib/heapreel/library.rb", "lib/gc/tracer.rb", "lib/heapreel/heapreel_recorder.so"] {
            scratch.write(&format!("{installed}/{file}"), "raise 'of another release'");
        }
        bundle(ruby, scratch, &home);
        let record = [HEAPREEL, "record", "-o", "out", "--no-frames", "--"];
        let command = [&record[..], &[&ruby.path, "-e", "require 'bundler/setup'", "-e", program]].concat();
        assert_eq!(run_with(&home, scratch, &command).ok().stdout, "1\n1\n");
        assert_eq!(scratch.reels().len(), 1);
        scratch.heapreel(&["frames", "out", "--gc", "here"]).ok();
        assert!(scratch.list("inner/frames/age").len() > 5);
    });
}

#[test]
#[ignore = "`make soak` runs it: JRuby starts slowly, and `profilers` runs the same code there"]
fn the_java_gem_gives_jruby_the_profilers() {
    if has("jruby") {
        let scratch = Scratch::new();
        let program = "require 'rubygems/installer'; Gem::Installer.at(ARGV[0]).install; Gem.refresh
            %w[gc memory allocations].each { |name| require \"profiler/#{name}\" }
            GC.enable_profiling; puts GC.disable_profiling.to_h.key?(:collections)";
        let ran = run_with(&scratch.path("home"), &scratch, &["jruby", "--dev", "-e", program, &gem(true)]).ok();
        assert_eq!(ran.stdout, "true\n");
    }
}

#[test]
fn the_signatures_are_valid_and_name_every_public_method() {
    let (ruby, scratch, sig) = (newest_ruby(), Scratch::new(), format!("{PROJECT}/sig"));
    let rbs = tool(&ruby, "rbs", "rbs");
    scratch.run(&rbs[0], &words(&rbs[1..], &["-I", &sig, "validate"])).ok();

    let program = r#"
        require "rbs"
        require "rack/gc_tracer"
        loader = RBS::EnvironmentLoader.new
        loader.add(library: "heapreel", version: nil)
        builder = RBS::DefinitionBuilder.new(env: RBS::Environment.from_loader(loader).resolve_type_names)
        { Heapreel => :singleton, GC::Tracer => :singleton, Heapreel::Cycle => :instance,
          Heapreel::Subscription => :instance, Rack::GCTracerMiddleware => :instance }.each do |owner, side|
          name = RBS::Namespace.parse("::#{owner}::").to_type_name
          signed = builder.public_send("build_#{side}", name).methods.select { |_, method| method.defined_in == name }
          real = side == :singleton ? owner.singleton_methods(false) : owner.public_instance_methods(false)
          p (signed.keys | real) - (signed.keys & real) - %i[initialize inspect to_s]
        end"#;
    assert_eq!(packaged::run(&ruby, &scratch, &["-e", program]).ok().stdout, "[]\n".repeat(5));
}
