//! Samples of malloc against leaks of known sizes, on real Rubies.

use std::collections::BTreeMap;

use super::harness::{PROJECT, Ruby, Scratch, has, on_each_ruby, on_each_ruby_that, on_one_ruby};
use super::native::{MIB, allocators, assert_near, build, build_leaky, record_with};
use super::{has_yjit, only_reel, record};
use crate::analysis::symbols::{self, Symbols};
use crate::reel::wire::notes::Topic;
use crate::reel::wire::settings::Settings;
use crate::replay::{Block, Reel, ReelSet};

/// A leak of 64 MiB then has a thousand samples, so that an error of a quarter is eight standard deviations.
fn dense() -> Settings {
    Settings { malloc: Some(64 << 10), final_gc: true, ..Settings::default() }
}

/// The resident bytes that live at the end, by what `key` says of each block.
fn live_by<K: Ord>(reel: &Reel, key: impl Fn(&Block) -> K) -> BTreeMap<K, u64> {
    let (mut player, mut sums) = (reel.play(), BTreeMap::new());
    while let Some(heap) = player.advance().unwrap() {
        for block in heap.blocks.live().filter(|_| heap.index + 1 == reel.moments.len()) {
            *sums.entry(key(block)).or_default() += block.resident_weight();
        }
    }
    sums
}

/// Its method and line, or nothing and 0.
fn line_of(reel: &Reel, block: &Block) -> (String, u32) {
    let frame = block.site().map(|site| reel.sites.frame(reel.sites.top(site)));
    frame.map(|frame| (frame.method.clone(), frame.line)).unwrap_or_default()
}

/// Its native function, if that is in `library`.
fn function_of(symbols: &Symbols, block: &Block, library: &str) -> Option<String> {
    symbols.caller(&block.native).filter(|caller| symbols::file_name(caller.library) == library)?.function
}

fn check_leaks(ruby: &Ruby, preload: &str, flags: &[&str], leaky: &str) {
    let program = format!("{PROJECT}/tests/programs/native/leaks.rb");
    let run = record_with(ruby, preload, &[flags, &[&program, leaky]].concat(), &dense());
    let reel = only_reel(&run.folder.path(""));
    let symbols = Symbols::new(&reel);
    let owner =
        |block: &Block| block.owner.map(|owner| reel.kinds.class(reel.kinds.kind(owner.kind).class).name.clone());
    let mut sums =
        live_by(&reel, |block| (line_of(&reel, block), function_of(&symbols, block, "leaky.so"), owner(block)));
    for (method, line, function, owner) in [
        ("Object#strings", 8, None, Some("String")),
        ("Object#in_c", 9, Some("leak_blocks"), None),
        ("Object#through_ruby", 10, Some("leak_through_ruby"), None),
        ("", 0, Some("leak_blocks"), None),
        ("Object#without_gvl", 12, Some("leak_blocks"), None),
    ] {
        let key = ((method.to_owned(), line), function.map(String::from), owner.map(String::from));
        let found = sums.remove(&key).unwrap_or(0);
        // A String ends with a NUL, and jemalloc then rounds 4,097 bytes up by a quarter.
        let expected = if owner.is_some() && !preload.is_empty() { 80 } else { 64 } * MIB;
        assert_near(found, expected, 16 * MIB, &(preload, flags, key, &sums));
    }
    assert!(sums.values().sum::<u64>() < 2 * MIB, "{sums:?}");
}

#[test]
fn leaks_are_sized_and_placed() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    on_each_ruby(|ruby, _| allocators().into_iter().for_each(|preload| check_leaks(ruby, preload, &[], &leaky)));
}

#[test]
fn leaks_are_sized_and_placed_under_yjit() {
    let folder = Scratch::new();
    // Its imports are filled in at once and protected, where those of the other build are lazy.
    let Some(leaky) = build_leaky(&folder, &["-Wl,-z,relro,-z,now", "-fno-plt"]) else { return };
    on_each_ruby_that("has YJIT", has_yjit, |ruby, _| {
        check_leaks(ruby, "", &["--yjit", "--yjit-call-threshold=1"], &leaky);
    });
}

