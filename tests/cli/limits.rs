//! Limits of size, nesting and memory.
