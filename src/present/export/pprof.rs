//! A pprof profile with the four sample types of Go's heap profiles: a gzipped `perftools.profiles.Profile`.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::{Format, Options, Stacks, WHOLE_STACKS_NOTE};
use crate::analysis::Report;
use crate::analysis::sites::{Cost, blocks};
use crate::analysis::symbols::file_name;
use crate::present::stacks::{NO_SITE, native_function};
use crate::reel::text::printable;
use crate::replay::{Reel, SiteId};

pub const FORMAT: Format =
    Format { name: "pprof", about: "objects and bytes, allocated and in use, for pprof", shows_sites: true, write };

const SAMPLE_TYPES: [(&str, &str); 4] =
    [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"), ("inuse_space", "bytes")];
/// The id of the one mapping, which tells readers that there is nothing left to look up in a binary.
const MAPPING: u64 = 1;

fn write(reel: &Reel, options: Options, out: &mut dyn Write) -> Result<()> {
    let (report, blocks) = rayon::join(|| Report::of(reel), || blocks::rows(reel));
    let (report, blocks) = (report?, blocks?);
    let mut builder = Builder::new(reel);
    for row in options.stacks.rows(&report) {
        let class = &reel.kinds.class(row.class).name;
        let leaf = row.site.is_none().then(|| builder.location("", class, 0));
        builder.sample(leaf, row.site, row.cost, &[("memory", "slot"), ("class", class)]);
    }
    for row in &blocks {
        let library = row.caller.as_ref().map(|caller| ("library", file_name(caller.library)));
        let leaf = row.caller.as_ref().zip(library).map(|(caller, (_, name))| {
            let prefix = if caller.function.is_some() { String::new() } else { format!("{name}+") };
            builder.location(&caller.library.path, &(prefix + &native_function(caller)), 0)
        });
        builder.sample(leaf, row.site, row.cost, &Vec::from_iter([("memory", "malloc")].into_iter().chain(library)));
    }

    let sampled_sites = format!("slots are estimates, from one allocation in {}", report.sites.site_rate);
    let sampled_blocks = format!("malloc's blocks are estimates, from one sample in {} bytes", reel.header.malloc_rate);
    let comments = [
        (options.stacks == Stacks::Whole, WHOLE_STACKS_NOTE),
        (report.sites.sites_estimated, &sampled_sites),
        (reel.has_blocks(), &sampled_blocks),
        (report.live.is_none(), "no major collection ran, so no slot counts as in use"),
    ];
    let comments = comments.into_iter().filter_map(|(holds, comment)| holds.then_some(comment));
    let profile = builder.finish(comments, if report.live.is_some() { "inuse_space" } else { "alloc_space" });
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.finish()?;
    Ok(())
}

struct Builder<'a> {
    reel: &'a Reel,
    strings: IndexSet<String, FxBuildHasher>,
    /// Each by its id less 1: a name and a file, and a function and a line.
    functions: IndexSet<(i64, i64), FxBuildHasher>,
    locations: IndexSet<(u64, u32), FxBuildHasher>,
    /// The location of each of the reel's frames that has been used.
    frames: Vec<Option<u64>>,
    samples: Vec<Sample>,
}

impl<'a> Builder<'a> {
    fn new(reel: &'a Reel) -> Self {
        let (functions, locations, samples) = Default::default();
        let (strings, frames) = (IndexSet::from_iter([String::new()]), vec![None; reel.sites.frames.len()]);
        Builder { reel, strings, functions, locations, frames, samples }
    }

    /// pprof prints strings to a terminal as they are.
    fn string(&mut self, text: &str) -> i64 {
        self.strings.insert_full(printable(text).into_owned()).0 as i64
    }

    fn location(&mut self, file: &str, method: &str, line: u32) -> u64 {
        // pprof tells functions by their names alone, and every file has a `<top (required)>`.
        let is_nameless = method.is_empty() || method.ends_with('>') && method.contains('<') && !method.contains('#');
        let name = if is_nameless && line > 0 { &format!("{file} {method}") } else { method };
        let function = (self.string(name.trim_end()), self.string(file));
        let function = self.functions.insert_full(function).0 as u64 + 1;
        self.locations.insert_full((function, line)).0 as u64 + 1
    }

    fn sample(&mut self, leaf: Option<u64>, site: Option<SiteId>, cost: Cost, labels: &[(&str, &str)]) {
        let sites = &self.reel.sites;
        let mut location_id = Vec::from_iter(leaf);
        location_id.extend(site.is_none().then(|| self.location("", NO_SITE, 0)));
        for &id in site.iter().flat_map(|&site| sites.stack(site)) {
            let frame = sites.frame(id);
            let known = self.frames[id.0 as usize];
            let location = known.unwrap_or_else(|| self.location(&frame.file, &frame.method, frame.line));
            location_id.push(*self.frames[id.0 as usize].insert(location));
        }
        let value = [cost.allocated, cost.allocated_bytes, cost.live.unwrap_or(0), cost.live_bytes.unwrap_or(0)];
        let value = value.map(|value| value.try_into().unwrap_or(i64::MAX)).into();
        let label = labels.iter().map(|(key, text)| Label { key: self.string(key), text: self.string(text) }).collect();
        self.samples.push(Sample { location_id, value, label });
    }

    fn finish<'t>(mut self, comments: impl Iterator<Item = &'t str>, default_type: &str) -> Profile {
        let reel = self.reel;
        let mut value_type = |(name, unit)| ValueType { name: self.string(name), unit: self.string(unit) };
        let (sample_type, period_type) = (SAMPLE_TYPES.map(&mut value_type).into(), value_type(("space", "bytes")));
        let location = |(id, &(function_id, line)): (u64, &(u64, u32))| Location {
            id,
            mapping_id: MAPPING,
            line: vec![Line { function_id, line: line.into() }],
        };
        let filename = self.string("ruby");
        Profile {
            sample_type,
            period_type: Some(period_type),
            mapping: vec![Mapping { id: MAPPING, filename, has_functions: true, has_files: true, has_lines: true }],
            location: (1..).zip(&self.locations).map(location).collect(),
            function: (1..).zip(&self.functions).map(|(id, &(name, file))| Function { id, name, file }).collect(),
            time_nanos: reel.header.started_at.saturating_add(reel.last().time) as i64,
            comment: comments.map(|comment| self.string(comment)).collect(),
            default_sample_type: self.string(default_type),
            sample: self.samples,
            string_table: self.strings.into_iter().collect(),
        }
    }
}

// The messages of pprof's `profile.proto`, with the fields that are used. An `i64` name is a place in `string_table`.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_files: bool,
    #[prost(bool, tag = "9")]
    has_lines: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}
