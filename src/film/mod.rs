//! Chooses events and paints them in parallel.
