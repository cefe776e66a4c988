//! The reference graph, as `record --holders` and `import` store it.
