//! `record --holders` and `heapreel holders` on real Rubies.

use std::fs;

use serde_json::Value;

use crate::harness::examples::examples;
use crate::harness::{HEAPREEL, Scratch, newest_ruby, on_each_ruby, on_one_ruby, rubies_that};

/// Each row's path, objects and retained bytes.
#[track_caller]
fn rows(scratch: &Scratch, flags: &[&str]) -> Vec<(String, u64, u64)> {
    let found = scratch.heapreel(&[&["holders", "out", "--json"], flags].concat()).ok().json();
    let row = |row: &Value| {
        let path: Vec<&str> = row["path"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        (path.join(" → "), row["objects"].as_u64().unwrap(), row["retained_bytes"].as_u64().unwrap())
    };
    found["paths"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn only_path(scratch: &Scratch, class: &str) -> (String, u64) {
    let mut rows = rows(scratch, &["--class", class]);
    assert_eq!(rows.len(), 1, "{rows:?}");
    rows.pop().map(|(path, objects, _)| (path, objects)).unwrap()
}

const LEAKS: &str = r#"def collector = (seen = []; ->(item) { seen << item })
    module Shop
      AUDIT = []
      HIDDEN = []
      private_constant :HIDDEN
      def self.hide(item) = HIDDEN << item
    end
    class Bus
      @listeners = []
      class << self; attr_reader :listeners; end
    end
    class Audit; def initialize = @text = "secret" * 200; end
    class Entry; end; class Listener; end; class Seen; end; class Request; end; class Hidden; end; class Top; end
    $cache = {}
    HANDLER = collector
    Thread.current[:requests] = []
    top = []
    40.times do |round|
      100.times do |index|
        Shop::AUDIT << Audit.new
        $cache[:"secret #{round} #{index}"] = Entry.new
        Bus.listeners << Listener.new
        HANDLER.call(Seen.new)
        Thread.current[:requests] << Request.new
        Shop.hide(Hidden.new)
        top << Top.new
      end
      20_000.times { [round] }
      GC.start(full_mark: false)
    end
    require "objspace"
    print Shop::AUDIT.sum { |audit| ObjectSpace.memsize_of(audit) }, " "
    print Shop::AUDIT.sum { |audit| ObjectSpace.memsize_of(audit.instance_variable_get(:@text)) }
"#;

#[test]
fn planted_leaks_are_traced_to_their_holders() {
    on_each_ruby(|ruby, scratch| {
        let printed = scratch.record(ruby, &["--holders"], LEAKS).stdout;
        let sizes: Vec<u64> = printed.split(' ').map(|bytes| bytes.parse().unwrap()).collect();
        let found = scratch.heapreel(&["holders", "out", "--json"]).ok().json();
        let text = scratch.heapreel(&["holders", "out"]).ok().stdout;
        for (class, path) in [
            ("Audit", "Shop::AUDIT → Array → Audit"),
            ("Entry", "$cache → Hash → Entry"),
            ("Listener", "Bus → @listeners → Array → Listener"),
            ("Seen", "HANDLER → block at app.rb:1 → local variable seen → Array → Seen"),
            ("Request", "main Thread → thread-local :requests → Array → Request"),
            ("Hidden", "Shop::HIDDEN → Array → Hidden"),
            ("Top", "top-level variable top → Array → Top"),
        ] {
            assert_eq!(only_path(scratch, class), (path.into(), 4000));
            let is_its_leak = |row: &Value| row["class"] == class && row["reason"] == "leak";
            assert!(
                found["paths"].as_array().unwrap().iter().any(is_its_leak) && text.contains(path),
                "{class}: {text}"
            );
        }
        assert_eq!(rows(scratch, &["--class", "Audit"])[0].2, sizes[0] + sizes[1]);
        assert!(
            text.split_once("What retains the most")
                .unwrap()
                .1
                .lines()
                .nth(2)
                .unwrap()
                .ends_with("Shop::AUDIT → Array")
        );

        let report = scratch.heapreel(&["report", "out", "--json"]).ok().json();
        let verdict = report["verdict"][1]["text"].as_str().unwrap();
        assert!(verdict.contains("Held by") && verdict.contains(" → "), "{verdict}");
        let class = |name: &str| report["classes"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        assert_eq!(class("Audit")["real_bytes"], sizes[0]);
        assert!(
            class("String")["real_bytes"].as_u64() > Some(sizes[1])
                && class("String")["live_bytes"].as_u64() < Some(sizes[1])
        );
        // The graph is of the heap that the last collection left.
        let (graph, live) = (found["objects"].as_u64().unwrap(), report["live"].as_u64().unwrap());
        assert!(graph.abs_diff(live) * 100 < live, "{graph} in the graph, {live} live");

        for reel in scratch.list("out/reels") {
            let segment = fs::read(scratch.path(format!("out/reels/{reel}/000001.seg"))).unwrap();
            assert!(!segment.windows(6).any(|bytes| bytes == b"secret"));
        }
    });
}

#[test]
fn a_list_a_million_long_is_one_row() {
    on_one_ruby(|ruby, scratch| {
        let program =
            "class Link; def initialize(rest) = @rest = rest; end; 1_000_000.times { $head = Link.new($head) }";
        scratch.record(ruby, &["--holders"], program);
        let list = ("$head → Link → … → @rest → Link".into(), 1_000_000, 40_000_000);
        assert_eq!(rows(scratch, &["--class", "Link"]), [list]);
    });
}

#[test]
fn less_usual_holders_are_found() {
    let program = r#"def hook = (list = [InMethod.new]; Object.define_method(:hooked) { list })
        def callback(item) = proc { item }
        class InMethod; end; class InClass; end; class InStruct; end; class InQueue; end; class InThread; end
        class InVariable; end; class InClosure; end; class InShared; end; class OnString; end; class InBasic; end
        hook
        $instance = Class.new { @stash = InClass.new }.new
        PAIR = Struct.new(:left, :right).new(1, InStruct.new)
        JOBS = Queue.new << InQueue.new
        class Config; @@current = InVariable.new; end
        CALLBACKS = Array.new(500) { callback(InClosure.new) }
        REST = Array.new(100) { InShared.new }.tap(&:shift)
        TAGGED = String.new.tap { |string| string.instance_variable_set(:@tag, OnString.new) }
        BARE = Class.new(BasicObject) { def initialize = @inner = ::InBasic.new }.new
        Queue.new.then { |ready| Thread.new { Thread.current.thread_variable_set(:mine, InThread.new); ready << 1; sleep }; ready.pop }
    "#;
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &["--holders"], program);
        for (class, path) in [
            ("InMethod", "Object → (internal ment) → block at app.rb:1 → local variable list → Array → InMethod"),
            ("InClass", "$instance → (anonymous class) → Class → @stash → InClass"),
            ("InStruct", "PAIR → (anonymous class) → .right → InStruct"),
            ("InQueue", "JOBS → Thread::Queue → InQueue"),
            ("InVariable", "Config → @@current → InVariable"),
            ("InClosure", "CALLBACKS → Array → block at app.rb:2 → captured variable → InClosure"),
            ("InShared", "REST → Array → InShared"),
            ("OnString", "TAGGED → String → @tag → OnString"),
            ("InBasic", "BARE → (anonymous class) → @inner → InBasic"),
            ("InThread", "Thread → thread variable :mine → InThread"),
        ] {
            assert_eq!(only_path(scratch, class).0, path);
        }
        // The recorder's own lists hold nothing.
        let blocks = rows(scratch, &["--class", "Proc"]);
        assert!(!blocks.iter().any(|(path, ..)| path.contains("stack → Array")), "{blocks:?}");
    });
}

#[test]
fn capturing_runs_none_of_the_programs_code_and_changes_nothing() {
    let program = r#"
        $VERBOSE = Warning[:deprecated] = true
        def complain(what) = STDOUT.syswrite(what.inspect)
        autoload :Lazy, "./lazy.rb"
        OLD = Object.new
        Object.deprecate_constant :OLD
        alias $current_file $FILENAME
        ARGV << "no such file"
        trace_var(:$traced) { complain("trace") if $armed }
        class Kept; end
        $kept = Kept.new
        $closure = proc { $kept }
        $isolated = Ractor.make_shareable(nil.instance_eval { proc {} })
        $range = Class.new(Range).new("a", "b")
        $frozen = Class.new(Struct.new(:a)).new(Kept.new).tap { |it| it.class.freeze }
        Thread.current[:key] = BasicObject.new
        { Module => %i[name to_s constants const_get const_missing], Kernel => %i[inspect hash class instance_variables],
          Proc => %i[binding source_location], Binding => %i[local_variables local_variable_get],
          Thread => %i[keys [] thread_variables], Array => %i[push], Thread.singleton_class => %i[list main] }.each do |owner, names|
          names.each { |name| owner.prepend(Module.new { define_method(name) { |*all| complain(name) if $armed; super(*all) } }) }
        end
        GC.disable
        $armed = $before = false
        $before = global_variables
        $armed = true
        Heapreel::Holders.capture(Heapreel::Recorder.injected)
        $armed = false
        p [GC.enable, global_variables - $before, untrace_var(:$traced).size, untrace_var(:$kept), Object.autoload?(:Lazy), ARGV]
    "#;
    on_each_ruby(|ruby, scratch| {
        scratch.write("lazy.rb", "complain('autoload')");
        let ran = scratch.record(ruby, &["--holders"], program);
        assert_eq!(ran.stdout, "[true, [], 1, [], \"./lazy.rb\", [\"no such file\"]]\n");
        assert!(
            ran.stderr.lines().all(|line| line.starts_with("heapreel: recorded") || line.starts_with("heapreel: next")),
            "{}",
            ran.stderr
        );
        assert!(rows(scratch, &["--class", "Kept"]).iter().any(|(path, ..)| path == "$kept → Kept"));
    });
}

#[test]
fn capturing_survives_stress_compaction_and_busy_threads() {
    let program = r#"
        class Kept; end
        KEPT = Array.new(1000) { Kept.new }
        3.times { Thread.new { loop { Array.new(100) { proc {} }; Thread.pass } } }
        GC.auto_compact = true
        GC.compact
        at_exit { GC.stress = 1 }
    "#;
    on_each_ruby(|ruby, scratch| {
        scratch.record(ruby, &["--holders"], &program.replace("at_exit", "#"));
        assert_eq!(only_path(scratch, "Kept"), ("KEPT → Array → Kept".into(), 1000));
        fs::remove_dir_all(scratch.path("out")).unwrap();
        scratch.record(ruby, &["--holders"], &program.replace("3.times", "#"));
        assert_eq!(only_path(scratch, "Kept"), ("KEPT → Array → Kept".into(), 1000));
    });
}

#[test]
fn a_running_ractor_means_no_graph_and_no_harm() {
    // Older Rubies end the recording when a Ractor starts.
    let Some(ruby) = rubies_that("is 3.3 or later", |ruby| ruby.version >= (3, 3, 0)).pop() else { return };
    let scratch = Scratch::new();
    let ran = scratch.record(&ruby, &["--holders"], "Warning[:experimental] = false; Ractor.new { sleep }; print 1");
    assert!(ran.stdout == "1" && ran.stderr.contains("other Ractors are still running"), "{ran:?}");
    scratch.heapreel(&["holders", "out"]).refused(1, &["no reference graph"]);
}

#[test]
fn stop_captures_the_graph_of_a_server_that_runs_on() {
    let program = r#"
        class Session; end
        SESSIONS = Array.new(300) { Session.new }
        puts "ready"
        $stdout.flush
        until IO.select([$stdin], nil, nil, 0.01) do GC.start(full_mark: false) end
        SESSIONS.clear
    "#;
    on_each_ruby(|ruby, scratch| {
        scratch.write("app.rb", program);
        let mut server = scratch.start_recording(&["--holders"], &[&ruby.path, "app.rb"]);
        server.await_line("ready");
        scratch.heapreel(&["holders", "out"]).refused(1, &["heapreel stop out"]);
        scratch.heapreel(&["stop", "out"]).ok();
        assert_eq!(only_path(scratch, "Session"), ("SESSIONS → Array → Session".into(), 300));
        server.finish().ok();
    });
}

#[test]
fn a_dump_gives_the_names_that_it_has() {
    let program = r#"require "objspace"
        ObjectSpace.trace_object_allocations_start
        def collector(item) = -> { item }
        class Entry; end; class Seen; end; class Dead; end
        class Store; def initialize = (@name = +"store"; @entries = Array.new(50) { Entry.new }); end
        module Shop; STORE = Store.new; end
        $handler = collector(Seen.new)
        GC.disable
        Thread.new { 500.times { Dead.new } }.join
        File.open("heap.json", "w") { |file| ObjectSpace.dump_all(output: file) }
    "#;
    on_each_ruby(|ruby, scratch| {
        scratch.write("app.rb", program);
        scratch.run(&ruby.path, &["app.rb"]).ok();
        scratch.heapreel(&["import", "heap.json", "-o", "out"]).ok();
        let variable = if ruby.version < (3, 2, 0) { "" } else { "@entries → " };
        let entries = (format!("Shop → Store → {variable}Array → Entry"), 50);
        assert_eq!(only_path(scratch, "Entry"), entries);
        assert_eq!(only_path(scratch, "Seen").0, "a global variable → block at app.rb:3 → captured variable → Seen");
        let (path, dead, _) = rows(scratch, &["--class", "Dead"]).pop().unwrap();
        assert!(path.starts_with("(garbage") && dead > 490, "{path}");

        let dump = scratch.read("heap.json");
        scratch.write(
            "rootless.json",
            dump.split_inclusive('\n').filter(|line| !line.starts_with("{\"type\":\"ROOT")).collect::<String>(),
        );
        scratch.heapreel(&["import", "rootless.json", "-o", "out", "--force"]).ok();
        assert_eq!(only_path(scratch, "Entry"), entries);
    });
}

#[test]
fn mistakes_get_one_sentence_and_names_stay_text() {
    let (scratch, ruby) = (Scratch::new(), newest_ruby());
    scratch.record(&ruby, &[], "");
    scratch.heapreel(&["holders", "out"]).refused(1, &["--holders"]);
    let program = r#"module Shop; class Audit; end; end; Thread.current[:"a\e[2J\nb"] = Shop::Audit.new"#;
    scratch.record(&ruby, &["--holders", "--force"], program);
    scratch.heapreel(&["holders", "out", "--class", "audit"]).refused(1, &["--class Shop::Audit"]);
    scratch.heapreel(&["holders", "out", "--class", "Nothing"]).refused(1, &["Nothing", "report"]);
    let text = scratch.heapreel(&["holders", "out", "--class", "::Shop::Audit"]).ok().stdout;
    assert!(text.contains(r"thread-local :a\u{1b}[2J\nb → Shop::Audit"), "{text}");
}

#[test]
fn a_shared_prefix_stands_once() {
    let scratch = Scratch::new();
    let program = "
        class Item; end
        class Shelf; def initialize = (@top, @low = Array.new(30) { Item.new }, Array.new(200) { Item.new }); end
        $lone = Array.new(100) { Item.new }
        STORE = { shelves: [Shelf.new], spare: Item.new }";
    scratch.record(&newest_ruby(), &["--holders"], program);
    let text = scratch.heapreel(&["holders", "out", "--class", "Item"]).ok().stdout;
    let tree: Vec<&str> = text
        .lines()
        .skip_while(|line| *line != "What holds Item")
        .map(|line| line.get(12..).unwrap_or(""))
        .skip(1)
        .collect();
    let expected = [
        "objects  path",
        "         STORE → Hash",
        "         ├─ Array → Shelf",
        "    200  │  ├─ @low → Array → Item",
        "     30  │  └─ @top → Array → Item",
        "      1  └─ Item",
        "    100  $lone → Array → Item",
    ];
    assert_eq!(tree, expected, "{text}");
}

#[test]
fn the_manuals_examples_run() {
    for (page, script) in [("docs/reference/holders.md", "shop.rb"), ("docs/reference/import.md", "dumps.rb")] {
        let scratch = Scratch::new();
        scratch.write(script, &examples(page, "ruby")[0].code);
        let commands = &examples(page, "sh")[0];
        let code = commands
            .code
            .replace("heapreel ", &format!("'{HEAPREEL}' "))
            .replace("ruby ", &format!("'{}' ", newest_ruby().path));
        let printed = scratch.run("sh", &["-ec", &code]).ok().stdout;
        assert!(printed.contains("What holds the leaked Audit") && printed.contains("→ Array"), "{printed}");
        commands.assert_prints(&printed[printed.rfind("What holds").unwrap()..]);
    }
}
