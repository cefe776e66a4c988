//! Painting the whole process from a reel that claims more memory than any has.

use std::fs::File;

use indicatif::ProgressBar;

use crate::film::{PaintPlan, Picker, Style};
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::Event;
use crate::reel::wire::header::Header;
use crate::reel::wire::ledger::{Allocator, LedgerRecord, PageUse, Run};
use crate::reel::wire::segment_name;
use crate::reel::{ReelFolder, ReelWriter};
use crate::replay::Reel;

/// The resident pixels in the frame of a reel with one read.
fn painted(runs: &[Run]) -> anyhow::Result<usize> {
    let folder = tempfile::tempdir()?;
    let mut writer = ReelWriter::new(File::create(folder.path().join(segment_name(1)))?, &Header::default())?;
    writer.chunk(Tag::RESET, &[])?;
    writer.encode(Tag::LEDGER, |out| LedgerRecord { allocator: Allocator::Glibc, ..Default::default() }.encode(out))?;
    for runs in runs.chunks(10_000) {
        writer.encode(Tag::RESIDENT, |out| Run::encode_all(out, runs))?;
    }
    writer.encode(Tag::EVENT, |out| Event::default().encode(out))?;
    let reel = Reel::open(&ReelFolder { id: "1-1".into(), path: folder.path().into(), pid: 1, number: 1 })?.unwrap();

    let (arrangement, palette, classes) = Default::default();
    let style = Style {
        pickers: vec![Picker::named("memory").unwrap()],
        arrangement,
        palette,
        classes,
        garbage: true,
        is_still: false,
        spotlight: None,
    };
    let plan = PaintPlan::new(&reel, vec![0], &style, &ProgressBar::hidden())?;
    Ok(plan.renderer().render(0)?.frames[0].pixels.iter().filter(|&&ink| ink != 0).count())
}

#[test]
fn far_addresses_take_no_room_and_absurd_runs_are_refused() {
    let run = |address, pages| Run { address, pages, used_for: PageUse::MallocFree };
    assert_eq!(painted(&[run(0, 3), run(1 << 40, 0), run(1 << 50, 4), run(1 << 59, 5)]).unwrap(), 12);

    let huge = Vec::from_iter((1..1000).map(|number| run(number << 45, u32::MAX.into())));
    let error = painted(&huge).unwrap_err().to_string();
    assert!(error.contains("more than 256.00 GiB"), "{error}");

    let mut arenas = vec![run(0, 1 << 25)];
    arenas.extend((1..2000).map(|number| run(number << 40, 1)));
    let error = painted(&arenas).unwrap_err().to_string();
    assert!(error.contains("pixels, the most that heapreel paints"), "{error}");
}
