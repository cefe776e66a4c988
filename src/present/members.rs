//! What is lit for a cause, in words. A film and the viewer say the same.

use crate::analysis::causes::{Cause, Kind, Manner, Members, Shown};
use crate::reel::text::{counted, grouped};
use crate::reel::wire::chunk::Tag;
use crate::replay::Reel;

/// Names all that is lit.
pub fn label(cause: &Cause, members: &Members) -> String {
    let class = cause.class.as_deref().unwrap_or_default();
    match (members.shown, cause.kind, cause.manner) {
        (Shown::Pages, ..) => "nearly empty pages".into(),
        (_, Kind::GcDisabled, _) => "garbage that piled up".into(),
        (Shown::Objects, ..) if members.of_class < members.objects => format!("{class} and other objects of the cause"),
        (Shown::Objects, ..) => class.into(),
        (_, Kind::Allocator, _) => "malloc free since start-up".into(),
        (_, _, Manner::Mapped) => "mapped since start-up".into(),
        _ => "malloc in use since start-up".into(),
    }
}

/// A sentence, where what is lit is not just what the verdict counts.
pub fn caveat(cause: &Cause, members: &Members) -> Option<String> {
    match members.shown {
        Shown::Memory if cause.kind == Kind::Allocator => Some("The lit pages are at least half free.".into()),
        Shown::Memory => Some("The cause lies among the lit pages; the recording does not tell in which.".into()),
        Shown::Objects => {
            let (class, objects) = cause.class.as_ref().zip(cause.objects).filter(|it| it.1 != members.of_class)?;
            let (lit, rest) = (grouped(members.of_class), objects.abs_diff(members.of_class));
            Some(match members.of_class < objects {
                true if members.is_sample => format!("Only the {lit} {class} whose buffers were sampled are lit."),
                true => format!("The {lit} {class} that were seen are lit; {} more are an estimate.", grouped(rest)),
                false => format!(
                    "{lit} {class} are lit: the recording cannot tell those of the cause from {}.",
                    counted(rest, "other")
                ),
            })
        }
        Shown::Pages | Shown::Nothing => None,
    }
}

/// The reason for [`Shown::Nothing`], and the remedy if there is one.
pub fn why_not_shown(reel: &Reel) -> &'static str {
    match reel.has(Tag::RESIDENT) {
        true => "it lies outside the object slots, and none of the recording's maps of that memory tells where",
        false => {
            "it lies outside the object slots, and the recording has no map of that memory; record with --diagnose"
        }
    }
}
