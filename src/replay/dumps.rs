//! Whether the dumps of an import can show leaks.

use super::Reel;
use crate::reel::wire::notes::Topic;

/// Words of the `IMPORT` notices that earlier versions wrote in place of an `UNJUDGED` one, each with the phrase
/// that stands for it. Those reels do not say on which Ruby a compaction ran, so every compaction counts.
const EARLIER_WORDS: [(&str, &str); 5] = [
    (" is cut short, so objects are missing", "a dump is cut short; take it again, and let it finish"),
    (", and the last record of each counts", "a file has several dumps that run together; keep each in its own file"),
    (
        " have almost no object in common",
        "the dumps are of different processes; take all from one, or import each alone and use `heapreel diff`",
    ),
    (" has no object as young as the youngest", "the dumps are out of order; name the files oldest first"),
    (
        "the heap was compacted between dumps ",
        "the heap was compacted between the dumps; import them again to see whether their objects can be followed",
    ),
];

impl Reel {
    /// Why these dumps cannot show leaks, with the remedy, as a phrase that can follow "Leaks cannot be judged: ".
    /// `None` for sound dumps and for a recording.
    pub fn doubt_about_dumps(&self) -> Option<&str> {
        let about = |topic| self.notices.iter().filter(move |it| it.topic == topic).map(|it| it.text.as_str());
        let earlier = || EARLIER_WORDS.iter().find(|(words, _)| about(Topic::IMPORT).any(|text| text.contains(words)));
        about(Topic::UNJUDGED).next().or_else(|| earlier().map(|&(_, phrase)| phrase))
    }
}
