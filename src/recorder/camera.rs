//! One order to record this process into one recording. It makes a reel at each start, and in each forked child.

use std::io;
use std::path::PathBuf;

use crate::os;
use crate::remote::Remote;
use crate::segments::{Archive, Limits, Segments};
use crate::sites::Sites;
use crate::take::Take;
use crate::vm::Vm;
use crate::wire::control::State;
use crate::wire::header::Header;

/// The largest segment of changes. It bounds what one damaged chunk can cost.
const SEGMENT_BYTES: u64 = 64 << 20;

pub struct Options {
    /// The recording; an absolute path.
    pub folder: PathBuf,
    /// In bytes; 0 for no limit.
    pub max_size: u64,
    /// One allocation in this many has its site recorded; 0 for none.
    pub site_rate: u32,
    /// Ruby has work to do before each reel finishes: `Native.closing`.
    pub closes: bool,
}

pub struct Camera {
    /// The number by which Ruby knows it.
    pub id: u32,
    pub options: Options,
    pub remote: Remote,
    /// Whether it should be recording. [`crate::tend`] makes it so.
    pub wanted: bool,
    /// It could not write, and records no more in this process.
    pub failed: bool,
    /// A thread is doing that work, and will finish the reel.
    pub closing: bool,
    pub take: Option<Take>,
    archive: Archive,
}

impl Camera {
    pub fn new(id: u32, options: Options) -> Camera {
        let mut remote = Remote::new(&options.folder);
        // Only where the requests so far have ended up matters to a new process.
        let mut wanted = true;
        while remote.wants_change(wanted) {
            wanted = !wanted;
        }
        Camera { id, options, remote, wanted, failed: false, closing: false, take: None, archive: Archive::default() }
    }

    /// Opens a reel. Its `begin` must follow at once.
    pub fn open_reel(&mut self, vm: &Vm) {
        let Options { max_size, site_rate, .. } = self.options;
        let header = Header {
            pid: std::process::id(),
            parent_pid: std::os::unix::process::parent_id(),
            ruby: vm.version.to_string(),
            command: vm.command.clone(),
            started_at: os::epoch_time(),
            page_size: vm.layout.page_size as u32,
            site_rate,
            stat_keys: vm.keys.stat_names.clone(),
            info_keys: vm.keys.info_names.clone(),
        };
        let total = if max_size == 0 { u64::MAX } else { max_size };
        let asked = std::env::var("HEAPREEL_SEGMENT_BYTES").ok().and_then(|bytes| bytes.parse().ok());
        let limits = Limits { total, segment: asked.unwrap_or((total / 16).clamp(1, SEGMENT_BYTES)) };
        let sites = (site_rate > 0).then(|| Sites::new(site_rate, header.started_at));
        match Segments::create(&self.options.folder, header, limits, std::mem::take(&mut self.archive)) {
            Ok(out) => self.take = Some(Take::new(out, sites, os::now())),
            Err(error) => self.fail(&error),
        }
    }

    pub fn close_reel(&mut self) {
        self.closing = false;
        if let Some((archive, failure)) = self.take.take().map(|take| take.out.close()) {
            self.archive = archive;
            failure.inspect(|error| self.fail(error));
        }
    }

    /// Ends the reel if a write has failed, and tells whether one has.
    pub fn check_writes(&mut self) -> bool {
        if self.take.as_ref().is_some_and(|take| take.out.failure.is_some()) {
            self.close_reel();
        }
        self.failed
    }

    fn fail(&mut self, error: &io::Error) {
        self.failed = true;
        os::say(&format!(
            "cannot write to {}: {error}; recording stops and the program runs on",
            self.options.folder.display()
        ));
    }

    /// Whether it should have a reel open, and can.
    pub fn should_record(&self) -> bool {
        self.wanted && !self.failed && !crate::hooks::are_forbidden()
    }

    pub fn state(&self) -> State {
        match self.take {
            Some(_) => State::Recording,
            None if self.failed || crate::hooks::are_forbidden() => State::Off,
            None => State::Paused,
        }
    }

    /// Abandons the parent's reel, unwritten buffers included. The child's own comes at the next safe point.
    pub fn forked(&mut self) {
        (self.take, self.archive, self.closing) = (None, Archive::default(), false);
        self.remote.forked();
    }
}
