//! A cause in words: what, how much and how fast, where from, and who holds it.

use super::holders::arrows;
use super::words::{place, short_path};
use crate::analysis::Report;
use crate::analysis::causes::{Cause, CauseSite, Kind, Manner};
use crate::reel::text::{counted, grouped, size};

/// A line with this share of the bytes is named beside the one that makes the entries.
const MAIN_SHARE: f64 = 0.5;

pub(super) fn title(cause: &Cause) -> &'static str {
    match cause.kind {
        _ if !cause.certain => "Growth",
        Kind::Leak => "Leak",
        Kind::NativeLeak => "Native leak",
        Kind::Held => "Held",
        Kind::Peak => "Peak",
        Kind::Allocator => "Allocator",
        Kind::Fragmentation => "Fragmentation",
        Kind::GcDisabled => "GC disabled",
    }
}

/// Without its remedy.
pub(super) fn sentence(report: &Report, cause: &Cause) -> String {
    let slots = if cause.slots_only { " of slots" } else { "" };
    let pace = cause.bytes_per_second.map(|pace| format!(" ({} a second)", size(pace as u64))).unwrap_or_default();
    let mut text =
        format!("{}, {}{slots}{pace}: {}{}.", title(cause), size(cause.bytes), what(report, cause), origin(cause));
    if let Some(holder) = &cause.holder {
        text += &format!(" {} by {}.", if cause.kind == Kind::Peak { "Held then" } else { "Held" }, arrows(holder));
    }
    if let Some(second) = cause.second_holder.as_ref().filter(|&second| Some(second) != cause.holder.as_ref()) {
        text += &format!(" Also by {}.", arrows(second));
    }
    text + &course(report, cause)
}

/// Such as `200,000 Row and their Strings`.
pub(super) fn what(report: &Report, cause: &Cause) -> String {
    let library = cause.library.as_deref();
    let Some((class, objects)) = cause.class.as_ref().zip(cause.objects).filter(|_| cause.kind != Kind::Fragmentation)
    else {
        return match (cause.kind, cause.manner) {
            (Kind::Allocator, _) => "freed, but malloc keeps it".into(),
            (Kind::GcDisabled, _) => {
                format!("garbage piled up after cycle {}, as no collection ran", cause.first_cycle.unwrap_or(0))
            }
            (Kind::Fragmentation, _) => fragments(report, cause),
            (_, Manner::InMalloc) => "malloc's blocks in use keep growing".into(),
            (_, Manner::Mapped) => "memory that is mapped directly, and not by malloc, keeps growing".into(),
            (kind, _) if kind == Kind::NativeLeak || library.is_some() => {
                let function = cause.function.as_ref().map(|function| format!("{function} in ")).unwrap_or_default();
                format!(
                    "blocks that {function}{} allocates and no Ruby object accounts for",
                    library.unwrap_or("native code")
                )
            }
            _ => "memory outside the object slots".into(),
        };
    };
    let is_exact = cause.leak.is_some_and(|index| report.leaks.found[index].head.exact);
    let about = if is_exact || objects == 1 || cause.manner == Manner::Swelling || cause.kind == Kind::Held {
        ""
    } else {
        "about "
    };
    let with = match (library, &cause.heaviest) {
        (Some(library), _) => format!(" and their memory in {library}"),
        (None, Some(heaviest)) => format!(" and their {heaviest} objects"),
        (None, None) => String::new(),
    };
    match (cause.manner, objects) {
        (Manner::Swelling, 1) => format!("one {class} that keeps growing"),
        (Manner::Swelling, _) => format!("{} {class} that keep growing", grouped(objects)),
        _ => format!("{about}{} {class}{with}", grouped(objects)),
    }
}

fn fragments(report: &Report, cause: &Cause) -> String {
    let (Some(found), Some(class)) = (&report.fragmentation, &cause.class) else { return String::new() };
    let (nearly_empty, pages) = (grouped(found.nearly_empty_pages), counted(found.pages, "page"));
    format!("{nearly_empty} of the heap's {pages} are at most a tenth full, kept alive mostly by {class}")
}

/// The application's line, and where in a gem the objects are made.
fn line(site: &CauseSite) -> String {
    match site.app.as_ref().filter(|&app| *app != site.place) {
        Some(app) => format!("{} (through {}:{})", place(app), short_path(&site.place.file), site.place.line),
        None => place(&site.place),
    }
}

/// `, from` the line and the entry point; empty if unknown.
pub(super) fn origin(cause: &Cause) -> String {
    let Some(first) = cause.sites.first() else { return String::new() };
    let mut text = format!(", from {}", line(first));
    let own = |site: &CauseSite| {
        let place = site.app.as_ref().unwrap_or(&site.place);
        (place.file.clone(), place.line)
    };
    if let Some(main) = cause.sites[1..].iter().find(|site| site.share > MAIN_SHARE && own(site) != own(first)) {
        text += &format!(" and {}", line(main));
    }
    let entry_point = cause.entry_point.as_ref().filter(|entry_point| !text.contains(*entry_point));
    text + &entry_point.map(|entry_point| format!(", under {entry_point}")).unwrap_or_default()
}

/// How it came about, and what is not known of it.
fn course(report: &Report, cause: &Cause) -> String {
    let mut text = String::from(match (cause.kind, cause.manner) {
        (_, Manner::Backlog) => " The oldest die, but more are added.",
        (Kind::Peak, Manner::InLocalVariable) => " They piled up under a local variable until its method ended.",
        (Kind::Peak, _) if cause.objects > Some(1) => " They have died since.",
        (Kind::Peak, _) => " It has been freed since.",
        (Kind::Held, _) if !cause.certain => {
            " This recording cannot tell whether that keeps growing, or how much is garbage."
        }
        (Kind::Held, _) => " It was taken after start-up, and was not seen to keep growing.",
        (Kind::Leak, Manner::InMalloc | Manner::StillRising) if !report.leaks.found.is_empty() => {
            " That may be what the objects which pile up own, or a cause of its own."
        }
        (_, Manner::StillRising) => " It grew until late in the run, so it may be a leak, a backlog or a cache.",
        (Kind::Leak, Manner::InMalloc) => " That may be a few large objects, one that swells, or a leak in C.",
        (Kind::NativeLeak, Manner::InMalloc) => " No Ruby object is known to account for them.",
        _ => "",
    });
    if cause.freed_at_exit {
        text += " They were freed only as the program ended.";
    }
    if !cause.certain
        && cause.is_leak()
        && !matches!(cause.manner, Manner::InMalloc | Manner::Mapped | Manner::StillRising)
    {
        let moment = if report.gc.is_some() { "cycle" } else { "dump" };
        let since = cause.first_cycle.map(|first| format!(" since {moment} {first}")).unwrap_or_default();
        text +=
            &format!(" It has grown{since}, and this recording cannot tell that from a cache that is still filling.");
    }
    text
}
