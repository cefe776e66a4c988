//! `record --probes`, read back through the report and the trace.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{HEAPREEL, Scratch, examples, newest_ruby, on_each_ruby};

fn report(scratch: &Scratch, flags: &[&str]) -> Value {
    scratch.heapreel(&[&["report", "out", "--json"], flags].concat()).ok().json()
}

fn counts(report: &Value) -> Value {
    let rows = report["probes"]["counts"].as_array().unwrap().iter();
    rows.map(|row| (row["probe"].as_str().unwrap(), row["count"].clone())).collect()
}

/// The probes in the trace, by time. On each row the spans must nest.
fn trace(scratch: &Scratch) -> Vec<Value> {
    scratch.heapreel(&["export", "out", "--to", "trace", "-o", "trace.json"]).ok();
    let whole: Value = serde_json::from_str(&scratch.read("trace.json")).unwrap();
    let mut events: Vec<Value> =
        whole["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "probe").cloned().collect();
    events.sort_by_key(|event| (extent(event).0, std::cmp::Reverse(extent(event).1)));
    let mut rows = BTreeMap::<u64, Vec<u64>>::new();
    for event in &events {
        let ((start, end), open) = (extent(event), rows.entry(event["tid"].as_u64().unwrap()).or_default());
        open.retain(|&outer| outer > start);
        assert!(open.iter().all(|&outer| outer >= end), "{event} outlasts a span around it");
        open.push(end);
    }
    events
}

/// In nanoseconds.
fn extent(event: &Value) -> (u64, u64) {
    let [start, length] = ["ts", "dur"].map(|key| (event[key].as_f64().unwrap_or(0.0) * 1e3).round() as u64);
    (start, start + length)
}

/// One argument of each event of a probe, between spaces.
fn listed(events: &[Value], probe: &str, key: &str) -> String {
    let named = events.iter().filter(|event| event["name"] == probe).map(|event| &event["args"][key]);
    named.map(|value| value.as_str().map_or(value.to_string(), str::to_owned)).collect::<Vec<_>>().join(" ")
}

fn find<'a>(events: &'a [Value], probe: &str, name: &str) -> &'a Value {
    let named = |event: &&Value| event["args"]["name"].as_str().is_some_and(|found| found.ends_with(name));
    events.iter().filter(|event| event["name"] == probe).find(named).unwrap_or_else(|| panic!("no {probe} {name}"))
}

#[test]
fn loading_is_counted_and_ranked() {
    on_each_ruby(|ruby, scratch| {
        scratch.write("lib/shop.rb", "require_relative 'shop/cart'\nrequire 'tax'\n1000.times { Object.new }");
        scratch.write("lib/shop/cart.rb", "2000.times { Object.new }");
        scratch.write("lib/tax.rb", "sleep 0.05\n50_000.times { Object.new }");
        scratch.write("lib/lazy.rb", "Lazy = 1");
        scratch.write("lib/broken.rb", "raise NotImplementedError");
        scratch
            .write("task.rb", "eval '1'; binding.eval '2'; instance_eval '3'; Class.new.class_eval('4', 'named.rb')");
        let program = "$:.unshift File.expand_path('lib')
            2.times { require 'shop' }
            autoload :Lazy, 'lazy'; Lazy
            %w[missing broken].each { |name| begin Kernel.require name; rescue ScriptError; end }
            instance_eval { load './task.rb' }";
        scratch.write("app.rb", program);
        let record = ["record", "-o", "out", "--no-frames", "--probes", "require,parse", "--"];
        scratch.heapreel(&[&record[..], &[&ruby.path, "--disable-gems", "app.rb"]].concat()).ok();

        let report = report(scratch, &[]);
        let expected = json!({
            "require-entry": 7, "require-return": 7, "find-require-entry": 7, "find-require-return": 7,
            "load-entry": 1, "load-return": 1, "parse-begin": 11, "parse-end": 11,
        });
        assert_eq!(counts(&report), expected);
        let libraries = report["probes"]["libraries"].as_array().unwrap();
        assert_eq!(libraries.len(), 4);
        for (name, files, own, total) in [("tax", 1, 50_000, 50_000), ("shop", 2, 3000, 53_000), ("lazy", 1, 0, 0)] {
            let library = libraries.iter().find(|library| library["name"] == name).unwrap();
            let near = |key: &str, least: u64| (least..least + 400).contains(&library[key].as_u64().unwrap());
            assert!(library["files"] == files && near("allocated", own) && near("total_allocated", total), "{library}");
            assert!(name == "lazy" || library["total_time_ms"].as_f64() >= Some(50.0), "{library}");
        }
        assert!(libraries.is_sorted_by(|a, b| a["time_ms"].as_f64() >= b["time_ms"].as_f64()));

        let events = trace(scratch);
        assert_eq!(listed(&events, "require-entry", "name"), "shop ./shop/cart tax shop lazy missing broken");
        assert_eq!(
            listed(&events, "require-entry", "outcome"),
            "loaded loaded loaded already loaded loaded failed failed"
        );
        assert_eq!(listed(&events, "require-entry", "line"), "2 1 2 2 3 4 4");
        for event in &events {
            let derived = event["name"] == "find-require-entry" || event["name"] == "parse-begin";
            assert_eq!((event["args"]["derived"] == true, &event["ph"]), (derived, &json!("X")), "{event}");
        }
        let [outer, inner] = ["shop", "tax"].map(|name| extent(find(&events, "require-entry", name)));
        assert!(outer.0 < inner.0 && inner.1 < outer.1);
        assert!(find(&events, "parse-begin", "named.rb")["dur"].as_f64() > Some(0.0));
    });
}

