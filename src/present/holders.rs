//! The holders of objects, as text and JSON.
