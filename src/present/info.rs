//! What a recording holds, as text and JSON.