#[test]
fn the_search_ends_and_parsing_begins_between_the_load_path_and_the_compiler() {
    // Ruby asks `to_path` while it searches, and `load_iseq` just before it reads the file.
    let program = "Searching, Reading = Class.new(StandardError), Class.new(StandardError)
        folder = Object.new
        def folder.to_path; raise Searching; rescue Searching; File.expand_path('lib'); end
        class RubyVM::InstructionSequence; def self.load_iseq(_); raise Reading; rescue Reading; end; end
        $:.unshift folder
        require 'shop'";
    on_each_ruby(|ruby, scratch| {
        scratch.write("lib/shop.rb", "raise 'running' rescue nil");
        scratch.write("app.rb", program);
        let record = ["record", "-o", "out", "--no-frames", "--probes", "require,parse,raise", "--"];
        scratch.heapreel(&[&record[..], &[&ruby.path, "--disable-gems", "app.rb"]].concat()).ok();
        let events = trace(scratch);
        let [search, parse] = [("find-require-entry", "shop"), ("parse-begin", "shop.rb")]
            .map(|(probe, name)| extent(find(&events, probe, name)));
        let [searching, reading, running] =
            ["Searching", "Reading", "RuntimeError"].map(|name| extent(find(&events, "raise", name)).0);
        let times = [search.0, searching, search.1, parse.0, reading, parse.1, running];
        assert!(times.is_sorted() && search.1 == parse.0, "{times:?}");
    });
}

