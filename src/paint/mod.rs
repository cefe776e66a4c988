//! Heap state in, indexed pixels out.
