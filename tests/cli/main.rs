//! The command and the library as users meet them. These tests need no Java.

#[path = "../support/mod.rs"]
mod support;

mod build;
mod design;
mod failures;
mod indexes;
mod inspect;
mod job_file;
mod monitoring;
mod properties;
#[cfg(feature = "registry")]
mod registry;
mod shards;
mod source;
mod types;
mod verify;
