//! The probes of `require`, `load` and parsing.

use super::hits::{Hits, hit_here};
use crate::observe::Running;
use crate::observe::reel_file::ReelFile;
use crate::os::{self, collections::List};
use crate::vm::access::Still;
use crate::vm::hook_events::{Loader, LoaderCall};
use crate::vm::object::Object;
use crate::wire::kinds::Type;
use crate::wire::probes::{Hit, Lane, Outcome, Probe};

struct Call {
    id: u64,
    span: Probe,
    lane: Lane,
    /// What the program asked for. Empty for `eval`, whose argument is code.
    feature: Vec<u8>,
    began: u64,
    /// When the search for the file ended; only a `require` has one.
    found: Option<u64>,
    /// Whether the thread's last allocation may be the first half of the file's lock.
    half_locked: bool,
    /// The file that it has compiled.
    compiled: Option<Vec<u8>>,
}

impl Call {
    /// Whether this call, and not a C extension that it loads, asked for that code.
    fn expects(&self, path: &[u8], evaluated: bool) -> bool {
        fn stem(path: &[u8]) -> &[u8] {
            let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            name.strip_suffix(b".rb").unwrap_or(name)
        }
        self.compiled.is_none()
            && evaluated == (self.span == Probe::PARSE)
            && (self.feature.is_empty() || stem(path) == stem(&self.feature))
    }

    /// Writes both ends of a `require`'s search, once.
    fn end_search(&mut self, time: u64, hits: &mut Hits, out: &mut ReelFile) {
        if self.found.is_none() {
            self.found = Some(time);
            for (probe, time) in [(Probe::FIND, self.began), (Probe::FIND.end(), time)] {
                hits.push(Hit { probe, time, lane: self.lane, name: &self.feature, ..Hit::default() }, out);
            }
        }
    }
}

#[derive(Default)]
pub struct Loading {
    /// The calls under way, innermost last.
    calls: List<Call>,
}

impl Loading {
    #[inline]
    pub fn is_searching(&self) -> bool {
        self.calls.iter().any(|call| call.found.is_none())
    }

    /// Tells whether the call is followed.
    pub fn enter(&mut self, call: &LoaderCall, running: &Running, hits: &mut Hits, out: &mut ReelFile) -> bool {
        let Running { still, lane, .. } = *running;
        let span = match call.loader {
            Loader::Require | Loader::RequireRelative => Probe::REQUIRE,
            Loader::Load => Probe::LOAD,
            Loader::Eval => Probe::PARSE,
        };
        let Some(hit) = hit_here(still, span, lane) else { return false };
        let mut feature = Vec::new();
        if span.loads() {
            feature.extend(call.argument.name_bytes(still).unwrap_or_default());
            if call.loader == Loader::RequireRelative && feature.first().is_some_and(|first| !b"./".contains(first)) {
                feature.splice(..0, *b"./");
            }
            let ((file, line), allocated) = (still.program_line(), still.vm.allocated_objects());
            hits.push(Hit { name: &feature, file, line, allocated, ..hit }, out);
        }
        // A fiber that was abandoned never ends its calls, but its stack is used again, and with it their ids.
        self.calls.retain(|known| known.id != call.id);
        let began = os::now();
        let found = (span != Probe::REQUIRE).then_some(began);
        self.calls.push(Call { id: call.id, span, lane, feature, began, found, half_locked: false, compiled: None });
        true
    }

    pub fn leave(&mut self, still: Still, id: u64, outcome: Outcome, hits: &mut Hits, out: &mut ReelFile) {
        let Some(index) = self.calls.iter().rposition(|call| call.id == id) else { return };
        let mut call = self.calls.remove(index);
        call.end_search(os::now(), hits, out);
        if call.span.loads() {
            let (probe, lane, allocated) = (call.span.end(), call.lane, still.vm.allocated_objects());
            let (name, file) = (&call.feature, call.compiled.as_deref().unwrap_or_default());
            hits.push(Hit { probe, time: os::now(), lane, name, file, line: 0, allocated, outcome }, out);
            // A server that has booted may be idle for long, and its reel is read meanwhile.
            if outcome == Outcome::Loaded && self.calls.iter().all(|call| call.span != Probe::REQUIRE) {
                hits.write(out);
            }
        }
    }

    /// Having found a file, Ruby at once makes the lock that keeps other threads from loading it: two `DATA`
    /// objects without a class, one after the other. One alone may be a table of call caches, on Ruby 4.
    #[inline]
    pub fn allocation(&mut self, object: Object, hits: &mut Hits, out: &mut ReelFile) {
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.lane.thread == object.still.thread()) {
            let is_hidden_data = object.ty() == Type::DATA && !object.is_visible();
            if std::mem::replace(&mut call.half_locked, is_hidden_data) && is_hidden_data {
                call.end_search(os::now(), hits, out);
            }
        }
    }

    pub fn compiled(&mut self, path: &[u8], evaluated: bool, running: &Running, hits: &mut Hits, out: &mut ReelFile) {
        let Running { still, lane, .. } = *running;
        let Some(hit) = hit_here(still, Probe::PARSE.end(), lane).filter(|_| !still.vm.is_own_file(path)) else {
            return;
        };
        let end = Hit { name: path, file: b"", line: 0, ..hit };
        let innermost = self.calls.iter_mut().rfind(|call| call.lane == lane);
        let began = innermost.filter(|call| call.expects(path, evaluated)).and_then(|call| {
            call.end_search(end.time, hits, out);
            call.compiled = Some(path.to_vec());
            call.found
        });
        hits.push(Hit { probe: Probe::PARSE, time: began.unwrap_or(end.time), ..end }, out);
        hits.push(end, out);
    }
}
