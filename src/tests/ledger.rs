//! The ledger against the kernel's and the allocator's own word, on real Rubies.

use super::harness::{PROJECT, Ruby, Scratch, on_each_ruby, on_each_ruby_that, on_one_ruby};
use super::native::{MIB, allocators, assert_near, build_leaky, record_with};
use super::{has_yjit, only_reel, record};
use crate::reel::wire::ledger::{Allocator, PAGE_BYTES, PageUse};
use crate::reel::wire::settings::Settings;
use crate::replay::{Ledger, Reel, ReelSet};

/// Every read, each of which must add up to the RSS that the kernel counts apart from `smaps`.
fn reads(reel: &Reel) -> Vec<Ledger> {
    let (mut player, mut all) = (reel.play(), Vec::new());
    while let Some(heap) = player.advance().unwrap() {
        let Some(ledger) = heap.new_ledger() else { continue };
        let parts = ledger.parts;
        let malloc = parts.malloc_used.unwrap_or(0) + parts.malloc_free.unwrap_or(0);
        let sum = parts.live_slots + parts.free_slots + malloc + parts.stacks + parts.jit + parts.files + parts.other;
        assert_eq!(sum, ledger.rss);
        assert!(ledger.private <= ledger.pss && ledger.pss <= ledger.rss, "{ledger:?}");
        assert_near(ledger.rss, heap.event.rss, MIB + ledger.rss / 100, &parts);
        all.push(ledger.clone());
    }
    assert!(all.first().is_some_and(|first| first.index == 0));
    assert_eq!(all[all.len() - 1].index + 1, reel.moments.len());
    all
}

fn last_read(ruby: &Ruby, preload: &str, args: &[&str]) -> Ledger {
    let run = record_with(ruby, preload, args, &Settings::default());
    reads(&only_reel(&run.folder.path(""))).pop().unwrap()
}

fn check_workloads(names: &[&str]) {
    on_each_ruby(|ruby, _| {
        for (name, preload) in names.iter().flat_map(|name| allocators().into_iter().map(move |it| (name, it))) {
            let program = format!("{PROJECT}/{name}.rb");
            let run = record(ruby, &["-W0", &program], &Settings::default(), &[("LD_PRELOAD", preload)]);
            assert_eq!(run.ran.code, Some(0), "{}", run.ran.stderr);
            for Ledger { rss, parts, allocator, .. } in reads(&only_reel(&run.folder.path(""))) {
                println!("{name} {preload} {rss} {parts:?}");
                assert_eq!(allocator, if preload.is_empty() { Allocator::Glibc } else { Allocator::Jemalloc });
                assert!(parts.other < rss / 20, "{name} with {preload:?}: {parts:?}");
            }
        }
    });
}

#[test]
fn little_is_unexplained() {
    check_workloads(&["tests/programs/native/mixed"]);
}

#[test]
#[ignore = "it takes minutes; `make soak` runs it"]
fn little_is_unexplained_on_the_workloads() {
    check_workloads(&["bench/workloads/highlight", "bench/workloads/rdoc", "bench/workloads/rexml"]);
}

#[test]
fn each_kind_of_memory_lands_in_its_part() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    // 16 MiB in small blocks, 16 in large ones and 32 in no allocator. The 64 that are reserved do not count.
    let source = "Leaky.leak(16_384, 1000).leak(4, 4 << 20).reserve(2, 32 << 20).map(2, 16 << 20)
        def deep(depth) = depth.zero? ? sleep : [1].each { deep(depth - 1) }
        Array.new(8) { Thread.new { deep(300) } }.each { |thread| Thread.pass until thread.stop? }";
    on_each_ruby(|ruby, _| {
        for preload in allocators() {
            // By `finish` Ruby has ended the threads, so the read before that counts.
            let [before, after] = ["", source].map(|source| {
                let env = [("LD_PRELOAD", preload), ("HEAPREEL_LEDGER_SPACING", "0")];
                let run = record(ruby, &["-r", &leaky, "-e", source, "-e", "GC.start"], &Settings::default(), &env);
                reads(&only_reel(&run.folder.path(""))).iter().nth_back(1).unwrap().parts
            });
            let about = &(preload, before, after);
            // The threads have blocks too, and jemalloc a cache for each.
            assert_near(after.malloc_used.unwrap() - before.malloc_used.unwrap(), 32 * MIB, 5 * MIB, about);
            assert_near(after.other.saturating_sub(before.other), 32 * MIB, 2 * MIB, about);
            assert_near(after.files, before.files, 2 * MIB, about);
            assert!(after.stacks > before.stacks + MIB / 2, "{about:?}");
        }
    });
}

