//! Which object each global variable holds, without running the program's getters.

use std::ffi::CStr;

use super::access::{Jumps, SafePoint};
use super::api::{self, Raw};
use super::frozen::FrozenHeap;
use super::raw;
use crate::os::collections::{List, Table};

/// Ruby's variables with a getter, such as `$LOAD_PATH` and `$FILENAME`, keep an object of one of these types in place
/// of their value.
const STAND_INS: [&CStr; 2] = [c"VM", c"ARGF"];
/// Two variables with a getter whose value can grow. These getters only read a field of the VM.
const READ_BY_NAME: [&CStr; 2] = [c"$LOAD_PATH", c"$LOADED_FEATURES"];

impl<'a> FrozenHeap<'a> {
    /// The global variables that hold an object. One such as `$>` is left out if another names its object in words.
    pub fn globals(&self) -> Jumps<List<(&'a [u8], u64)>> {
        let mut globals = self.marked_globals()?;
        let is_stand_in = |value| {
            self.object(value).and_then(|object| self.data_type(object)).is_some_and(|name| STAND_INS.contains(&name))
        };
        globals.retain(|&mut (_, value)| !is_stand_in(value));
        for name in READ_BY_NAME {
            // SAFETY: these getters run no Ruby code.
            globals.push((name.to_bytes(), self.protect(|| unsafe { api::rb_gv_get(name.as_ptr()) })? as u64));
        }
        // These grow if they are StringIOs. A program can alias their names to a variable with any getter.
        // SAFETY: both functions only read.
        let (stdout, stderr) = unsafe { (api::rb_ractor_stdout(), api::rb_ractor_stderr()) };
        globals.extend([(&b"$stdout"[..], stdout as u64), (b"$stderr", stderr as u64)]);
        let is_word = |name: &[u8]| {
            name.get(1).is_some_and(|&first| !first.is_ascii_punctuation() && first != b'0' || first == b'_')
        };
        let mut worded = Table::default();
        globals.iter().filter(|global| is_word(global.0)).for_each(|global| worded.insert(global.1, ()));
        globals.retain(|&mut (name, value)| is_word(name) || !worded.contains_key(&value));
        Ok(globals)
    }

    /// Reading a variable by name would run its getter, and that of `$FILENAME` opens a file. But among the roots
    /// each variable's value comes just before its traces, so for a moment every name gets a trace by which it is
    /// known there.
    fn marked_globals(&self) -> Jumps<List<(&'a [u8], u64)>> {
        let mut traces = Traces(Table::default());
        // SAFETY: the function runs no Ruby code, and the collector is off.
        for symbol in unsafe { raw::items(self.protect(|| api::rb_f_global_variables())?) } {
            // `$1` and the other groups of a match are listed but are no variables, and tracing them would make them some.
            if let Some(name) = self.symbol_name(symbol)?.filter(|name| !matches!(name, [_, b'1'..=b'9', ..])) {
                // While the variable's own trace runs, `untrace_var` still lists one that was removed, and the
                // program may put it back. So it is an empty String, which as a trace does nothing.
                // SAFETY: Ruby may allocate here.
                let trace = self.protect(|| unsafe { api::rb_utf8_str_new(c"".as_ptr().cast(), 0) })?;
                traces.0.insert(trace as u64, (symbol, name));
                // SAFETY: the function runs no Ruby code, and no variable is assigned while it has its trace.
                self.protect(|| unsafe { api::rb_f_trace_var(2, [symbol, trace].as_ptr()) })?;
            }
        }
        let listed: List<u64> =
            self.roots()?.iter().filter(|root| root.0 == c"global_tbl").map(|root| root.1).collect();
        // A variable with aliases is listed once for each of its names, each time with the traces of all.
        let mut names = Table::<u64, usize>::default();
        listed.iter().for_each(|root| names.update(root, |count| *count += 1));
        let mut globals = List::default();
        for (at, &value) in listed.iter().enumerate().filter(|(_, root)| !traces.0.contains_key(root)) {
            let after = &listed[at + 1..];
            let own = after.iter().take(after.first().map_or(0, |trace| names[trace]));
            globals.extend(own.map_while(|trace| traces.0.get(trace)).map(|&(_, name)| (name, value)));
        }
        globals.sort_unstable();
        Ok(globals.chunk_by(|one, next| one == next).map(|same| same[0]).collect())
    }
}

/// The Symbol and name of each global variable, by the address of its trace. The traces are removed when this
/// is dropped, so also after an error: one that stayed would raise as the program assigns that variable.
struct Traces<'a>(Table<u64, (Raw, &'a [u8])>);

impl Drop for Traces<'_> {
    fn drop(&mut self) {
        for (&trace, &(symbol, _)) in self.0.iter() {
            // SAFETY: the heap is frozen. For a variable that exists, the function allocates and raises nothing
            // but the list of what it has removed, which it makes after the removal.
            let _ =
                unsafe { SafePoint::new(false).protect(|| api::rb_f_untrace_var(2, [symbol, trace as Raw].as_ptr())) };
        }
    }
}
