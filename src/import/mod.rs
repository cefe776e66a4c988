//! Other tools' files in, reels out.
