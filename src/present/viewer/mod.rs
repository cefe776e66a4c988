//! One HTML file that plays a recording. `docs/reference/viewer.md` describes what it holds.
//!
//! All that the page shows is worked out here: `assets/viewer/` only applies changes and looks up
//! colours and words. `assets/viewer/format.d.ts` declares the data from the reader's side.

mod choice;
mod flame;
mod highlights;
mod holders;
mod html;
mod landmarks;
mod looks;
mod memory;
mod occupant;
mod patches;
mod reel_part;
mod sentences;
mod timeline;
mod tree;

use std::cmp::Reverse;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use serde_json::json;

use self::reel_part::ReelPart;
use super::verdict::Subject;
use crate::analysis::Report;
use crate::analysis::processes::{self, Process};
use crate::film::{Selection, Style};
use crate::reel::text::{counted, printable, shell_word, size};
use crate::replay::{Reel, Role};

/// More than this many would each get too small a share of the file.
const MOST_REELS: usize = 24;
/// For the list of reels and the sentences about the file.
const INDEX_BYTES: u64 = 16 << 10;

/// What the user asked for.
pub struct Request<'a> {
    pub dir: &'a Path,
    /// The reel that the page opens with.
    pub main: &'a Reel,
    /// The reels to offer, `main` among them.
    pub reels: &'a [Reel],
    /// Whether the recording has more than one reel.
    pub one_of_several: bool,
    /// Its pickers are those that the page opens with; the file holds all.
    pub style: &'a Style,
    pub selection: &'a Selection,
    pub max_bytes: u64,
}

pub struct Viewer {
    /// The main reel first.
    parts: Vec<ReelPart>,
    /// For each of them, its line in the list of reels.
    names: Vec<String>,
    opening: Vec<&'static str>,
    /// A sentence on the reels that the file lacks.
    left_out: Option<String>,
}

impl Viewer {
    /// The main reel gets at least half of the file. The others share the rest, and pass on what they do not use.
    pub fn new(request: &Request, progress: &ProgressBar) -> Result<Viewer> {
        let Request { dir, main, reels, one_of_several, .. } = *request;
        request.selection.choose(main)?;
        let (report, members) = Report::with_members(main)?;
        let compared = processes::compare(reels, &report)?;

        let mut others: Vec<usize> = (0..reels.len()).filter(|&index| reels[index].id != main.id).collect();
        others.sort_by_key(|&index| {
            let Process { stands_out, leaked_bytes, cycles, .. } = compared[index];
            Reverse((stands_out.is_some(), leaked_bytes, reels[index].role == Some(Role::Master), cycles))
        });
        others.truncate(MOST_REELS - 1);
        others.retain(|&index| request.selection.choose(&reels[index]).is_ok());
        others.sort_by_key(|&index| reels[index].bytes);

        let room = request.max_bytes.saturating_sub(html::shell_bytes() + INDEX_BYTES);
        let (mut parts, mut used) = (Vec::new(), 0);
        for (done, reel) in others.iter().map(|&index| &reels[index]).enumerate() {
            let (report, members) = Report::with_members(reel)?;
            let subject = Subject { dir, reel, one_of_several, report: &report, processes: &[] };
            let share = (room / 2 - used) / (others.len() - done) as u64;
            if let Some(part) = ReelPart::within(share, &subject, &members, request, progress)? {
                used += part.bytes();
                parts.push(part);
            }
        }
        parts.sort_by_key(|part| reels.iter().position(|reel| reel.id == part.id));

        let subject = Subject { dir, reel: main, one_of_several, report: &report, processes: &compared };
        let Some(first) = ReelPart::within(room - used, &subject, &members, request, progress)? else {
            bail!("not one frame of reel {} fits in {}; raise --max-size", main.id, size(request.max_bytes));
        };
        parts.insert(0, first);

        let missing: Vec<_> = reels.iter().filter(|reel| parts.iter().all(|held| held.id != reel.id)).collect();
        let left_out = missing.first().map(|example| {
            format!(
                "This file leaves out {} of {}; `heapreel view --reel {}` shows one of them.",
                missing.len(),
                counted(reels.len() as u64, "reel"),
                shell_word(&example.id)
            )
        });
        let place = |part: &ReelPart| reels.iter().position(|reel| reel.id == part.id);
        let names = parts.iter().filter_map(place).map(|at| name(&reels[at], compared.get(at))).collect();
        Ok(Viewer { parts, names, opening: request.style.pickers.iter().map(|picker| picker.name).collect(), left_out })
    }

    /// Sentences on what the file lacks of the main reel, and on the reels that it lacks.
    pub fn omissions(&self) -> impl Iterator<Item = &String> {
        self.parts[0].thinned.iter().chain(&self.left_out)
    }

    pub fn frames(&self) -> usize {
        self.parts.iter().map(|part| part.frames).sum()
    }

    /// Gives the number of bytes written.
    pub fn write(&self, out: &mut impl Write) -> Result<u64> {
        let reels =
            self.parts.iter().zip(&self.names).map(|(part, name)| json!({ "id": part.id, "name": printable(name) }));
        let index = json!({ "reels": reels.collect::<Vec<_>>(), "pickers": self.opening, "leftOut": self.left_out });
        let index = html::Blob::new("index", &serde_json::to_vec(&index)?);
        Ok(html::write(out, [&index].into_iter().chain(self.parts.iter().flat_map(|part| &part.blobs)))?)
    }
}

/// What tells it from the others comes first, since a list may be too narrow for the rest.
fn name(reel: &Reel, process: Option<&Process>) -> String {
    let role = reel.role.map(|role| if role == Role::Master { format!("{role} (parent)") } else { role.to_string() });
    let leak = process.and_then(|process| process.leaked_bytes).map(|bytes| format!("leaks {}", size(bytes)));
    let rest = [reel.header.command.chars().take(60).collect(), counted(reel.cycles(), "cycle")];
    [reel.id.clone()].into_iter().chain(role).chain(leak).chain(rest).collect::<Vec<_>>().join(" · ")
}
