//! Starts a command with the recorder injected.
