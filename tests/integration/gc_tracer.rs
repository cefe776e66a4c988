//! `require "gc_tracer"` and `require "rack/gc_tracer"`.

use crate::harness::{Scratch, examples, newest_ruby, on_each_ruby, packaged, system_ruby_with};

/// The flag that gives any Ruby the system's Rack, which is pure Ruby.
fn rack() -> Option<String> {
    let script = "print '-I', File.dirname(Gem.find_files('rack.rb').fetch(0))";
    system_ruby_with(&["rack"]).map(|ruby| Scratch::new().run(&ruby.path, &["-e", script]).ok().stdout)
}

#[test]
fn logs_and_records_as_the_gem_did() {
    packaged::check("tracer.rb", &[], |ran| assert_eq!(ran.stderr, ""));
}

#[test]
fn the_middleware_serves_real_rack() {
    let Some(rack) = rack() else { return };
    packaged::check("middleware.rb", &[&rack], |ran| assert!(!ran.stderr.contains("heapreel-"), "{}", ran.stderr));
}

#[test]
fn what_is_left_running_ends_with_the_process() {
    let program = r#"
        at_exit { GC.start; 7.times { Object.new } }
        require "gc_tracer"
        GC.disable
        GC::Tracer.start_objspace_recording("film")
        GC::Tracer.start_logging(events: %i[end_sweep newobj], gc_stat: false, gc_latest_gc_info: false, tick_type: :none)
    "#;
    on_each_ruby(|ruby, scratch| {
        let log = packaged::run(ruby, scratch, &["-e", program]).ok().stderr;
        assert!(log.starts_with("type\ttick\t\n"), "{log}");
        assert!(log.split_once("end_sweep\t0\t\n").unwrap().1.starts_with(&"newobj\t0\t\n".repeat(7)), "{log}");
        assert_eq!(scratch.list("film"), ["color_description.txt", "ppm"]);
        assert_eq!(scratch.list("film/ppm").len(), 3);
    });
}

#[test]
fn a_log_that_cannot_be_written_stops_with_one_line() {
    let program = "require 'gc_tracer'; GC::Tracer.start_logging('log'); File.delete('log'); 2.times { GC.start }";
    packaged::run(&newest_ruby(), &Scratch::new(), &["-e", program]).refused(0, &["log", "runs on"]);
}

#[test]
fn the_manuals_examples_run() {
    let rack = rack();
    let request = "require 'rack'; app, = Rack::Builder.parse_file('config.ru'); site = Rack::MockRequest.new(app)
        print site.get('/').body, site.get('/gc').body";
    on_each_ruby(|ruby, scratch| {
        for example in examples::examples("docs/reference/gc-tracer.md", "ruby") {
            scratch.write("example.rb", &example.code);
            example.assert_prints(&packaged::run(ruby, scratch, &["example.rb"]).ok().stdout);
        }
        scratch.heapreel(&["gif", "heap/ppm", "-o", "heap.gif"]).ok();
        if let Some(rack) = &rack {
            scratch.write("config.ru", &examples::examples("docs/reference/gc-tracer.md", "ru")[0].code);
            let shown = packaged::run(ruby, scratch, &[rack, "-e", request]).ok().stdout;
            assert!(shown.starts_with("Hello\n") && shown.contains("<th>accesses</th>"), "{shown}");
        }
    });
}
