//! One HTML file to scrub through a recording.
