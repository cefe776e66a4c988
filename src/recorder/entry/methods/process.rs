//! Setting the recorder up, and what it can say of the process.

use crate::entry::events::between_cycles;
use crate::heap::census;
use crate::os::{self, memory};
use crate::runtime::{faults, hook_table, messages};
use crate::vm::Vm;
use crate::vm::access::{Jumps, SafePoint};
use crate::vm::methods::Module;
use crate::vm::reply::Reply;
use crate::vm::set_up::{self, Facts};
use crate::vm::value::Value;

pub fn define(module: Module) {
    module.method(c"set_up", set_up);
    module.method(c"obstacle", |_, []| Ok(hook_table::obstacle()));
    module.method(c"count_classes", count_classes);
    module.method(c"given_up?", |_, []| Ok(faults::has_given_up()));
    module.method(c"version", |_, []| Ok(env!("CARGO_PKG_VERSION")));
    module.method(c"pid", |_, []| Ok(u64::from(std::process::id())));
    module.method(c"rss", |_, []| Ok(os::rss()));
    module.method(c"run_out_of_memory", |_, []| -> Jumps<()> { memory::unwind() });
    module.method(c"say", |_, [message]| Ok(message.name().map(|message| messages::say(&message))));
}

/// Gives nil, or why this Ruby cannot be recorded.
fn set_up(
    safe_point: &mut SafePoint,
    [version, command, library, stat_keys, info_keys]: [Value; 5],
) -> Jumps<Option<String>> {
    if Vm::get().is_some() {
        return Ok(None);
    }
    let [version, command] = [version, command].map(|text| text.name().unwrap_or_default());
    let facts = Facts { version, command, library: library.bytes().unwrap_or_default(), stat_keys, info_keys };
    Ok(set_up::set_up(safe_point, facts)?.err())
}

/// Gives the number of slots, that of free slots, and the table of a [`census::ByClass`] of the others.
fn count_classes(safe_point: &mut SafePoint, []: [Value; 0]) -> Jumps<Option<Reply>> {
    let counted = between_cycles(safe_point, |recorder, moment| {
        let pages = recorder.heap.page_list.pages(moment.still, moment.stamp)?;
        Some(census::count_slots(pages, &mut recorder.heap.tables.classes))
    });
    let reply = |(free, used): (u64, census::ByClass)| {
        Reply::array([(free + used.total).into(), free.into(), Reply::Text(used.table.into())])
    };
    Ok(counted?.flatten().map(reply))
}