#[test]
fn every_way_to_allocate_is_counted_and_every_way_to_free_is_seen() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    on_one_ruby(|ruby, _| {
        for preload in allocators() {
            let run = record_with(ruby, preload, &["-e", "require ARGV[0]; Leaky.churn(4000, 4096)", &leaky], &dense());
            let reel = only_reel(&run.folder.path(""));
            let (symbols, mut player, mut churned) = (Symbols::new(&reel), reel.play(), 0);
            let is_churned =
                |block: &&Block| function_of(&symbols, block, "leaky.so").is_some_and(|it| it == "churn_blocks");
            while let Some(heap) = player.advance().unwrap() {
                assert_eq!(heap.blocks.live().filter(is_churned).count(), 0, "with {preload:?}");
                for block in heap.blocks.freed().iter().filter(is_churned) {
                    assert!(block.born.unwrap().time <= block.freed.unwrap().time);
                    churned += block.weight;
                }
            }
            assert_near(churned, 4000 * 9 * 4096, 4000 * 2 * 4096, &preload);
        }
    });
}

#[test]
fn what_is_reserved_and_never_touched_does_not_count() {
    on_each_ruby_that(
        "takes a String of NULs from calloc",
        |ruby| ruby.version >= (3, 3, 0),
        |ruby, _| {
            let source = "$kept = Array.new(8) { (?\\0 * (16 << 20)).tap { |it| 256.times { |page| it.setbyte(page << 12, 1) } } }";
            let reel = only_reel(&record_with(ruby, "", &["-e", source], &dense()).folder.path(""));
            assert_near(live_by(&reel, |_| ())[&()], 8 * MIB, 2 * MIB, &"");
            let mut player = reel.play();
            while let Some(heap) = player.advance().unwrap() {
                assert!(heap.blocks.live().map(Block::resident_weight).sum::<u64>() < 10 * MIB);
            }
        },
    );
}

#[test]
fn contents_that_ruby_moves_later_belong_to_the_line_that_made_their_object() {
    let source = "$kept = []
        def leak = $kept << Array.new(100, 1)
        def innocent = 30.times { Object.new }
        20_000.times { leak; innocent }; GC.start";
    on_each_ruby(|ruby, _| {
        let run = record_with(ruby, "", &["-e", source], &Settings { sites: Some(1), ..dense() });
        let reel = only_reel(&run.folder.path(""));
        let sums = live_by(&reel, |block| line_of(&reel, block).1);
        assert_near(sums[&2], 20_000 * 816, 5 * MIB, &sums);
        assert!(sums.get(&3).is_none_or(|&bytes| bytes < MIB), "{sums:?}");
    });
}

#[test]
fn a_forked_child_inherits_the_samples_and_takes_its_own() {
    let source = "def early = Array.new(4000) { 'e' * 4000 }; def late = Array.new(4000) { 'l' * 4000 }
        $early = early; puts Process.wait(fork { $late = late })";
    on_each_ruby(|ruby, _| {
        let run = record_with(ruby, "", &["-e", source], &dense());
        let reels = ReelSet::open(&run.folder.path("")).unwrap().reels;
        let child = reels.iter().find(|reel| reel.is_called(run.ran.stdout.trim())).unwrap();
        let sums = live_by(child, |block| (line_of(child, block).0, block.born.is_some()));
        for (method, is_new) in [("Object#early", false), ("Object#late", true)] {
            assert_near(sums[&(method.to_owned(), is_new)], 16_000_000, 6 * MIB, &sums);
        }
    });
}

#[test]
fn each_segment_has_the_living_samples() {
    on_one_ruby(|ruby, _| {
        let source = "$kept = Array.new(4000) { 'k' * 4000 }; 12.times { GC.start }";
        let settings = Settings { max_size: Some(400 << 10), ..dense() };
        let run = record(ruby, &["-e", source], &settings, &[("HEAPREEL_SEGMENT_BYTES", "0")]);
        let reel = only_reel(&run.folder.path(""));
        assert!(reel.deleted_segments > 20);
        let sums = live_by(&reel, |block| (line_of(&reel, block).1, block.owner.is_some()));
        assert_near(sums[&(1, true)], 16_000_000, 6 * MIB, &sums);
    });
}

