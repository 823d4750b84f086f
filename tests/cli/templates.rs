//! Key and cell templates.