#[test]
fn methods_raises_and_collections_are_counted() {
    let program = "module Taxed; def tax = Comparable.name; end
        class Shop
          include Taxed
          def self.open = new
          def price = tax
          def refuse = raise(KeyError, 'a secret')
          define_method(:made) { [3, 1].minmax }
        end
        def other = 1
        shop = Shop.open
        GC.start
        5.times { shop.price; other }
        3.times { shop.refuse rescue GC.start }
        Thread.new { shop.made }.join
        class Shop; def pause = Fiber.yield; def resume(fiber) = fiber.resume; end
        fiber = Fiber.new { shop.pause }
        2.times { shop.resume(fiber) }
        GC.compact
        shop.price";
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &["--probes", "method,raise,gc", "--methods", "Shop,Taxed#*,Array#minmax"], program);
        let (counts, events) = (counts(&report(scratch, &[])), trace(scratch));
        let calls = format!(
            "Shop.open {}{}Shop#made Shop#resume Shop#pause Shop#resume Shop#price Taxed#tax",
            "Shop#price Taxed#tax ".repeat(5),
            "Shop#refuse ".repeat(3)
        );
        assert_eq!(listed(&events, "method-entry", "name"), calls);
        assert_eq!(listed(&events, "method-entry", "until"), ["method-return"; 20].join(" "));
        assert_eq!(listed(&events, "cmethod-entry", "name"), "Array#minmax");
        assert_eq!(listed(&events, "raise", "name"), "KeyError KeyError KeyError");
        assert_eq!(listed(&events, "raise", "line"), "6 6 6");
        let rows = ["Shop.open", "Shop#made", "Shop#pause"].map(|name| &find(&events, "method-entry", name)["tid"]);
        assert!(rows[0] != rows[1] && rows[0] != rows[2] && rows[1] != rows[2]);

        let cycles = &scratch.reels()[0]["cycles"];
        let expected = json!({
            "gc-mark-begin": cycles, "gc-mark-end": cycles, "gc-sweep-begin": cycles, "gc-sweep-end": cycles,
            "method-entry": 20, "method-return": 20, "cmethod-entry": 1, "cmethod-return": 1, "raise": 3,
        });
        assert_eq!(counts, expected);
        assert!(cycles.as_u64() >= Some(5));
    });
}

#[test]
fn creations_are_counted_and_no_contents_are_kept() {
    let program = "class Shop; end
        def make(count) = count.times { |n| [Shop.new, {n => n}, Shop.new, [n], ('SECRET'.downcase << n.digits[0] + 48).to_sym] }
        make(0)
        make(7)
        (raise 'SECRET'.downcase) rescue eval('\"SECRET\"'.downcase)";
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &["--probes", "all"], program);
        let (counts, events) = (counts(&report(scratch, &[])), trace(scratch));
        let made = |probe: &str, class: &str| {
            let place = json!({"name": class, "file": "app.rb", "line": 2});
            assert_eq!(counts[probe], events.iter().filter(|event| event["name"] == probe).count());
            events.iter().filter(|event| event["name"] == probe && event["args"] == place).count()
        };
        assert_eq!(made("object-create", "Shop"), 14);
        assert_eq!(made("array-create", "Array"), 21);
        assert_eq!(made("hash-create", "Hash"), 7);
        assert_eq!(made("symbol-create", "Symbol"), 7);
        // The literal, its lower case and the Symbol's own copy; a first call may add a name to the VM's table.
        assert!((21..24).contains(&made("string-create", "String")), "{}", made("string-create", "String"));

        let reel = format!("out/reels/{}", scratch.list("out/reels")[0]);
        for segment in scratch.list(&reel) {
            let bytes = std::fs::read(scratch.path(&reel).join(segment)).unwrap();
            assert!(!bytes.to_ascii_lowercase().windows(6).any(|word| word == b"secret"));
        }
    });
}

#[test]
fn a_program_prints_the_same_with_every_probe_on() {
    let program = r#"$:.unshift File.expand_path("lib")
        def Kernel.method_added(name) = p(name)
        module Kernel
          alias wrapped require
          def require(name) = name == "virtual" ? true : wrapped(name)
        end
        p require("virtual"), require("tells"), require("tells"), require_relative("lib/a"), Kernel.load("tells.rb", true)
        autoload :Lazy, "lazy"; p Lazy
        [-> { require "missing" }, -> { require 1 }, -> { load }, -> { require "a\0b" }, -> { eval "def (" }, -> { eval "1/0" },
         -> { require_relative nil }, -> { Class.new.module_eval }].each do |attempt|
          attempt.call
        rescue Exception => e
          puts e.message.lines.first, e.backtrace
        end
        p catch(:out) { require "throws" }, $!
        local = 1
        p eval("[local, __method__, __FILE__, __LINE__]"), binding.eval("local"), 2.instance_eval("self"), 3.instance_eval { self }
        p Class.new { class_eval "def a = 1", __FILE__; private; module_eval { def b = 2 } }.instance_methods(false).sort
        p %i[require require_relative load eval].map { |name| Kernel.method(name).then { [_1.arity, _1.source_location, _1.owner] } }
        puts $LOADED_FEATURES.grep_v(/heapreel/)"#;
    on_each_ruby(|ruby, scratch| {
        scratch.write("lib/tells.rb", "puts caller\nwarn 'careful', uplevel: 1");
        scratch.write("lib/a.rb", "require 'b'");
        scratch.write("lib/b.rb", "require 'a'");
        scratch.write("lib/lazy.rb", "Lazy = caller");
        scratch.write("lib/throws.rb", "throw :out, 4");
        scratch.write("app.rb", program);
        let plain = scratch.run(&ruby.path, &["-w", "app.rb"]).ok();
        let record = ["record", "-o", "out", "--no-frames", "--probes", "all", "--", &ruby.path, "-w", "app.rb"];
        let probed = scratch.heapreel(&record).ok();
        assert_eq!(probed.stdout, plain.stdout);
        assert_eq!(probed.stderr.split("heapreel: ").next().unwrap(), plain.stderr);
        assert!(plain.stderr.contains("circular require"));
        assert_eq!(find(&trace(scratch), "require-entry", "throws")["args"]["outcome"], "failed");
    });
}

