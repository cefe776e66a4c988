//! The file format and the recording folder.

pub mod files;
pub mod lock;
pub mod pinned;
mod recording;
mod segment;
pub mod text;
pub mod wire;
mod writer;

pub use recording::{Recording, ReelFolder};
pub use segment::{Chunks, Ending, Segment};
pub use writer::ReelWriter;
