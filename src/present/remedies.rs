//! What to do about a cause, as far as the recording supports it.

use super::words::listed;
use crate::analysis::Report;
use crate::analysis::causes::{Cause, Kind, Manner};
use crate::reel::text::{counted, size};
use crate::replay::Reel;

/// A peak of this many objects can be made in batches.
const MANY_OBJECTS: u64 = 1000;
/// The words in the path of a variable, its container and an entry.
const DIRECT_PATH: usize = 3;

pub(super) fn remedy(reel: &Reel, report: &Report, cause: &Cause) -> Option<String> {
    let advice = [to_mend(report, cause), to_learn(reel, cause)];
    Some(advice.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

fn to_mend(report: &Report, cause: &Cause) -> Option<String> {
    let root = cause.holder.as_ref().and_then(|holder| holder.first()).map(String::as_str);
    let is_thread_local = cause
        .holder
        .iter()
        .flatten()
        .any(|word| word.starts_with("thread-local") || word.starts_with("thread variable"));
    Some(match (cause.kind, cause.manner) {
        (_, Manner::InMalloc | Manner::Mapped | Manner::StillRising) => return None,
        (Kind::Held, _) if !cause.certain => return None,
        (Kind::NativeLeak, _) if !cause.certain && report.memory.as_ref()?.ends_with_garbage => {
            "The blocks may also be those of garbage, since no major collection ended the run.".into()
        }
        _ if !cause.certain => "Record for longer to see whether it levels off.".into(),
        (Kind::Leak, Manner::Backlog) => "Bound the queue, or empty it faster.".into(),
        (Kind::Leak, _) if root == Some("an at_exit block") => {
            "Register one at_exit block, and not one for each.".into()
        }
        (Kind::Leak, _) if root == Some("a finalizer") => {
            "A finalizer stays until its object dies: define it once, on an object that it does not refer to.".into()
        }
        (Kind::Leak, _) if is_thread_local => "A thread keeps its locals: clear them after each request or job.".into(),
        (Kind::Leak, _) if cause.class.as_deref() == Some("Thread") => "End these threads, or use a pool.".into(),
        (Kind::Leak, Manner::Swelling) => "Empty it from time to time, or bound it.".into(),
        (Kind::Leak, _) if root?.starts_with("top-level variable") && cause.holder.as_ref()?.len() <= DIRECT_PATH => {
            "Unless they are the result that the script builds, remove them when they are done with.".into()
        }
        (Kind::Leak, _) if root?.starts_with("the VM") => "Make them once, and use them again.".into(),
        (Kind::Leak, _) => "Remove them from their holder when they are done with, or bound it.".into(),
        (Kind::NativeLeak, _) if cause.sites.is_empty() => return None,
        (Kind::NativeLeak, _) => {
            "Free or close what that line makes; if it needs neither, the fault is in the native code.".into()
        }
        (Kind::Held, _) => {
            root.map(|_| "If it is a cache, lower its bound; if it is no longer needed, drop it.".into())?
        }
        (Kind::Peak, Manner::InLocalVariable) => {
            "If that method never returns in production, this is a leak; else work in batches.".into()
        }
        (Kind::Peak, _) if cause.objects? >= MANY_OBJECTS => "Load them in batches.".into(),
        (Kind::Peak, _) => "Work on it in smaller pieces.".into(),
        (Kind::Allocator, manner) => return for_allocator(report, cause, manner == Manner::InArenas),
        (Kind::Fragmentation, _) => format!(
            "The live objects would fit in {}; GC.compact packs those that are not pinned.",
            counted(report.fragmentation.as_ref()?.pages_needed, "page")
        ),
        (Kind::GcDisabled, _) => {
            "Look for a GC.disable without its GC.enable, or a very large RUBY_GC_HEAP_*INIT_SLOTS.".into()
        }
    })
}

fn for_allocator(report: &Report, cause: &Cause, is_in_arenas: bool) -> Option<String> {
    let (_, end) = report.memory.as_ref()?.compared_reads()?;
    if end.allocator == Some("jemalloc") {
        return Some(
            "With MALLOC_CONF=background_thread:true or a lower dirty_decay_ms, jemalloc returns free pages sooner."
                .into(),
        );
    }
    let trimmable = end.trimmable?;
    let trim = match trimmable * 2 >= cause.bytes {
        true => format!("malloc_trim(0) would return {}, and jemalloc returns such pages by itself.", size(trimmable)),
        false => format!("It lies between blocks in use, so malloc_trim(0) would return only {}.", size(trimmable)),
    };
    Some(
        trim + if is_in_arenas { " Most is in the arenas of threads, which MALLOC_ARENA_MAX=2 keeps few." } else { "" },
    )
}

/// The flags that would tell more, of those that were not given.
fn to_learn(reel: &Reel, cause: &Cause) -> Option<String> {
    if reel.is_import() || !matches!(cause.kind, Kind::Leak | Kind::NativeLeak | Kind::Held | Kind::Peak) {
        return None;
    }
    let (header, is_native) = (&reel.header, cause.kind == Kind::NativeLeak);
    let is_early = cause.kind == Kind::Peak || cause.freed_at_exit || !reel.is_complete();
    let lacks_size = cause.slots_only || cause.class.is_none() && cause.manner != Manner::Mapped;
    let has_graph = header.holders || !reel.graphs().is_empty();
    let wants_growth = !header.holders_on_growth && (is_early || cause.class.is_none() || !has_graph);
    let lacking = [
        (cause.sites.is_empty() && header.site_rate == 0 && !is_native, "--sites", "the line"),
        (cause.holder.is_none() && wants_growth && !is_native, "--holders=growth", "the holder"),
        (cause.holder.is_some() && !cause.certain && !header.holders_on_growth, "--holders=growth", "how it grew"),
        (lacks_size && header.malloc_rate == 0, "--malloc", "what lies outside the slots"),
    ];
    let lacking = || lacking.iter().filter(|(lacks, ..)| *lacks);
    let flag = match lacking().count() {
        0 => return None,
        1 => lacking().next()?.1,
        _ => "--diagnose",
    };
    Some(format!("Record with {flag} to learn {}.", listed(lacking().map(|(.., what)| what.to_string()))))
}
