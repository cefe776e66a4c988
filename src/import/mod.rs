//! Makes a reel of the files that `ObjectSpace.dump_all` writes. `docs/reference/import.md` has the rules.
//! `jruby` makes one of what the probes log there.

mod batch;
mod changes;
mod classes;
mod cut;
mod doubts;
mod dump;
mod graph;
mod identity;
mod input;
pub mod jruby;
mod layout;
mod line;
mod reader;
mod table;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::classes::{Classes, Kind};
use self::dump::{Dump, Slot};
use self::input::Input;
use self::layout::{Geometry, Page};
use self::table::Table;
use crate::reel::files::DRAFT_PREFIX;
use crate::reel::wire::chunk::Tag;
use crate::reel::wire::event::{Event, EventKind};
use crate::reel::wire::header::Header;
use crate::reel::wire::notes::{Notice, Topic};
use crate::reel::wire::pages::Shape;
use crate::reel::wire::sites::Frame;
use crate::reel::{Recording, ReelWriter};

/// What an import found.
#[derive(Debug, Default)]
pub struct Summary {
    /// How many objects each dump has.
    pub objects: Vec<u64>,
    /// A sentence for each thing that the files left unreadable or uncertain. The reel has them too.
    pub doubts: Vec<String>,
    /// Why the dumps cannot show leaks, each as a phrase with its remedy. The reel has them too.
    pub unjudged: Vec<String>,
}

/// Makes a recording at `folder` of the dumps in `files`, where `-` is standard input. What `force`
/// replaces is left as it was unless all files can be imported.
pub fn import(files: &[PathBuf], folder: &Path, force: bool) -> Result<Summary> {
    let inputs = files.iter().map(|file| Input::open(file)).collect::<Result<Vec<_>>>()?;
    let replacing = force && folder.is_dir();
    let created = if replacing { None } else { Some(Recording::create(folder, false)?) };
    let failure = || format!("cannot write in {}", folder.display());
    let attempt = || {
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder).with_context(failure)?;
        let mut out = BufWriter::new(draft.as_file());
        let summary = write_reel(inputs, &mut out, &failure)?;
        out.into_inner().map_err(io::IntoInnerError::into_error).with_context(failure)?;
        let segment = Recording::create(folder, true)?.add_reel(0, 1)?;
        draft.persist(segment).map_err(|failed| failed.error).with_context(failure)?;
        Ok(summary)
    };
    attempt().inspect_err(|_| created.into_iter().for_each(Recording::discard))
}

fn write_reel(inputs: Vec<Input>, out: impl Write, failure: &dyn Fn() -> String) -> Result<Summary> {
    let (mut sites, mut out, mut reel) = (Table::default(), Some(out), None);
    // A file may have several dumps, so their number grows as the files are read.
    let mut dumps = inputs.len() as u64;
    for mut input in inputs {
        let read = reader::read(&mut input, &mut sites)?;
        let mut doubts = doubts::of_input(&input, read.bad);
        dumps += read.dumps.len() as u64 - 1;
        for dump in read.dumps {
            if let Some(out) = out.take() {
                reel = Some(ReelBuilder::new(out, &dump).with_context(failure)?);
            }
            let reel = reel.as_mut().expect("the first dump began the reel");
            reel.summary.doubts.append(&mut doubts);
            reel.add(dump, &sites, dumps).with_context(failure)?;
        }
    }
    reel.context("name at least one dump")?.finish(&sites).with_context(failure)
}

/// A dump, with the kinds and pages that the reel has for it.
#[derive(Debug, Default)]
struct PlacedDump {
    dump: Dump,
    /// For each of the dump's forms, the id of its kind.
    kinds: Vec<u32>,
    pages: Vec<Page>,
    scale: u64,
}

impl PlacedDump {
    #[inline]
    fn kind(&self, slot: &Slot) -> u32 {
        self.kinds[slot.form as usize]
    }

    /// The address that the reel has for one of the dump's slots.
    #[inline]
    fn address(&self, index: usize) -> u64 {
        self.dump.slots()[index].address * self.scale
    }

    fn page(&self, shape: Shape) -> Option<&Page> {
        self.pages.binary_search_by_key(&shape, |page| page.shape).ok().map(|index| &self.pages[index])
    }
}

/// The reel while dumps are added to it.
struct ReelBuilder<W> {
    writer: ReelWriter<W>,
    /// Of the first dump, so that a page has one shape in all.
    geometry: Geometry,
    kinds: Table<Kind>,
    sites_written: usize,
    last: PlacedDump,
    is_last_flawed: bool,
    /// Of each dump so far.
    digests: Vec<u64>,
    graphs_written: u64,
    /// If any dump was not traced: how many objects that left in doubt.
    doubtful: Option<u64>,
    summary: Summary,
}

