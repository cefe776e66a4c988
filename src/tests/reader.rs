//! The reader, on a reel of format version 1 that is cut, damaged, extended or nonsense.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::analysis::Report;
use crate::reel::wire::chunk::{self, HEAD_BYTES, Head, SIGNATURE_BYTES, Tag};
use crate::reel::wire::segment_name;
use crate::reel::{Recording, ReelFolder};
use crate::replay::{FateTable, Reel, Set};

/// `CASES=100000 cargo test reader` fuzzes for longer.
fn config() -> Config {
    let cases = std::env::var("CASES").map_or(120, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(cases.into()), failure_persistence: None, ..Config::default() }
}

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

/// Of the same version, with the ledger, samples of malloc and whole stacks.
fn memory_fixture() -> PathBuf {
    fixture().with_file_name("format-1-memory")
}

fn segments() -> Vec<Vec<u8>> {
    segments_of(&fixture())
}

fn segments_of(recording: &Path) -> Vec<Vec<u8>> {
    let folder = Recording::open(recording).unwrap().reels().unwrap().remove(0);
    folder.segments().unwrap().into_iter().map(|(_, path)| fs::read(path).unwrap()).collect()
}

fn open(segments: &[Vec<u8>]) -> anyhow::Result<Option<Reel>> {
    let folder = tempfile::tempdir().unwrap();
    for (number, bytes) in (1..).zip(segments) {
        fs::write(folder.path().join(segment_name(number)), bytes).unwrap();
    }
    Reel::open(&ReelFolder { id: "1-1".into(), path: folder.path().into(), pid: 1, number: 1 })
}

/// Each chunk's tag and payload, and the offset of its end.
fn chunks(segment: &[u8]) -> Vec<(Tag, Vec<u8>, usize)> {
    let mut offset = SIGNATURE_BYTES;
    std::iter::from_fn(|| {
        let head = Head::parse(segment[offset..].first_chunk()?)?;
        offset += HEAD_BYTES + head.length;
        Some((head.tag, segment[offset - head.length..offset].to_vec(), offset))
    })
    .collect()
}

fn assemble(chunks: impl IntoIterator<Item = (Tag, Vec<u8>, usize)>) -> Vec<u8> {
    let mut segment = chunk::signature().to_vec();
    chunks.into_iter().for_each(|(tag, payload, _)| chunk::put(&mut segment, tag, &payload));
    segment
}

/// For each event, its number and a digest of its heap.
fn digests(reel: &Reel) -> anyhow::Result<Vec<(u64, [u64; 5])>> {
    let (fates, mut digests) = (FateTable::learn(reel, |_| Ok(()))?, Vec::new());
    let mut player = reel.play_with(&fates);
    while let Some(heap) = player.advance()? {
        let types = heap
            .pages()
            .flat_map(|page| page.kinds())
            .fold(0u64, |sum, &kind| sum.wrapping_mul(31).wrapping_add(reel.kinds.kind(kind).ty.0.into()));
        digests.push((
            heap.event.sequence,
            [heap.slots(), heap.count(Set::Objects), heap.count(Set::Old), heap.count(Set::Garbage), types],
        ));
    }
    Ok(digests)
}

/// How many events of a segment end within its first `bytes`, the repeated one included.
fn events_within(segment: &[u8], bytes: usize) -> usize {
    chunks(segment).iter().filter(|(tag, _, end)| *tag == Tag::EVENT && *end <= bytes).count()
}

#[test]
fn the_fixture_opens_whole() {
    let reel = super::only_reel(&fixture());
    super::audit::agrees_with_counters(&reel, false);
    assert!(reel.is_complete() && reel.gaps.is_empty() && segments().len() > 2);
    assert_eq!((reel.header.ruby.as_str(), reel.header.command.as_str()), ("3.4.8", "format_1.rb"));
    assert_eq!(reel.markers.iter().map(|marker| marker.label.as_str()).collect::<Vec<_>>(), ["compacting"]);
    let (mut player, mut born, mut moved) = (reel.play(), 0, 0);
    while let Some(heap) = player.advance().unwrap() {
        let items = |set| {
            heap.pages().flat_map(move |page| page.slots_in(set)).filter(|&slot| super::class_of(&reel, slot) == "Item")
        };
        born += items(Set::Born).filter(|slot| slot.site().is_some()).count();
        moved += items(Set::Moved).count();
    }
    assert!(born == 12_345 && moved > 0, "{born} born, {moved} moved");
}

#[test]
fn the_fixture_with_memory_opens_whole() {
    let reel = open(&segments_of(&memory_fixture())).unwrap().unwrap();
    assert!(reel.is_complete() && reel.header.malloc_rate == 64 << 10);
    let report = serde_json::to_value(Report::of(&reel).unwrap()).unwrap();
    let (row, ledger) = (&report["malloc"]["rows"][0], &report["memory"]["ledger"]);
    assert_eq!(
        (&row["method"], &row["owner"], &row["live_samples"]),
        (&"Object#keep".into(), &"String".into(), &8.into())
    );
    assert_eq!((&ledger["rss"], &ledger["parts"]["malloc_used"]), (&24_383_488.into(), &14_274_800.into()));
}