#[test]
fn bundlers_requires_are_seen() {
    on_each_ruby(|ruby, scratch| {
        scratch.write("Gemfile", "gem 'shop', path: 'shop'");
        scratch.write(
            "shop/shop.gemspec",
            "Gem::Specification.new('shop', '1.0') { _1.summary = 'A shop'; _1.authors = ['Shop'] }",
        );
        scratch.write("shop/lib/shop.rb", "puts caller.size");
        let probed = scratch.record(ruby, &["--probes", "require"], "require 'bundler/setup'; Bundler.require");
        assert_eq!(probed.stdout, scratch.run(&ruby.path, &["app.rb"]).ok().stdout);
        let report = report(scratch, &[]);
        let files = |name| {
            report["probes"]["libraries"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap()["files"]
                .as_u64()
        };
        assert!(files("shop") == Some(1) && files("bundler") > Some(20));
    });
}

#[test]
fn probes_follow_forks_and_start_and_stop() {
    let program = "def fail_times(count) = count.times { raise rescue nil }
        def ask(request)
          asking = spawn(ENV['HEAPREEL_COMMAND'], request, 'out', err: File::NULL)
          GC.start(full_mark: false) && sleep(0.01) until Process.wait(asking, Process::WNOHANG)
          GC.start
        end
        fail_times 1
        ask 'start'
        fail_times 2
        ask 'stop'
        fail_times 4
        ask 'start'
        fail_times 8
        load './forks.rb'";
    on_each_ruby(|ruby, scratch| {
        scratch.write("forks.rb", "(child = fork) ? Process.wait(child) : fail_times(16)");
        scratch.record(ruby, &["--paused", "--probes", "raise,require"], program);
        let mut raised: Vec<_> = (scratch.reels().iter())
            .map(|reel| counts(&report(scratch, &["--reel", reel["id"].as_str().unwrap()])))
            .map(|counts| ["raise", "load-entry", "load-return"].map(|probe| counts[probe].as_u64().unwrap()))
            .collect();
        raised.sort();
        assert_eq!(raised, [[2, 0, 0], [8, 1, 1], [16, 0, 0]]);
    });
}

#[test]
fn a_flood_stays_within_the_size_limit() {
    let (scratch, flags) = (Scratch::new(), ["--force", "--probes", "method", "--methods", "tick", "--max-size", "2M"]);
    let size = "Dir['out/reels/*/*'].sum { File.size(_1) }";
    let program = format!("def tick = nil\nGC.disable\n500_000.times {{ tick }}\np {size}");
    assert!(scratch.record(&newest_ruby(), &flags, &program).stdout.trim().parse::<u64>().unwrap() < 2 << 20);
    let found = report(&scratch, &[]);
    assert_eq!((&counts(&found)["method-entry"], &counts(&found)["method-return"]), (&json!(500_000), &json!(500_000)));
    let kept = 500_000 - found["probes"]["counts"][0]["dropped"].as_u64().unwrap();
    assert!(kept < 100_000 && trace(&scratch).len() as u64 == kept);
    assert!(scratch.heapreel(&["report", "out"]).ok().stdout.contains("quarter of --max-size"));

    // With collections the oldest segments go, and those that are left still have their names.
    let program = format!("def tick = nil\np (1..40).map {{ 10_000.times {{ tick }}; GC.start; {size} }}.max");
    let largest: u64 = scratch.record(&newest_ruby(), &flags, &program).stdout.trim().parse().unwrap();
    let (found, events) = (report(&scratch, &[]), trace(&scratch));
    assert!(largest <= 2 << 20 && found["coverage"]["deleted_segments"].as_u64() > Some(0), "{largest}");
    assert!(!events.is_empty() && events.len().is_multiple_of(10_000));
    assert!(events.iter().all(|event| event["args"]["name"] == "Object#tick"));
}

#[test]
fn stress_threads_and_ractors_harm_nothing() {
    let program = "Warning[:experimental] = false
        GC.stress = true
        load './small.rb'
        GC.stress = false
        Array.new(4) { Thread.new { 20.times { load './small.rb'; Thread.pass } } }.each(&:join)
        Thread.new { load './sleeps.rb' }.tap { |thread| Thread.pass until thread.stop? }.kill.join
        Fiber.new { load './yields.rb' }.resume
        def deep = deep
        begin deep; rescue SystemStackError; end
        ractors = Array.new(2) { Ractor.new { (1..300).sum { |n| eval(n.to_s) } } }
        require_relative 'small'
        p ractors.map { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take }";
    on_each_ruby(|ruby, scratch| {
        scratch.write("small.rb", "Class.new { def go = (raise rescue []) }.new.go");
        scratch.write("sleeps.rb", "sleep");
        scratch.write("yields.rb", "Fiber.yield");
        assert_eq!(scratch.record(ruby, &["--probes", "all"], program).stdout, "[45150, 45150]\n");
        let counts = counts(&report(scratch, &[]));
        assert_eq!((&counts["load-entry"], &counts["load-return"]), (&json!(83), &json!(82)));
    });
}

#[test]
fn single_probes_are_instants_and_none_are_on_unasked() {
    let scratch = Scratch::new();
    scratch.record(&newest_ruby(), &["--probes", "Method-Entry, hash-create"], "def go = nil\ngo");
    assert_eq!(counts(&report(&scratch, &[])).as_object().unwrap().len(), 2);
    assert_eq!(find(&trace(&scratch), "method-entry", "Object#go")["ph"], "i");
    scratch.record(&newest_ruby(), &["--force"], "require 'json'");
    assert!(report(&scratch, &[])["probes"].is_null() && trace(&scratch).is_empty());
}

#[test]
fn wrong_flags_are_refused_before_anything_runs() {
    let scratch = Scratch::new();
    for (flags, words) in [
        (&["--probes", "gc,requires"][..], &["\"requires\"", "gc, require, parse"][..]),
        (&["--methods", "Shop"], &["--probes method"]),
        (&["--probes", "method", "--methods", "^Shop#.*"], &["* for any text"]),
        (&["--probes", "method", "--methods", "Shop|Cart"], &["commas"]),
    ] {
        scratch.heapreel(&[&["record"], flags, &["--", "true"]].concat()).refused(2, words);
    }
    assert!(scratch.list(".").is_empty());
}

#[test]
fn the_manuals_examples_run() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    scratch.write("app.rb", &examples::examples("docs/reference/probes.md", "ruby")[0].code);
    for example in examples::examples("docs/reference/probes.md", "sh") {
        let script = format!(
            "heapreel() {{ '{HEAPREEL}' \"$@\"; }}\n{}",
            example.code.replace(" ruby ", &format!(" '{}' ", ruby.path))
        );
        example.assert_prints(&scratch.run("sh", &["-ec", &script]).ok().stdout);
    }
    assert_eq!(listed(&trace(&scratch), "method-entry", "name"), "Shop#price Shop#price Shop#price");
}
