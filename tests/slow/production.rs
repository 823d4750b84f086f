//! Clusters as they are run in production, each of which takes a start of its own.
