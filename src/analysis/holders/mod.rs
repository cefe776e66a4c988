//! What holds objects alive, from a reel's reference graph.