#[test]
fn compiled_code_is_told_apart() {
    let source = "1000.times { |i| eval(\"def m#{i}(a) = a.to_s.size + #{i}; m#{i}(1)\") }
        print RubyVM::YJIT.runtime_stats&.fetch(:code_region_size)";
    on_each_ruby_that(
        "has YJIT, and its statistics",
        |ruby| ruby.version >= (3, 3, 0) && has_yjit(ruby),
        |ruby, _| {
            let run = record_with(ruby, "", &["--yjit", "--yjit-call-threshold=1", "-e", source], &Settings::default());
            let (region, parts) = (run.ran.stdout.parse().unwrap(), reads(&only_reel(&run.folder.path(""))).pop());
            assert!(region > MIB / 4);
            assert_near(parts.unwrap().parts.jit, region, region / 10, &"");
        },
    );
}

#[test]
fn trimmable_is_what_malloc_trim_returns() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    let program = format!("{PROJECT}/tests/programs/native/holes.rb");
    on_each_ruby(|ruby, _| {
        for (shape, least) in [("large", 30), ("small", 8), ("threads", 20), ("pinned", 0), ("trimmed", 0)] {
            let env = [("HEAPREEL_LEDGER_SPACING", "0")];
            let run = record(ruby, &["-r", &leaky, &program, shape], &Settings::default(), &env);
            let [cycle, returned] = run.ran.ok().stdout.lines().map(|it| it.parse().unwrap()).collect::<Vec<u64>>()[..]
            else {
                panic!("it prints two numbers")
            };
            let reel = only_reel(&run.folder.path(""));
            let read = reads(&reel).into_iter().find(|read| reel.moments[read.index].cycle == cycle).unwrap();
            println!("{shape} {returned} {:?} {:?}", read.trimmable, read.parts);
            assert!(returned >= least * MIB, "{shape} returns only {returned}");
            assert_near(read.trimmable.unwrap(), returned, (returned / 10).max(2 * MIB), &(shape, read.parts));
            assert!(shape != "pinned" || read.parts.malloc_free.unwrap() > 15 * MIB, "{:?}", read.parts);
        }
    });
}

#[test]
fn a_worker_that_writes_is_told_from_one_that_does_not() {
    let source = "texts = Array.new(100) { 'x' * (1 << 20) }; cells = Array.new(200_000) { [0] }; 4.times { GC.start }
        [false, true].each do |writes|
          puts Process.wait(fork { writes && texts.each { |it| it.tr!('x', 'y') } && cells.each { |it| it[0] = 1 } })
        end";
    on_each_ruby(|ruby, _| {
        let run = record_with(ruby, "", &["-e", source], &Settings::default());
        let reels = ReelSet::open(&run.folder.path("")).unwrap().reels;
        let last = |pid: &str| reads(reels.iter().find(|reel| reel.is_called(pid)).unwrap()).pop().unwrap();
        let [idle, writer] = &Vec::from_iter(run.ran.stdout.lines().map(last))[..] else { panic!("two workers") };
        assert!(idle.private < 10 * MIB && idle.pss < idle.rss * 6 / 10, "{idle:?}");
        assert_near(writer.private - idle.private, 108 * MIB, 5 * MIB, &(idle.parts, writer.parts));

        let shared = |read: &Ledger| -> u64 {
            read.sharing.iter().filter(|run| run.used_for == PageUse::Shared).map(|run| run.pages * PAGE_BYTES).sum()
        };
        assert_near(shared(idle) - shared(writer), 200_000 * 40, 2 * MIB, &"the cells' slots");
    });
}

