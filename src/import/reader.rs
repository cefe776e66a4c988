//! Parses an input's blocks on all cores, and joins them in order into dumps.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::batch::{self, Batch};
use super::dump::{BadRecords, Dump, Form, NO_SITE, Slot, flag};
use super::input::Input;
use super::table::{Table, intern};
use crate::reel::wire::sites::Frame;

/// What one input held. Dumps that were written one after another into it are told apart by their roots.
pub struct InputDumps {
    /// Never empty.
    pub dumps: Vec<Dump>,
    pub bad: BadRecords,
}

/// The dumps' slots name their sites by their ids in `sites`.
pub fn read(input: &mut Input, sites: &mut Table<Frame>) -> Result<InputDumps> {
    let joiner =
        Mutex::new(Joiner { sites, done: Vec::new(), open: OpenDump::default(), progress: Progress::default() });
    let source = Mutex::new((&mut *input, 0));
    let work = |_: rayon::BroadcastContext| -> Result<()> {
        let mut block = Vec::new();
        loop {
            let number = {
                let (input, count) = &mut *source.lock().expect("no reader has panicked");
                if !input.read(&mut block)? {
                    return Ok(());
                }
                std::mem::replace(count, *count + 1)
            };
            let batches = batch::parse(&block);
            joiner.lock().expect("no reader has panicked").take(number, batches)?;
        }
    };
    rayon::broadcast(work).into_iter().collect::<Result<()>>()?;

    let Joiner { mut done, mut open, mut progress, .. } = joiner.into_inner().expect("no reader has panicked");
    open.dump.contents.roots.append(&mut progress.roots);
    open.dump.cut |= input.broken;
    done.push(open);
    let dumps: Vec<Dump> = done.into_iter().map(OpenDump::finish).collect();
    if dumps.iter().all(|dump| dump.slots().is_empty()) {
        if dumps.iter().any(|dump| !dump.contents.roots.is_empty() || !dump.contents.shapes.is_empty()) {
            bail!("{} is a heap dump that ends before its first object; take the dump again", input.name);
        }
        return Err(input.no_dump(false));
    }
    Ok(InputDumps { dumps, bad: progress.bad })
}

struct Joiner<'a> {
    sites: &'a mut Table<Frame>,
    done: Vec<OpenDump>,
    open: OpenDump,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    /// The number of the block whose turn it is, and the later ones that are ready.
    next: u64,
    waiting: BTreeMap<u64, Vec<Batch>>,
    lines: u64,
    bad: BadRecords,
    /// The roots since the last slot.
    roots: Vec<(Vec<u8>, Vec<u64>)>,
}

/// A dump that is being read.
#[derive(Default)]
struct OpenDump {
    dump: Dump,
    forms: Table<Form>,
    imemo_types: Table<Vec<u8>>,
}

impl Joiner<'_> {
    fn take(&mut self, number: u64, batches: Vec<Batch>) -> Result<()> {
        self.progress.waiting.insert(number, batches);
        while let Some(batches) = self.progress.waiting.remove(&self.progress.next) {
            batches.into_iter().try_for_each(|batch| self.join(batch))?;
            self.progress.next += 1;
        }
        Ok(())
    }

    fn join(&mut self, mut batch: Batch) -> Result<()> {
        let progress = &mut self.progress;
        progress.bad.add(batch.bad, progress.lines);
        progress.lines += batch.lines;
        progress.roots.append(&mut batch.contents.roots);
        if !batch.contents.slots.is_empty() || !batch.contents.shapes.is_empty() {
            let so_far = &self.open.dump.contents;
            if !progress.roots.is_empty() && !so_far.roots.is_empty() && !so_far.slots.is_empty() {
                self.done.push(std::mem::take(&mut self.open));
            }
            self.open.dump.contents.roots.append(&mut progress.roots);
        }

        let OpenDump { dump, forms, imemo_types } = &mut self.open;
        let imemo_ids: Vec<u32> = batch.imemo_types.into_iter().map(|name| intern(imemo_types, name)).collect();
        let rename = |form: Form| Form { imemo_type: form.imemo_type.map(|id| imemo_ids[id as usize]), ..form };
        let form_ids: Vec<u32> = batch.forms.into_iter().map(|form| intern(forms, rename(form))).collect();
        let site_ids: Vec<u32> = batch.sites.into_iter().map(|site| intern(self.sites, site)).collect();
        dump.cut = batch.ends_broken.unwrap_or(dump.cut);

        let (all, mut part) = (&mut dump.contents, batch.contents);
        let start = all.details.len() as u32;
        if u32::try_from(all.details.len() + part.details.len()).is_err() {
            bail!("the dump's sizes and references take over 4 GiB, the most that heapreel can import");
        }
        all.details.append(&mut part.details);
        all.slots.extend(part.slots.iter().map(|slot| Slot {
            details: start + slot.details,
            form: form_ids[slot.form as usize],
            site: site_ids.get(slot.site as usize).copied().unwrap_or(NO_SITE),
            ..*slot
        }));
        all.modules.append(&mut part.modules);
        all.shapes.append(&mut part.shapes);
        all.has_flags |= part.has_flags;
        all.has_superclasses |= part.has_superclasses;
        Ok(())
    }
}

impl OpenDump {
    fn finish(self) -> Dump {
        let mut dump = Dump {
            forms: self.forms.into_iter().collect(),
            imemo_types: self.imemo_types.into_iter().collect(),
            ..self.dump
        };
        let slots = &mut dump.contents.slots;
        // Of the records with one address, the last that is an object comes first, and stays.
        slots.par_sort_unstable_by(|a, b| {
            let rank = |slot: &Slot| (slot.is_object(), slot.details);
            a.address.cmp(&b.address).then_with(|| rank(b).cmp(&rank(a)))
        });
        let listed = slots.len();
        slots.dedup_by_key(|slot| slot.address);
        dump.repeated = (listed - slots.len()) as u64;
        if !dump.contents.has_flags {
            slots.iter_mut().for_each(|slot| slot.flags &= !flag::UNPROTECTED);
        }
        dump
    }
}
