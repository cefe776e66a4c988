//! The state of the process as a whole: which hooks are on, what has gone wrong, and what is asked of the next
//! safe point. It can be read anywhere, and nobody waits for a lock of it that a fork has left held. Beside it are the
//! ways to the recording and to the user.

pub mod faults;
pub mod folder;
pub mod hook_table;
pub mod lock;
pub mod messages;
pub mod safe_points;
pub mod server;