#[test]
fn the_map_has_every_page_of_the_sums() {
    let settings = Settings { malloc: Some(512 << 10), ..Settings::default() };
    on_one_ruby(|ruby, _| {
        let run = record_with(ruby, "", &[&format!("{PROJECT}/tests/programs/native/mixed.rb")], &settings);
        for Ledger { resident, rss, parts, .. } in reads(&only_reel(&run.folder.path(""))) {
            let bytes = |uses: &[PageUse]| -> u64 {
                resident.iter().filter(|run| uses.contains(&run.used_for)).map(|run| run.pages * PAGE_BYTES).sum()
            };
            let malloc = bytes(&[PageUse::MallocUsed, PageUse::MallocMostlyFree, PageUse::MallocFree]);
            assert_eq!(malloc, parts.malloc_used.unwrap() + parts.malloc_free.unwrap());
            assert_eq!(bytes(&[PageUse::Slots]), parts.live_slots + parts.free_slots);
            assert_eq!((bytes(&[PageUse::Stack]), bytes(&[PageUse::File])), (parts.stacks, parts.files));
            assert_near(resident.iter().map(|run| run.pages * PAGE_BYTES).sum(), rss, rss / 100, &parts);
        }
    });
}

#[test]
fn an_unknown_allocator_is_not_guessed_at() {
    let folder = Scratch::new();
    // To the recorder, whoever has this function is the allocator.
    folder.write(
        "other.c",
        "#include <malloc.h>\nint posix_memalign(void **p, size_t a, size_t n) { return !(*p = memalign(a, n)); }",
    );
    if !super::harness::has("cc") {
        return;
    }
    folder.run("cc", &["-shared", "-fPIC", "other.c", "-o", "other.so"]).ok();
    on_one_ruby(|ruby, _| {
        let read = last_read(ruby, folder.path("other.so").to_str().unwrap(), &["-e", "$x = 'x' * (20 << 20)"]);
        assert_eq!((read.allocator, read.parts.malloc_used, read.parts.malloc_free), (Allocator::Unknown, None, None));
        assert!(read.trimmable.is_none() && read.parts.other > 20 * MIB && read.parts.live_slots > 0, "{read:?}");
    });
}

#[test]
#[ignore = "it takes a gigabyte; `make soak` runs it"]
fn a_read_gives_up_on_very_many_free_chunks_and_says_so() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    on_one_ruby(|ruby, _| {
        let source = "Thread.new { Leaky.leave_holes(30_000_000, 16) }.join; GC.start";
        let reel =
            only_reel(&record_with(ruby, "", &["-r", &leaky, "-e", source], &Settings::default()).folder.path(""));
        assert!(reads(&reel).iter().any(|read| read.parts.malloc_used.is_none() && read.parts.other > 800 * MIB));
        assert!(reel.notices.iter().any(|notice| notice.text.contains("too many free chunks")));
    });
}

#[test]
fn reads_survive_threads_that_change_the_arenas() {
    let folder = Scratch::new();
    let Some(leaky) = build_leaky(&folder, &[]) else { return };
    let source = "Leaky.stir_on_threads(1, 100).stir_on_threads(1, 300_000); 60.times { GC.start(full_mark: false) }";
    on_one_ruby(|ruby, _| {
        let run =
            record(ruby, &["-r", &leaky, "-e", source], &Settings::default(), &[("HEAPREEL_LEDGER_SPACING", "0")]);
        assert_eq!((run.ran.code, run.ran.stderr.as_str()), (Some(0), ""));
        let reel = only_reel(&run.folder.path(""));
        assert!(reel.is_complete() && reel.moments.iter().filter(|moment| moment.has_ledger).count() > 60);
    });
}
