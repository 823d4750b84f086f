//! Clusters as they are run in production.