#[test]
fn chunks_of_unknown_kinds_are_skipped() {
    let with_strangers = |segment: &Vec<u8>| {
        assemble(chunks(segment).into_iter().flat_map(|chunk| [chunk, (Tag(200), b"later".to_vec(), 0)]))
    };
    let extended = open(&segments().iter().map(with_strangers).collect::<Vec<_>>()).unwrap().unwrap();
    assert!(extended.is_complete());
    assert_eq!(digests(&extended).unwrap(), digests(&super::only_reel(&fixture())).unwrap());
}

#[test]
fn a_later_format_version_is_refused_by_name() {
    let mut segments = segments();
    segments[0][8] = 2;
    let message = open(&segments).unwrap_err().to_string();
    assert!(message.contains("format version 2") && message.contains("up to version 1"), "{message}");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_cut_reel_keeps_every_finished_event(segment: prop::sample::Index, at: prop::sample::Index, near_start: bool) {
        let mut segments = segments();
        let whole = digests(&open(&segments).unwrap().unwrap()).unwrap();
        segments.truncate(segment.index(segments.len()) + 1);
        let last = segments.pop().unwrap();
        let at = at.index(if near_start { 40 } else { last.len() });
        let before: usize = segments.iter().map(|segment| events_within(segment, usize::MAX) - 1).sum();
        let finished = (before + events_within(&last, at)).max(before + usize::from(!segments.is_empty()));
        segments.push(last[..at].to_vec());

        match open(&segments).unwrap() {
            None => prop_assert_eq!(finished, 0),
            Some(reel) => {
                prop_assert!(!reel.is_complete() && reel.damage.is_empty());
                prop_assert_eq!(digests(&reel).unwrap(), &whole[..finished]);
            }
        }
    }

    #[test]
    fn damage_costs_only_the_rest_of_its_segment(segment: prop::sample::Index, at: prop::sample::Index, bit in 0..8u8) {
        let mut segments = segments();
        let whole = digests(&open(&segments).unwrap().unwrap()).unwrap();
        let number = segment.index(segments.len());
        let at = SIGNATURE_BYTES + at.index(segments[number].len() - SIGNATURE_BYTES);
        // The events that the neighbouring segments have too are not lost.
        let first_lost = events_within(&segments[number], at).max(usize::from(number > 0));
        let after_lost = events_within(&segments[number], usize::MAX) - usize::from(number + 1 < segments.len());
        segments[number][at] ^= 1 << bit;

        let reel = open(&segments).unwrap().unwrap();
        prop_assert!(!reel.is_complete() && reel.damage.len() == 1);
        let kept = digests(&reel).unwrap();
        prop_assert_eq!(kept.len(), whole.len() - after_lost.saturating_sub(first_lost));
        prop_assert!(kept.iter().all(|digest| whole.contains(digest)));
    }

    /// The checksums are made to match, so the nonsense reaches every decoder. Any answer but a panic will do.
    #[test]
    fn nonsense_is_read_or_refused(edits in edits()) {
        let outcome = open(&edited(segments(), |_| true, edits)).and_then(|reel| reel.as_ref().map(digests).transpose());
        if let Err(error) = outcome {
            prop_assert!(error.to_string().contains("reel"), "{error:#}");
        }
    }

    #[test]
    fn nonsense_about_memory_is_reported_or_refused(edits in edits()) {
        let segments = edited(segments_of(&memory_fixture()), |tag| tag.0 >= Tag::LEDGER.0, edits);
        if let Err(error) = open(&segments).and_then(|reel| reel.as_ref().map(Report::with_causes).transpose()) {
            prop_assert!(error.to_string().contains("reel"), "{error:#}");
        }
    }
}

/// Which chunk, where in it, what to do there, and a byte to do it with.
type Edit = (prop::sample::Index, prop::sample::Index, u8, u8);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec(any::<Edit>(), 1..5)
}

fn edited(segments: Vec<Vec<u8>>, may_change: impl Fn(Tag) -> bool, edits: Vec<Edit>) -> Vec<Vec<u8>> {
    let mut segments: Vec<_> = segments.iter().map(|segment| chunks(segment)).collect();
    let mut all: Vec<_> = segments.iter_mut().flatten().filter(|chunk| may_change(chunk.0)).collect();
    for (chunk, at, action, byte) in edits {
        let (tag, payload, _) = &mut **chunk.get_mut(&mut all);
        let at = at.index(payload.len() + 1);
        match action % 6 {
            0 => *tag = Tag(byte % 23),
            1 => payload.truncate(at),
            2 => drop(payload.splice(at..at, std::iter::repeat_n(0xff, usize::from(byte % 10)))),
            _ => drop(payload.splice(at..payload.len().min(at + 1), [byte])),
        }
    }
    segments.into_iter().map(assemble).collect()
}
