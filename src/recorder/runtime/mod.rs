//! The state of the process as a whole: which hooks are on, what has gone wrong, and what is asked of the next
//! safe point. It is all in atomics, so it can be read anywhere, and a fork leaves no lock of it held.

pub mod faults;
pub mod hook_table;
pub mod lock;
pub mod safe_points;