#[test]
fn native_threads_forks_and_later_libraries_do_no_harm() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    let program = format!("{PROJECT}/tests/programs/native/threads.rb");
    on_each_ruby(|ruby, _| {
        let settings = Settings { malloc: Some(1 << 20), ..Settings::default() };
        let run = record_with(ruby, "", &[&program, &leaky], &settings);
        assert_eq!(run.ran.stdout, "[0, 0, 0, 0]\n1000000\n");
        let reels = ReelSet::open(&run.folder.path("")).unwrap().reels;
        assert!(reels.len() == 5 && reels.iter().all(|reel| reel.is_complete() && reel.has_blocks()));
    });
}

/// Gives a function that records one of `hazards.rb`'s cases, and gives the first process's reel.
fn hazards(folder: &Scratch) -> Option<impl Fn(&Ruby, &str, &str) -> Reel> {
    build(folder, "hazards", "hazards.so", &[])?;
    build(folder, "hazards", "plugin.so", &["-DPLUGIN"])?;
    Some(|ruby: &Ruby, preload: &str, case: &str| {
        let (program, path) = (format!("{PROJECT}/tests/programs/native/hazards.rb"), folder.path(""));
        let run = record_with(ruby, preload, &[&program, path.to_str().unwrap(), case], &dense());
        let reels = ReelSet::open(&run.folder.path("")).unwrap().reels;
        reels.into_iter().min_by_key(|reel| reel.header.started_at).unwrap()
    })
}

#[test]
fn a_destructor_that_allocates_after_its_ruby_thread_is_freed_changes_nothing() {
    let folder = Scratch::new();
    let Some(run) = hazards(&folder) else { return };
    // Earlier Rubies keep a native thread for three seconds, and clear its pointers.
    let fits = |ruby: &Ruby| ruby.version >= (3, 3, 0);
    on_each_ruby_that("ends native threads at once", fits, |ruby, _| {
        assert!(run(ruby, "", "destructors").is_complete())
    });
}

#[test]
fn the_loaders_locks_are_never_waited_for() {
    let folder = Scratch::new();
    let Some(run) = hazards(&folder) else { return };
    on_one_ruby(|ruby, _| assert!(["fork", "constructor"].iter().all(|case| run(ruby, "", case).is_complete())));
}

#[test]
fn code_with_another_way_to_its_allocator_is_left_alone() {
    let folder = Scratch::new();
    let Some(run) = hazards(&folder) else { return };
    on_one_ruby(|ruby, _| {
        for preload in allocators() {
            let sums = live_by(&run(ruby, preload, "allocators"), |_| ());
            assert!(sums.values().sum::<u64>() < 2 * MIB, "{sums:?}");
        }
    });
}

#[test]
fn a_long_call_without_the_gvl_gets_its_line_across_collections() {
    let folder = Scratch::new();
    let Some(run) = hazards(&folder) else { return };
    let source = include_str!("../../tests/programs/native/hazards.rb");
    let line = source.lines().position(|line| line.contains("leak_in_long_call")).unwrap() as u32 + 1;
    on_each_ruby_that(
        "has thread events",
        |ruby| ruby.version >= (3, 2, 0),
        |ruby, _| {
            let reel = run(ruby, "", "long_call");
            let sums = live_by(&reel, |block| line_of(&reel, block).1);
            assert_near(sums.get(&line).copied().unwrap_or(0), 16_000_000, 6 * MIB, &sums);
        },
    );
}

