//! The command and the library as users meet them. These tests need no Java.

#[path = "../support/mod.rs"]
mod support;

mod build;
mod design;
mod failures;
mod indexes;
mod inspect;
mod job_file;
mod layers;
mod limits;
mod listing;
mod monitoring;
mod predicates;
mod properties;
mod readers;
#[cfg(feature = "registry")]
mod registry;
mod shards;
mod source;
mod stored_formats;
mod templates;
mod timestamps;
mod types;
mod verify;
