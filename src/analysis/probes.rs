//! What the probes of a reel counted.
