//! The flags that say how frames look and which events get one.