impl<W: Write> ReelBuilder<W> {
    fn new(out: W, first: &Dump) -> io::Result<Self> {
        let geometry = Geometry::of(first);
        let page_size = (geometry.page_size * geometry.scale) as u32;
        let header = Header { command: "dump_all".into(), page_size, site_rate: 1, ..Header::default() };
        let mut writer = ReelWriter::new(out, &header)?;
        writer.chunk(Tag::RESET, &[])?;
        Ok(ReelBuilder {
            writer,
            geometry,
            kinds: Table::default(),
            sites_written: 0,
            last: PlacedDump::default(),
            is_last_flawed: false,
            digests: Vec::new(),
            graphs_written: 0,
            doubtful: None,
            summary: Summary::default(),
        })
    }

    /// `dumps` is how many there will be, as far as that is known.
    fn add(&mut self, mut dump: Dump, sites: &Table<Frame>, dumps: u64) -> io::Result<()> {
        let number = self.summary.objects.len() as u64 + 1;
        if number > 1 {
            if graph::is_due(number - 1, dumps, self.graphs_written) {
                self.write_graph(sites)?;
            }
            self.geometry = self.geometry.fitted_to(&dump);
        }
        self.summary.objects.push(dump.objects().count() as u64);
        dump.cut = dump.cut || cut::ends_early(&dump, &self.geometry);
        self.summary.doubts.extend(doubts::of_dump(&dump, number, &self.geometry));
        let digest = dump.digest();
        let twin = self.digests.iter().position(|&earlier| earlier == digest).map(|index| index as u64 + 1);
        self.digests.push(digest);
        let flaw = doubts::unjudged_dump(&dump, number, twin);

        let kinds_written = self.kinds.len() as u32;
        let (kinds, pages) = rayon::join(|| Classes::of(&dump).kinds(&mut self.kinds), || self.geometry.pages(&dump));
        let now = PlacedDump { kinds, pages, scale: self.geometry.scale, dump };
        let pairing = if number > 1 { identity::pair(&self.last, &now, &self.kinds) } else { Default::default() };
        // What a flawed dump lacks would pass for a sign of something else.
        let follows_flaw = std::mem::replace(&mut self.is_last_flawed, flaw.is_some());
        let unjudged = flaw.or_else(|| doubts::unjudged_pairing(&pairing, number).filter(|_| !follows_flaw));
        if unjudged.is_none() {
            self.summary.doubts.extend(doubts::of_pairing(&pairing, number));
            if pairing.untraced {
                *self.doubtful.get_or_insert(0) += pairing.doubtful;
            }
        }
        self.summary.unjudged.extend(unjudged);

        let new_kinds = (kinds_written..self.kinds.len() as u32).map(|id| (id, id));
        let kinds = &self.kinds;
        let encode = |out: &mut Vec<u8>, (id, like): (u32, u32)| kinds[like as usize].record(id).encode(out);
        changes::write_records(&mut self.writer, Tag::KINDS, new_kinds.chain(pairing.renamed), encode)?;
        changes::write_sites(&mut self.writer, sites, std::mem::replace(&mut self.sites_written, sites.len()))?;
        changes::write(&mut self.writer, &self.last, &now, &pairing.origins)?;
        let partial = now.dump.is_partial();
        let event = Event { sequence: number - 1, kind: EventKind::Dump, cycle: number, partial, ..Event::default() };
        self.last = now;
        self.writer.encode(Tag::EVENT, |out| event.encode(out))
    }

    /// Writes the graph of the last dump that was added.
    fn write_graph(&mut self, sites: &Table<Frame>) -> io::Result<()> {
        self.graphs_written += 1;
        graph::write(&mut self.writer, &self.last, &self.kinds, sites, self.summary.objects.len() as u64)
    }

    fn finish(mut self, sites: &Table<Frame>) -> io::Result<Summary> {
        self.write_graph(sites)?;
        self.summary.doubts.extend(self.doubtful.map(doubts::of_no_tracing));
        for (topic, texts) in [(Topic::UNJUDGED, &self.summary.unjudged), (Topic::IMPORT, &self.summary.doubts)] {
            for text in texts {
                self.writer.encode(Tag::NOTICE, |out| Notice { topic, text: text.clone() }.encode(out))?;
            }
        }
        Ok(self.summary)
    }
}