/// A library that another loads, with no `dlsym` of Ruby's after it, is found at the next marking.
#[test]
fn libraries_that_libraries_load_are_patched_and_find_their_own_symbols() {
    let folder = Scratch::new();
    folder.write(
        "outer.c",
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdlib.h>\n\
         void rb_define_global_function(const char *, unsigned long (*)(unsigned long), int);\n\
         void (*work)(void); int only_here;\n\
         static unsigned long plug(unsigned long self) { if (!dlopen(\"inner.so\", RTLD_LAZY)) abort(); return self; }\n\
         static unsigned long run(unsigned long self) { work(); if (!dlsym(RTLD_NEXT, \"puts\") || dlsym(RTLD_NEXT, \"Init_outer\")) abort(); return self; }\n\
         void Init_outer(void) { rb_define_global_function(\"plug\", plug, 0); rb_define_global_function(\"run\", run, 0); }",
    );
    folder.write(
        "plugins/inner.c",
        "#include <stdlib.h>\n#include <string.h>\nextern void (*work)(void); void *volatile last;\n\
         static void leak(void) { for (int i = 0; i < 4000; i++) last = memset(malloc(4000), 1, 4000); }\n\
         __attribute__((constructor)) static void join(void) { work = leak; }",
    );
    if !has("cc") {
        return;
    }
    folder.run("cc", &["-shared", "-fPIC", "outer.c", "-o", "outer.so", "-Wl,-rpath,$ORIGIN/plugins"]).ok();
    folder.run("cc", &["-shared", "-fPIC", "plugins/inner.c", "-o", "plugins/inner.so"]).ok();
    on_one_ruby(|ruby, _| {
        let outer = folder.path("outer.so");
        let run =
            record_with(ruby, "", &["-e", "require ARGV[0]; plug; GC.start; run", outer.to_str().unwrap()], &dense());
        let reel = only_reel(&run.folder.path(""));
        let symbols = Symbols::new(&reel);
        let sums = live_by(&reel, |block| function_of(&symbols, block, "inner.so"));
        assert_near(sums[&Some("leak".into())], 16_000_000, 6 * MIB, &sums);
    });
}

#[test]
fn an_executable_with_a_stub_for_malloc_runs_on_with_one_line() {
    let main = "#include <stdlib.h>\nvoid *(*volatile taken)(size_t);\n\
        void ruby_sysinit(int *, char ***), ruby_init_stack(void *), ruby_init(void), *ruby_options(int, char **);\n\
        int ruby_run_node(void *);\n\
        int main(int argc, char **argv) { taken = malloc; free(taken(1)); ruby_sysinit(&argc, &argv);\n\
          ruby_init_stack(&argc); ruby_init(); return ruby_run_node(ruby_options(argc, argv)); }";
    if !has("cc") {
        return;
    }
    on_one_ruby(|ruby, folder| {
        folder.write("main.c", main);
        let library =
            folder.run(&ruby.path, &["-e", "print File.read('/proc/self/maps')[%r{/.*libruby.*}]"]).ok().stdout;
        let search = format!("-Wl,-rpath,{}", library.rsplit_once('/').unwrap().0);
        let flags = ["-no-pie", "-fno-pic", "-Wl,--allow-shlib-undefined", &search, "-o", "fixed"];
        folder.run("cc", &[&["main.c", &library][..], &flags].concat()).ok();

        // `make test-arm64` names what runs the programs that `cc` makes.
        let starter = Ruby { path: std::env::var("HEAPREEL_EMULATOR").unwrap_or("env".into()), ..ruby.clone() };
        let args = [&folder.path("fixed").display().to_string(), "-e", "print ('x' * 5_000_000).size"];
        let run = record(&starter, &args, &dense(), &[]);
        assert_eq!((run.ran.code, run.ran.stdout.as_str(), run.ran.stderr.lines().count()), (Some(0), "5000000", 1));
        assert!(run.ran.stderr.starts_with("heapreel: malloc cannot be sampled"), "{}", run.ran.stderr);
        let reel = only_reel(&run.folder.path(""));
        assert!(reel.is_complete() && !reel.has_blocks() && reel.notices.iter().any(|it| it.topic == Topic::MALLOC));
    });
}
